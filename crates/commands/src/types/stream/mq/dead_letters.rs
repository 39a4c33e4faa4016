//! `MAXDELIVER` and `DEADLETTER`.
//!
//! An entry that is released after its last delivery is *spent*: no reader gets it, and it stays
//! pending until the dead-letter stream takes it, which is at once unless something is wrong.

use bytes::Bytes;
use store::Txn;

use super::timers::{RETRY_AFTER, Work};
use crate::command::{Context, Events};
use crate::error::Result;
use crate::keyspace::{self, Kind};
use crate::limits::{MAX_REDELIVERED_ENTRIES, READ_BUDGET_BYTES};
use crate::sharding::slot_of;
use crate::time::Millis;
use crate::types::stream::finder::Finder;
use crate::types::stream::group::Group;
use crate::types::stream::header::Stream;
use crate::types::stream::id::StreamId;
use crate::types::stream::record::{Delivery, Rank, Record};

/// What a dead letter has after its own fields. One that was made under format 2 has only the first few.
const LABELS: [&[u8]; 6] =
    [b"mq.source", b"mq.id", b"mq.group", b"mq.deliveries", b"mq.reason", b"mq.consumer"];
const FORMAT_2_LABELS: usize = 4;

/// How many groups the search for a cycle looks at. A dead-letter stream seldom has more than one.
const MAX_CYCLE_GROUPS: usize = 64;

/// What a dead letter's labels say.
pub struct Origin<'a> {
    /// How many of its fields are the message's own. They come first.
    pub own_fields: usize,
    pub source: &'a [u8],
    pub id: &'a [u8],
    pub group: &'a [u8],
    pub deliveries: &'a [u8],
    /// These two are empty in a letter of format 2.
    pub reason: &'a [u8],
    pub consumer: &'a [u8],
}

/// `None` if an entry with these fields is no dead letter.
pub fn origin_of<'a>(fields: &[[&'a [u8]; 2]]) -> Option<Origin<'a>> {
    [LABELS.len(), FORMAT_2_LABELS].into_iter().find_map(|count| {
        let (own, labelled) = fields.split_at(fields.len().checked_sub(count)?);
        let is_labelled = labelled.iter().map(|[label, _]| label).eq(&LABELS[..count]);
        let [source, id, group, deliveries, reason, consumer] =
            std::array::from_fn(|index| labelled.get(index).map_or(&[][..], |[_, value]| value));
        let own_fields = own.len();
        (is_labelled && own_fields > 0).then_some(Origin {
            own_fields,
            source,
            id,
            group,
            deliveries,
            reason,
            consumer,
        })
    })
}

impl Stream<'_> {
    /// Moves spent entries at once, for a command that has just released `count` entries. Whatever
    /// exceeds the limits of a read is left to the timer.
    pub fn move_dead_letters_now(
        &self,
        ctx: &mut Context,
        group: &mut Group,
        count: usize,
    ) -> Result<()> {
        let mut work = Work::default();
        work.allow(&ctx.txn, count.min(MAX_REDELIVERED_ENTRIES), READ_BUDGET_BYTES);
        self.move_dead_letters(ctx, group, &mut work).map(drop)
    }

    /// Moves spent entries to the dead-letter stream. If any remain, returns when to go on.
    pub(super) fn move_dead_letters(
        &self,
        ctx: &mut Context,
        group: &mut Group,
        work: &mut Work,
    ) -> Result<Option<Millis>> {
        let mut target = None;
        while let Some(Record { ids, delivery, .. }) = group.first_spent(&ctx.txn)? {
            if !work.step(&ctx.txn) {
                return Ok(Some(ctx.now));
            }
            if group.is_spent(delivery.count) {
                if target.is_none() {
                    target = self.usable_dead_letter_key(ctx, group)?;
                }
                let moved = match &target {
                    Some(key) => self.move_dead_letter(ctx, group, ids[0], &delivery, key)?,
                    None => false,
                };
                if !moved {
                    return Ok(Some(ctx.now + RETRY_AFTER));
                }
            } else {
                // The policy changed while these entries waited, and they are no longer spent.
                group.assign(&mut ctx.txn, &ids, &group.release(&delivery))?;
                group.restart_sorting();
                ctx.touch(self.name);
            }
            work.changed = true;
        }
        Ok(None)
    }

    /// Checks the dead-letter key again, since a `SET` or a `RENAME` may have made it unusable
    /// after the policy was set.
    fn usable_dead_letter_key(&self, ctx: &mut Context, group: &Group) -> Result<Option<Bytes>> {
        let Some(key) = ctx.txn.get(&group.keys.dead_letter_key())? else { return Ok(None) };
        let is_usable = !ctx.disk_full
            && (!ctx.is_sharded()? || slot_of(&key) == slot_of(self.name))
            && keyspace::kind_of(ctx, &key)?.is_none_or(|kind| kind == Kind::Stream)
            && !self.is_fed_by(ctx, &key)?;
        Ok(is_usable.then_some(key))
    }

    /// Returns false if the dead-letter stream has no id left for it.
    fn move_dead_letter(
        &self,
        ctx: &mut Context,
        group: &mut Group,
        id: StreamId,
        delivery: &Delivery,
        key: &[u8],
    ) -> Result<bool> {
        // If a client has deleted the entry, there is nothing to move.
        let entry = Finder::new(self, group, &ctx.txn).entry(id)?;
        if let Some(entry) = entry {
            let (id, deliveries) = (id.to_string(), delivery.times_delivered().to_string());
            let failure = delivery.failure.clone().unwrap_or_default();
            let values = [
                self.name,
                id.as_bytes(),
                &group.name,
                deliveries.as_bytes(),
                failure.reason(),
                &failure.consumer,
            ];
            let labels =
                if ctx.format.has_queue_controls() { LABELS.len() } else { FORMAT_2_LABELS };
            let mut words = entry.words()?;
            words.extend(LABELS.into_iter().zip(values).take(labels).flat_map(<[_; 2]>::from));

            let mut target =
                Stream::open(ctx, key)?.map_or_else(|| keyspace::create(ctx, key), Ok)?;
            if !target.push(ctx, &words)? {
                return Ok(false);
            }
            keyspace::save(ctx, &target);
            ctx.notify(Events::STREAM, "mq-deadletter", self.name)?;
            group.state.dead_letters += 1;
        }
        group.acknowledge(&mut ctx.txn, &[id]).map(|_| true)
    }

    /// Whether `key` is this stream, or dead letters can get from there to here.
    pub(super) fn is_fed_by(&self, ctx: &mut Context, key: &[u8]) -> Result<bool> {
        let (mut keys, mut next) = (vec![Bytes::copy_from_slice(key)], 0);
        let mut groups_left = MAX_CYCLE_GROUPS;
        while let Some(key) = keys.get(next).cloned() {
            next += 1;
            if key == self.name {
                return Ok(true);
            }
            let stream: Option<Stream> = keyspace::open_if_of_kind(ctx, &key)?;
            let Some(stream) = stream.filter(|stream| stream.meta.groups > 0) else { continue };
            for item in stream.keys().group_names().items_from(&ctx.txn, b"").take(groups_left) {
                groups_left -= 1;
                let onward = ctx.txn.get(&stream.keys().group(&item?.0).dead_letter_key())?;
                keys.extend(onward.filter(|onward| !keys.contains(onward)));
            }
        }
        Ok(false)
    }
}

impl Group {
    fn first_spent(&self, txn: &Txn) -> Result<Option<Record>> {
        if self.state.spent == 0 {
            return Ok(None);
        }
        self.first_by_time(txn, &Rank::FIRST_SPENT.key())
    }
}
