//! What monitoring shows of a stream and its groups.

use bytes::Bytes;
use foldhash::HashMap;
use store::{Direction, Txn};

use super::group::Group;
use super::header::Stream;
use super::id::StreamId;
use super::lag::Extent;
use super::mq::origin_of;
use super::readers::{LIVE_FOR, ReaderId, Readers};
use super::record::Pending;
use crate::command::Context;
use crate::error::Result;
use crate::keyspace;
use crate::printable::printable;
use crate::time::Millis;
use crate::types::figures::{GroupFigures, Queue};
use crate::types::footprint::{Footprint, RECORD_BYTES};

/// How many consumers or pending entries of one group are looked at.
const MAX_VISITED: usize = 1000;
/// How much of all dead-letter streams is read, to tell whose their letters are.
const MAX_SORTED_LETTERS: u64 = 20_000;
const MAX_SORTED_BYTES: u64 = 16 << 20;
/// Producers that choose their own ids may have clocks that are ahead.
const MAX_ID_LEAD_MS: u64 = 60_000;

/// A stream's figures, less its name. Until [`measure_consumers`] and [`DeadLetterCounts::count`]
/// are called, no consumer is live, and all that a dead-letter stream holds counts for each of its groups.
pub fn measure(ctx: &mut Context, name: &[u8]) -> Result<Option<Queue>> {
    let Some(stream) = Stream::open(ctx, name)? else { return Ok(None) };
    let (length, scheduled) = (stream.meta.length, stream.meta.scheduled);
    let mut figures = Queue { length, scheduled, ..Queue::default() };
    if scheduled > 0 {
        figures.overdue_ms = stream.next_scheduled(&ctx.txn)?.map_or(0, |at| ctx.now.since(at));
    }
    if stream.meta.groups > 0 {
        let extent = stream.extent(&ctx.txn)?;
        for group in stream.groups(&ctx.txn)? {
            figures.groups.push(measure_group(ctx, &stream, &extent, &group)?);
        }
    }
    Ok(Some(figures))
}

fn measure_group(
    ctx: &mut Context,
    stream: &Stream,
    extent: &Extent,
    group: &Group,
) -> Result<GroupFigures> {
    let dead_letter_key = ctx.txn.get(&group.keys.dead_letter_key())?;
    let dead_letters: Option<Stream> = match &dead_letter_key {
        Some(key) => keyspace::open_if_of_kind(ctx, key)?,
        None => None,
    };
    // `XINFO` may report no lag where entries were deleted, but alerts need a figure.
    let lag = stream.waiting(&ctx.txn, extent, group)?;
    let in_lag_and_pending = group.policy().ack_wait.map_or(0, |_| group.state.retries()).min(lag);
    let oldest_waiting = first_waiting(&ctx.txn, stream, group)?;
    let first_pending = group.pending(&ctx.txn, StreamId::ALL).next().transpose()?;
    Ok(GroupFigures {
        first_pending_deliveries: first_pending.map_or(0, |it| it.delivery.times_delivered()),
        name: printable(&group.name),
        raw_name: group.name.clone(),
        consumers: group.state.consumers,
        lag,
        pending: group.state.pending,
        backlog: lag + group.state.pending - in_lag_and_pending,
        oldest_pending_ms: group.earliest_delivery(&ctx.txn)?.map_or(0, |at| ctx.now.since(at)),
        oldest_waiting_ms: oldest_waiting.map_or(Some(0), |id| age_of(id, ctx.now)),
        released: group.state.retries(),
        delayed: group.state.delayed,
        held: group.state.held,
        is_paused: group.state.is_paused,
        stuck: group.state.spent,
        timeouts: group.state.timeouts,
        dead_letters: group.state.dead_letters,
        finished: group.state.finished,
        dead_now: Some(dead_letters.map_or(0, |letters| letters.meta.length)),
        dead_letter_key,
        live_consumers: 0,
        last_read_ms: None,
    })
}

/// The lowest id that is unread, held or released.
fn first_waiting(txn: &Txn, stream: &Stream, group: &Group) -> Result<Option<StreamId>> {
    if stream.meta.length + group.state.replayed == 0 {
        return Ok(None);
    }
    let mut unread = stream.slots(txn, group.state.last_delivered.onward(), Direction::Forward);
    let mut ids = Vec::from_iter(unread.next().transpose()?.map(|slot| slot.place.id));
    ids.extend(group.held(txn, StreamId::ALL).next().transpose()?);
    // No index has the released entries by id. The lowest is among the first to have been released
    // unless they are very many, and then it is among the lowest of all pending ids.
    let released = group.state.retries() as usize;
    for entry in group.pending_by_time(txn).take(released.min(MAX_VISITED)) {
        ids.push(entry?.id);
    }
    if released > MAX_VISITED {
        for entry in group.pending(txn, StreamId::ALL).take(10 * MAX_VISITED) {
            let Pending { id, delivery } = entry?;
            if delivery.owner.is_none() && delivery.due.is_none() && !delivery.spent {
                ids.push(id);
                break;
            }
        }
    }
    Ok(ids.into_iter().min())
}

