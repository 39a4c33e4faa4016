//! A stream in the form of `DUMP`.
//!
//! The value has only what Redis's streams have, and the rest goes in the payload's trailer. No entry
//! that a group has yet to finish may count as done, so one that is held, delayed or spent leaves as
//! pending without an owner.

use std::iter;

use bytes::Bytes;
use rdb::{Kind, Part, Version};
use store::{Direction, Txn};

use super::flatten;
use super::group::{Consumer, Group};
use super::header::Stream;
use super::id::StreamId;
use super::mq::follow_rules;
use super::record::{Delivery, Pending};
use crate::command::Context;
use crate::error::{Error, Result};
use crate::keyspace::{self, Meta};
use crate::time::Millis;
use crate::types::payload::{Dump, Parts, bad_data, require};

/// Replies show counters as signed numbers.
const MAX_COUNT: u64 = i64::MAX as u64;

impl From<StreamId> for rdb::StreamId {
    fn from(StreamId { ms, seq }: StreamId) -> Self {
        Self { ms, seq }
    }
}

impl From<rdb::StreamId> for StreamId {
    fn from(rdb::StreamId { ms, seq }: rdb::StreamId) -> Self {
        Self { ms, seq }
    }
}

pub(crate) fn dump(ctx: &mut Context, key: &[u8]) -> Result<Dump> {
    let (stream, txn) = (Stream::open_existing(ctx, key)?, &ctx.txn);
    let groups = stream.groups(txn)?;
    let counters = Part::Counters(rdb::Counters {
        length: stream.meta.length,
        last_id: stream.meta.last_id.into(),
        entries_added: stream.meta.entries_added,
        max_deleted_id: stream.meta.max_deleted_id.into(),
    });
    let idempotence = Part::Idempotence(stream.meta.idempotence.dumped());

    // Pending entries need a newer version only if they have no owner, so they are not read twice.
    let mut version = Version::needed_by(&counters).max(Version::needed_by(&idempotence));
    for group in &groups {
        for part in group.dumped_with_consumers(txn) {
            version = version.max(Version::needed_by(&part?));
        }
        if group.state.released + group.state.held > 0 {
            version = Version::Redis8_8;
        }
    }

    let mut dump = Dump::new(Kind::Stream, version)?;
    for entry in stream.entries(txn, StreamId::ALL, Direction::Forward) {
        let entry = entry?;
        let words = entry.words()?.into_iter().map(Vec::from).collect();
        dump.add(txn, Part::Entry(rdb::Entry { id: entry.id.into(), words }))?;
    }
    dump.add(txn, counters)?;
    for group in &groups {
        for part in group.dumped_with_consumers(txn).chain(group.dumped_unfinished(txn)) {
            dump.add(txn, part?)?;
        }
    }
    dump.add(txn, idempotence)?;
    for message in stream.dumped_messages(txn, ctx.now) {
        dump.add(txn, Part::IdempotentMessage(message?))?;
    }
    stream.dump_trailer(txn, &groups, &mut dump).map(|()| dump)
}

impl Group {
    fn dumped_with_consumers<'a>(&'a self, txn: &'a Txn<'a>) -> impl Iterator<Item = Result<Part>> {
        let group = rdb::Group {
            name: self.name.to_vec(),
            last_delivered: self.state.last_delivered.into(),
            entries_read: self.state.entries_read,
        };
        let dumped = |(name, consumer): (Bytes, Consumer)| {
            let (seen_at, active_at) = (consumer.last_seen().0, consumer.last_active());
            let active_at = active_at.map(|at| at.0);
            Part::Consumer(rdb::Consumer { name: name.into(), seen_at, active_at })
        };
        iter::once(Ok(Part::Group(group))).chain(self.consumers(txn).map(move |it| it.map(dumped)))
    }

    /// The released entries come in the order in which a reader would get them, and the held ones last.
    fn dumped_unfinished<'a>(&'a self, txn: &'a Txn<'a>) -> impl Iterator<Item = Result<Part>> {
        let records = self.keys.pending_by_time().items_from(txn, b"");
        let records = records.map(|item| self.indexed_record(txn, &item?.0));
        let pending = records.flat_map(|record| flatten(record.map(|it| it.into_entries())));
        let held = self.held_with_deliveries(txn, StreamId::ALL);
        let held = held
            .map(|it| it.map(|(id, count)| Pending { id, delivery: Delivery::released(count) }));
        pending.chain(held).map(|entry| {
            let Pending { id, delivery: Delivery { owner, at, count, .. } } = entry?;
            let (id, owner) = (id.into(), owner.map(Vec::from));
            Ok(Part::Pending(rdb::Pending { id, owner, delivered_at: at.0, deliveries: count }))
        })
    }
}

