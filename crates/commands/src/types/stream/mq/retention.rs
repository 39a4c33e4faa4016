//! `MQ.RETENTION`: removing entries, oldest first, that no group has yet to read or acknowledge.
//!
//! A cursor goes through the stream once, and passes over the entries that are pending or held. When
//! a group finishes one of those, it is noted for a *revisit*. So entries that stay pending are not
//! looked at again, however many they are, and do not hold back those behind them.

use std::time::Duration;

use prost::Message;
use store::{Direction, Key, Tree, Txn};

use super::timers::{Work, after};
use crate::command::{Context, Events};
use crate::error::Result;
use crate::keyspace;
use crate::queue_rules::{Setting, Settings};
use crate::time::Millis;
use crate::types::stream::group::Group;
use crate::types::stream::header::Stream;
use crate::types::stream::id::{IdRange, StreamId};

/// Entries are removed this long after they become removable, so that many are removed together.
const DELAY: Duration = Duration::from_millis(250);
/// How many pending entries one step passes over.
const MAX_PASSED_ENTRIES: usize = 128;

/// An entry may be removed if any one of these settings allows it.
#[derive(Clone, Copy, PartialEq, Eq, Message)]
pub struct RetentionPolicy {
    #[prost(bool, tag = "1")]
    acked: bool,
    /// In milliseconds, from the time in an entry's id.
    #[prost(uint64, optional, tag = "2")]
    max_age: Option<u64>,
    #[prost(uint64, optional, tag = "3")]
    max_len: Option<u64>,
}

impl RetentionPolicy {
    fn of(settings: &Settings) -> Self {
        let (max_age, max_len) =
            (settings.number(Setting::MAX_AGE), settings.number(Setting::MAX_LEN));
        Self { acked: settings.has(Setting::ACKED), max_age, max_len }
    }

    pub fn settings(self) -> Settings {
        Settings::default()
            .with_number(Setting::ACKED, self.acked.then_some(1))
            .with_number(Setting::MAX_AGE, self.max_age)
            .with_number(Setting::MAX_LEN, self.max_len)
    }
}

/// The part of a stream's header that concerns retention.
#[derive(Clone, Copy, PartialEq, Message)]
pub struct Retention {
    #[prost(message, required, tag = "1")]
    policy: RetentionPolicy,
    /// The cursor. Every entry up to it is pending, or is noted for a revisit.
    #[prost(message, required, tag = "2")]
    examined: StreamId,
    #[prost(uint64, optional, tag = "3")]
    check_at: Option<u64>,
}

/// Where a group notes the entries that leave its pending list, for retention to look at again.
#[derive(Debug)]
pub struct Revisits {
    examined: StreamId,
    tree: Tree,
}

impl Revisits {
    /// `ids` must ascend.
    pub fn add(&self, txn: &mut Txn, ids: &[StreamId]) -> Result<()> {
        match &ids[..ids.partition_point(|id| *id <= self.examined)] {
            [] => Ok(()),
            [first, .., last] | [first @ last] => {
                Ok(self.tree.put(txn, &revisit_key(&(*first..=*last)), b"")?)
            }
        }
    }
}

/// What came of a look at the first entry in a range.
enum Step {
    /// Entries through this id were removed, or found to be pending.
    Through(StreamId),
    Empty,
    /// The entry must stay for now, and so must all later ones. If there is a time, the entry
    /// becomes old enough to remove then.
    Stop(Option<Millis>),
}