/// `None` for an id that is plainly not a time, such as a producer's own sequence number.
fn age_of(id: StreamId, now: Millis) -> Option<u64> {
    (now.0 / 2..=now.0 + MAX_ID_LEAD_MS).contains(&id.ms).then(|| now.since(Millis(id.ms)))
}

/// A consumer is live if it is among `readers`, or if it has a recent read stored, as a script's has.
pub fn measure_consumers(
    ctx: &mut Context,
    key: &[u8],
    readers: &Readers,
    figures: &mut GroupFigures,
) -> Result<()> {
    let stream = Stream::open_existing(ctx, key)?;
    let Some(group) = stream.group(&ctx.txn, &figures.raw_name)? else { return Ok(()) };
    let id_of = |consumer: &[u8]| ReaderId::new(ctx.db, key, &group.name, consumer);
    let (reading, mut live) = (id_of(b"").peers_among(readers), 0);
    let (mut unvisited, mut last_read) = (reading.len() as u64, None);
    for consumer in group.consumers(&ctx.txn).take(MAX_VISITED) {
        let (name, consumer) = consumer?;
        let is_reading = reading.contains(&id_of(&name));
        // A consumer that `XGROUP CREATECONSUMER` has just made is as likely to be live as any.
        live += u64::from(is_reading || consumer.last_seen() + LIVE_FOR > ctx.now);
        unvisited -= u64::from(is_reading);
        last_read = last_read.max(Some(consumer.last_seen()));
    }
    figures.live_consumers =
        live + unvisited.min(figures.consumers.saturating_sub(MAX_VISITED as u64));
    figures.last_read_ms = last_read.map(|at| ctx.now.since(at));
    Ok(())
}

/// Tells whose the letters in dead-letter streams are, since groups may share one.
#[derive(Default)]
pub struct DeadLetterCounts {
    /// By database and dead-letter key. `None` if the stream was too large to read.
    streams: HashMap<(u8, Bytes), Option<ByOrigin>>,
    letters: u64,
    bytes: u64,
}

/// By the stream and the group that they failed in.
type ByOrigin = HashMap<[Vec<u8>; 2], u64>;

impl DeadLetterCounts {
    /// Makes `dead_now` the count of the group's own letters. In a stream that is too large to read,
    /// it is the most that they can be.
    pub fn count(&mut self, ctx: &mut Context, key: &[u8], group: &mut GroupFigures) -> Result<()> {
        let (Some(target), Some(length @ 1..)) = (group.dead_letter_key.clone(), group.dead_now)
        else {
            return Ok(());
        };
        let place = (ctx.db, target);
        if !self.streams.contains_key(&place) {
            let sorted = self.sort(ctx, &place.1)?;
            self.streams.insert(place.clone(), sorted);
        }
        group.dead_now = Some(match &self.streams[&place] {
            Some(counts) => {
                counts.get(&[key.to_vec(), group.raw_name.to_vec()]).copied().unwrap_or(0)
            }
            None => length.min(group.dead_letters),
        });
        Ok(())
    }

    fn sort(&mut self, ctx: &mut Context, key: &[u8]) -> Result<Option<ByOrigin>> {
        let (stream, mut counts) = (Stream::open_existing(ctx, key)?, ByOrigin::default());
        if self.letters + stream.meta.length > MAX_SORTED_LETTERS {
            return Ok(None);
        }
        self.letters += stream.meta.length;
        for slot in stream.slots(&ctx.txn, StreamId::ALL, Direction::Forward) {
            if self.bytes > MAX_SORTED_BYTES {
                return Ok(None);
            }
            let letter = stream.load(&ctx.txn, slot?)?;
            self.bytes += letter.body.len() as u64;
            if let Some(origin) = origin_of(letter.words()?.as_chunks().0) {
                *counts.entry([origin.source.to_vec(), origin.group.to_vec()]).or_default() += 1;
            }
        }
        Ok(Some(counts))
    }
}

pub(crate) fn footprint(ctx: &mut Context, key: &[u8]) -> Result<Option<Footprint>> {
    Ok(Stream::open(ctx, key)?.map(|Stream { meta, .. }| {
        let entries = (meta.length + meta.scheduled).saturating_mul(meta.entry_bytes);
        Footprint { encoding: "stream", element_bytes: entries + meta.chunks * RECORD_BYTES }
    }))
}