/// Returns the length that counts against a quota. A time in the future counts as now, or its timeout would wait for the clock.
pub(crate) fn restore(ctx: &mut Context, key: &[u8], mut parts: Parts) -> Result<u64> {
    let mut stream: Stream = keyspace::create(ctx, key)?;
    let (txn, now) = (&mut ctx.txn, ctx.now);
    let mut group: Option<RestoredGroup> = None;
    while let Some(part) = parts.next(txn)? {
        match (part, &mut group) {
            (Part::Entry(entry), _) => {
                let words = Vec::from_iter(entry.words.iter().map(Vec::as_slice));
                stream.append(txn, entry.id.into(), &words)?;
            }
            (Part::Counters(it), _) => {
                let (added, deleted) = (it.entries_added.min(MAX_COUNT), it.max_deleted_id.into());
                let set = stream.set_counters(txn, it.last_id.into(), Some(added), Some(deleted));
                set.map_err(as_bad_data)?;
            }
            (Part::Group(next), _) => {
                let earlier = group.replace(RestoredGroup::create(txn, &mut stream, next)?);
                earlier.map_or(Ok(()), |earlier| earlier.finish(txn))?;
            }
            (Part::Consumer(consumer), Some(group)) => group.add_consumer(txn, consumer, now)?,
            (Part::Pending(pending), Some(group)) => group.add_pending(pending, now),
            (Part::Idempotence(state), _) => stream.restore_idempotence(txn, state)?,
            (Part::IdempotentMessage(message), _) => stream.restore_message(txn, &message, now)?,
            _ => return Err(bad_data()),
        }
    }
    group.map_or(Ok(()), |group| group.finish(txn))?;
    stream.restore_trailer(ctx, parts)?;
    keyspace::save(ctx, &stream);
    follow_rules(ctx, key).map(|()| stream.meta.queue_length())
}

/// A group whose pending entries are stored once all are known, so that they can share records.
struct RestoredGroup {
    group: Group,
    pending: Vec<Pending>,
}

impl RestoredGroup {
    fn create(txn: &mut Txn, stream: &mut Stream, dumped: rdb::Group) -> Result<Self> {
        let mut group = stream.create_group(txn, &dumped.name).map_err(as_bad_data)?;
        group.state.last_delivered = dumped.last_delivered.into();
        group.state.entries_read = dumped.entries_read;
        group.save(txn);
        Ok(Self { group, pending: Vec::new() })
    }

    fn add_consumer(&mut self, txn: &mut Txn, consumer: rdb::Consumer, now: Millis) -> Result<()> {
        let (group, name) = (&mut self.group, &consumer.name);
        require(group.consumer(txn, name)?.is_none())?;
        group.create_consumer(txn, name, Millis(consumer.seen_at).min(now))?;
        consumer.active_at.map_or(Ok(()), |at| group.mark_active(txn, name, Millis(at).min(now)))
    }

    fn add_pending(&mut self, pending: rdb::Pending, now: Millis) {
        let (at, count) =
            (Millis(pending.delivered_at).min(now), pending.deliveries.min(MAX_COUNT));
        let delivery = match pending.owner {
            Some(owner) => Delivery::to(&owner.into(), at, count),
            None => Delivery::released(count),
        };
        self.pending.push(Pending { id: pending.id.into(), delivery });
    }

    fn finish(mut self, txn: &mut Txn) -> Result<()> {
        // The released entries keep their order.
        self.pending.sort_by_key(|entry| entry.delivery.owner.as_ref().map(|_| entry.id));
        self.group.assign_each(txn, &self.pending)?;
        self.group.save(txn);
        Ok(())
    }
}

/// What another command would be told, such as that a group exists, is here a fault of the payload.
fn as_bad_data(error: Error) -> Error {
    if matches!(error, Error::Reply(_)) { bad_data() } else { error }
}
