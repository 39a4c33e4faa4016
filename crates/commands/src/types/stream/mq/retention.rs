//! `MQ.RETENTION`: removing entries, oldest first, that no group has yet to read or acknowledge.
//!
//! A cursor goes through the stream once, and passes over the entries that are pending. When one of
//! those leaves a pending list, it is noted for a *revisit*. So entries that stay pending are not
//! looked at again, however many they are, and do not hold back those behind them.

use std::time::Duration;

use prost::Message;
use store::{Direction, Key, Tree, Txn};

use super::timers::{Work, after};
use crate::command::{Context, Events};
use crate::error::Result;
use crate::time::Millis;
use crate::types::stream::group::Group;
use crate::types::stream::header::Stream;
use crate::types::stream::id::{IdRange, StreamId};

/// Entries are removed this long after they become removable, so that many are removed together.
const DELAY: Duration = Duration::from_millis(250);
/// How many pending entries one step passes over.
const MAX_PASSED_ENTRIES: usize = 128;

/// An entry may be removed if any one of these rules allows it.
#[derive(Clone, Copy, PartialEq, Eq, Message)]
pub struct Rules {
    #[prost(bool, tag = "1")]
    pub acked: bool,
    /// In milliseconds, from the time in an entry's id.
    #[prost(uint64, optional, tag = "2")]
    pub max_age: Option<u64>,
    #[prost(uint64, optional, tag = "3")]
    pub max_len: Option<u64>,
}

/// The part of a stream's header that concerns retention.
#[derive(Clone, Copy, PartialEq, Message)]
pub struct Retention {
    #[prost(message, required, tag = "1")]
    pub rules: Rules,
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
    pub fn retention_rules(&self) -> Rules {
        self.meta.retention.unwrap_or_default().rules
    }

    /// The caller must save the stream.
    pub fn set_retention(&mut self, ctx: &mut Context, rules: Rules) -> Result<()> {
        if rules == Rules::default() {
            self.restart_retention(&mut ctx.txn)?;
            self.meta.retention = None;
        } else {
            self.meta.retention.get_or_insert_default().rules = rules;
        }
        self.plan_retention(ctx)
    }

    /// Schedules retention after a change that may have made an entry removable. It stores the
    /// header if that changes.
    pub fn plan_retention(&mut self, ctx: &mut Context) -> Result<()> {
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

    /// If retention is due, removes the entries that the rules allow. Returns when it is next due.
    pub(super) fn apply_retention(
        &mut self,
        ctx: &mut Context,
        work: &mut Work,
    ) -> Result<Option<Millis>> {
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

        let Rules { acked, max_age, max_len } = self.retention_rules();
        let too_old = max_age.map(|age| StreamId { ms: now.0.saturating_sub(age), seq: 0 });
        let excess = max_len.map_or(0, |max| self.meta.length.saturating_sub(max));
        let (mut end, limit) = match too_old.and_then(StreamId::previous) {
            _ if acked && !groups.is_empty() => (read_through, u64::MAX),
            Some(last_old) if first <= last_old => (read_through.min(last_old), u64::MAX),
            _ if excess > 0 => (read_through, excess),
            _ => return Ok(Step::Stop(max_age.map(|age| after(Millis(first.ms), age + 1)))),
        };
        for group in groups {
            match group.pending(txn, first..=end).next().transpose()? {
                Some(pending) if pending.id == first => {
                    return self.last_held(txn, group, first..=read_through).map(Step::Through);
                }
                Some(pending) => end = pending.id.previous().unwrap_or_default(),
                None => {}
            }
        }
        let gone = self.remove_oldest(txn, &(first..=end), limit)?;
        Ok(Step::Through(gone.map_or(first, |span| *span.ids().end())))
    }

    /// Where the stretch of entries that a group holds ends, given that it begins with `range`.
    fn last_held(&self, txn: &Txn, group: &Group, range: IdRange) -> Result<StreamId> {
        let mut last = *range.start();
        let slots = self.slots(txn, range.clone(), Direction::Forward);
        for (slot, pending) in slots.zip(group.pending(txn, range)).take(MAX_PASSED_ENTRIES) {
            let id = slot?.place.id;
            if id != pending?.id {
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