impl Stream<'_> {
    /// The settings that apply.
    pub fn retention_policy(&self) -> RetentionPolicy {
        self.meta.retention.unwrap_or_default().policy
    }

    pub fn own_retention(&self) -> Settings {
        self.meta.own_retention.unwrap_or(self.retention_policy()).settings()
    }

    /// Lays the stream's `own` settings over those that rules give it, and stores its header.
    pub fn set_retention(&mut self, ctx: &mut Context, own: &Settings) -> Result<()> {
        let rules = ctx.queue_rules()?;
        let all = own.over(rules.settings(self.name, Setting::OF_RETENTION)?);
        self.meta.rule_stamp = rules.stamp(self.name);
        self.meta.own_retention = (self.meta.rule_stamp != 0).then(|| RetentionPolicy::of(own));
        if all.is_empty() {
            self.restart_retention(&mut ctx.txn)?;
            self.meta.retention = None;
        } else {
            self.meta.retention.get_or_insert_default().policy = RetentionPolicy::of(&all);
        }
        keyspace::save_unnoticed(ctx, self);
        self.plan_retention(ctx)
    }

    /// Follows the rules, if they have changed for this stream.
    pub fn update_retention(&mut self, ctx: &mut Context) -> Result<()> {
        if self.meta.rule_stamp == ctx.queue_rules()?.stamp(self.name) {
            return Ok(());
        }
        self.set_retention(ctx, &self.own_retention())
    }

    /// Schedules retention after a change that may have made an entry removable. It stores the
    /// header if that changes.
    pub fn plan_retention(&mut self, ctx: &mut Context) -> Result<()> {
        self.update_retention(ctx)?;
        let Some(retention) = &mut self.meta.retention else { return Ok(()) };
        let at = ctx.now + DELAY;
        if retention.check_at.is_some_and(|planned| planned <= at.0) {
            return Ok(());
        }
        retention.check_at = Some(at.0);
        self.wake_by(ctx, at)
    }

    /// Moves the cursor back, because the entries after `id` may be unread again. Returns whether
    /// the header has changed.
    pub fn rewind_retention(&mut self, txn: &mut Txn, id: StreamId) -> Result<bool> {
        let is_past = self.meta.retention.is_some_and(|retention| retention.examined > id);
        if is_past {
            self.restart_retention(txn)?;
        }
        Ok(is_past)
    }

    /// Puts the cursor back to the start. The caller must save the stream.
    pub fn restart_retention(&mut self, txn: &mut Txn) -> Result<()> {
        let Some(retention) = &mut self.meta.retention else { return Ok(()) };
        retention.examined = StreamId::ZERO;
        Ok(txn.delete_range(self.keys().revisits().prefix_range())?)
    }

    pub fn revisits(&self) -> Option<Revisits> {
        let examined = self.meta.retention?.examined;
        Some(Revisits { examined, tree: Tree::at(self.keys().revisits()) })
    }

    /// If retention is due, removes the entries that its settings allow. Returns when it is next due.
    pub(super) fn apply_retention(
        &mut self,
        ctx: &mut Context,
        work: &mut Work,
    ) -> Result<Option<Millis>> {
        self.update_retention(ctx)?;
        let Some(mut retention) = self.meta.retention else { return Ok(None) };
        if retention.check_at.is_none_or(|at| at > ctx.now.0) {
            return Ok(retention.check_at.map(Millis));
        }
        let (txn, now, length_before) = (&mut ctx.txn, ctx.now, self.meta.length);
        let (groups, revisits) = (self.groups(txn)?, Tree::at(self.keys().revisits()));
        work.begin_task(txn);
        let next = loop {
            if !work.step(txn) {
                break Some(now);
            }
            work.charge(groups.len().saturating_sub(1));
            let revisit = revisits.first_from(txn, b"")?.map(|(key, _)| revisit_range(&key));
            let revisit = revisit.transpose()?;
            let range = revisit.clone().unwrap_or_else(|| retention.examined.onward());
            match (self.retention_step(txn, &groups, range, now)?, revisit) {
                (Step::Stop(at), _) => break at.map(|at| at.max(now + DELAY)),
                (Step::Empty, None) => break None,
                (Step::Through(id), None) => retention.examined = id,
                (step, Some(range)) => {
                    revisits.delete(txn, &revisit_key(&range))?;
                    if let Step::Through(id) = step
                        && let Some(rest) = id.next().filter(|rest| range.contains(rest))
                    {
                        revisits.put(txn, &revisit_key(&(rest..=*range.end())), b"")?;
                    }
                }
            }
        };
        self.meta.retention = Some(Retention { check_at: next.map(|at| at.0), ..retention });
        if self.meta.length < length_before {
            work.changed = true;
            ctx.touch(self.name);
            ctx.notify(Events::STREAM, "xtrim", self.name)?;
        }
        Ok(next)
    }

    fn retention_step(
        &mut self,
        txn: &mut Txn,
        groups: &[Group],
        range: IdRange,
        now: Millis,
    ) -> Result<Step> {
        let first = self.slots(txn, range.clone(), Direction::Forward).next().transpose()?;
        let Some(first) = first.map(|slot| slot.place.id) else { return Ok(Step::Empty) };
        let cursors = groups.iter().map(|group| group.state.last_delivered);
        let read_through = cursors.fold(*range.end(), Ord::min);
        if first > read_through {
            return Ok(Step::Stop(None));
        }

        let RetentionPolicy { acked, max_age, max_len } = self.retention_policy();
        let too_old = max_age.map(|age| StreamId { ms: now.0.saturating_sub(age), seq: 0 });
        let excess = max_len.map_or(0, |max| self.meta.length.saturating_sub(max));
        let (mut end, limit) = match too_old.and_then(StreamId::previous) {
            _ if acked && !groups.is_empty() => (read_through, u64::MAX),
            Some(last_old) if first <= last_old => (read_through.min(last_old), u64::MAX),
            _ if excess > 0 => (read_through, excess),
            _ => return Ok(Step::Stop(max_age.map(|age| after(Millis(first.ms), age + 1)))),
        };
        for group in groups {
            match group.first_unfinished(txn, first..=end)? {
                Some(id) if id == first => {
                    return self
                        .last_unfinished(txn, group, first..=read_through)
                        .map(Step::Through);
                }
                Some(id) => end = id.previous().unwrap_or_default(),
                None => {}
            }
        }
        let gone = self.remove_oldest(txn, &(first..=end), limit)?;
        Ok(Step::Through(gone.map_or(first, |span| *span.ids().end())))
    }

    /// Where the stretch of entries that a group has not finished ends, given that it begins with `range`.
    fn last_unfinished(&self, txn: &Txn, group: &Group, range: IdRange) -> Result<StreamId> {
        let mut last = *range.start();
        let slots = self.slots(txn, range.clone(), Direction::Forward);
        for (slot, unfinished) in slots.zip(group.unfinished(txn, range)).take(MAX_PASSED_ENTRIES) {
            let id = slot?.place.id;
            if id != unfinished? {
                break;
            }
            last = id;
        }
        Ok(last)
    }
}

fn revisit_key(range: &IdRange) -> Key {
    Key::default().tail(&range.start().to_bytes()).tail(&range.end().to_bytes())
}

fn revisit_range(key: &[u8]) -> Result<IdRange> {
    Ok(StreamId::from_key(&key[..key.len() / 2])?..=StreamId::from_key(key)?)
}
