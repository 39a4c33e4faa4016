//! Handing pending entries to another consumer.

use bytes::Bytes;
use resp::Reply;

use super::{at_least_zero, count_or_all, open_with_policy, register_poll};
use crate::command::args::integer_or;
use crate::command::{Args, Context};
use crate::error::{Error, Result};
use crate::limits::{MAX_REDELIVERED_ENTRIES, READ_BUDGET_BYTES};
use crate::time::Millis;
use crate::types::stream::finder::Finder;
use crate::types::stream::group::Group;
use crate::types::stream::id::StreamId;
use crate::types::stream::record::{Delivery, Pending};

const DEFAULT_AUTOCLAIM_COUNT: usize = 100;
const MAX_AUTOCLAIM_COUNT: i64 = i64::MAX / 16;
/// `XAUTOCLAIM` looks at this many pending entries for each one that it may return.
const AUTOCLAIM_ATTEMPTS: usize = 10;

pub fn xclaim(ctx: &mut Context, mut args: Args, reply: &mut Reply) -> Result<()> {
    let (mut stream, mut group) = open_with_policy(ctx, args.take()?, args.take()?)?;
    let mut claim = Claim::parse(&mut args, "XCLAIM", ctx.now)?;
    let ids: Vec<_> = args.rest().iter().map_while(|id| StreamId::parse(id).ok()).collect();
    args.take_many(ids.len());
    let options = claim.parse_options(args, ctx.now)?;

    group.state.last_delivered = group.state.last_delivered.max(options.last_id);
    register_poll(ctx, &stream, &mut group, &claim.consumer)?;
    let is_prepared = stream.prepare_to_deliver(ctx, &mut group)?;
    let (array, mut total) = (reply.open_array(), 0);
    // The ids are applied in ascending stretches, so that an id that is given twice sees the effect
    // of its first occurrence.
    for ids in ids.chunk_by(|a, b| a < b) {
        let mut found = Found::new(&group, is_prepared);
        let (mut finder, mut delivery_of) =
            (Finder::new(&stream, &group, &ctx.txn), group.deliveries(&ctx.txn));
        for &id in ids {
            let earlier = delivery_of(id)?;
            let forced = || (options.force && group.allows_force()).then(|| Delivery::released(1));
            let Some(delivery) = earlier.or_else(forced) else { continue };
            claim.consider(ctx, Pending { id, delivery }, &mut finder, &mut found, reply)?;
        }
        drop((finder, delivery_of));
        claim.apply(ctx, &mut group, &found)?;
        total += found.claimed.len();
    }
    stream.save_group(ctx, &mut group)?;
    if total > 0 && claim.delivered_at < ctx.now {
        // The entries now become idle sooner than a blocked `XREADGROUP CLAIM` expects, so it is
        // woken.
        ctx.touch(stream.name);
    }
    reply.close_array(array, total);
    Ok(())
}

pub fn xautoclaim(ctx: &mut Context, mut args: Args, reply: &mut Reply) -> Result<()> {
    let (key, name) = (args.take()?, args.take()?);
    let mut claim = Claim::parse(&mut args, "XAUTOCLAIM", ctx.now)?;
    let start = StreamId::parse_start(args.take()?)?;
    let mut count = DEFAULT_AUTOCLAIM_COUNT;
    while !args.is_empty() {
        if let Some(value) = args.option("COUNT") {
            let value =
                resp::parse_integer(value).filter(|n| (1..=MAX_AUTOCLAIM_COUNT).contains(n));
            count = count_or_all(value.ok_or_else(|| Error::new("ERR COUNT must be > 0"))?);
        } else if args.flag("JUSTID") {
            claim.just_id = true;
        } else {
            return Err(Error::syntax());
        }
    }
    let (mut stream, mut group) = open_with_policy(ctx, key, name)?;
    register_poll(ctx, &stream, &mut group, &claim.consumer)?;
    let is_prepared = stream.prepare_to_deliver(ctx, &mut group)?;

    // Stopping early loses nothing, since the cursor says where to go on.
    let count = count.min(MAX_REDELIVERED_ENTRIES);
    let mut finder = Finder::new(&stream, &group, &ctx.txn);
    // The reply starts with the cursor, which is known last.
    let (mut found, mut entries) = (Found::new(&group, is_prepared), Reply::new(reply.protocol()));
    let (mut candidates, mut left_out) = (group.pending(&ctx.txn, start..=StreamId::MAX), None);
    for pending in candidates.by_ref().take(count * AUTOCLAIM_ATTEMPTS) {
        let pending = pending?;
        let delivery = &pending.delivery;
        if delivery.due.is_some() || !claim.just_id && group.is_spent(delivery.count) {
            continue;
        }
        let goes_alone = !claim.just_id
            && group.goes_alone(delivery)
            && delivery.is_idle_for(claim.min_idle, ctx.now);
        if goes_alone && !found.claimed.is_empty() {
            left_out = Some(Ok(pending));
            break;
        }
        claim.consider(ctx, pending, &mut finder, &mut found, &mut entries)?;
        if goes_alone && !found.claimed.is_empty()
            || found.claimed.len() + found.deleted.len() == count
            || entries.len() >= READ_BUDGET_BYTES
        {
            break;
        }
    }
    let cursor =
        left_out.or_else(|| candidates.next()).transpose()?.map_or(StreamId::ZERO, |next| next.id);
    drop((candidates, finder));
    claim.apply(ctx, &mut group, &found)?;
    stream.save_group(ctx, &mut group)?;

    reply.array(3);
    cursor.write(reply);
    reply.array(found.claimed.len());
    reply.raw(entries.as_bytes());
    reply.array(found.deleted.len());
    found.deleted.iter().for_each(|id| id.write(reply));
    Ok(())
}

/// Who claims, and on what terms.
struct Claim {
    consumer: Bytes,
    min_idle: u64,
    delivered_at: Millis,
    retry_count: Option<u64>,
    /// Reply with ids alone, and do not count this as a delivery.
    just_id: bool,
}

/// What only `XCLAIM` can ask for.
#[derive(Default)]
struct Options {
    /// Also claim entries that are not pending.
    force: bool,
    /// Move the group's cursor at least this far.
    last_id: StreamId,
}

struct Found {
    claimed: Vec<Pending>,
    /// Pending, but no longer in the stream.
    deleted: Vec<StreamId>,
    /// How many more may be taken that have no owner.
    room_for_released: usize,
    is_paused: bool,
}

impl Found {
    /// Until the group `is_prepared`, a released entry may be expired or out of turn.
    fn new(group: &Group, is_prepared: bool) -> Self {
        let room_for_released = if is_prepared { group.room_for_released() } else { 0 };
        let is_paused = group.state.is_paused;
        Self { claimed: Vec::new(), deleted: Vec::new(), room_for_released, is_paused }
    }
}

impl Claim {
    /// Parses `consumer min-idle-time`.
    fn parse(args: &mut Args, command: &str, now: Millis) -> Result<Self> {
        let consumer = Bytes::copy_from_slice(args.take()?);
        let min_idle = resp::parse_integer(args.take()?).map(at_least_zero).ok_or_else(|| {
            Error::new(format!("ERR Invalid min-idle-time argument for {command}"))
        })?;
        Ok(Self { consumer, min_idle, delivered_at: now, retry_count: None, just_id: false })
    }

    fn parse_options(&mut self, mut args: Args, now: Millis) -> Result<Options> {
        // A time before 1970 or in the future stands for now, as the client's clock may be off.
        let past = |ms: Option<u64>| ms.map_or(now, Millis).min(now);
        let mut options = Options::default();
        while !args.is_empty() {
            if args.flag("FORCE") {
                options.force = true;
            } else if args.flag("JUSTID") {
                self.just_id = true;
            } else if let Some(idle) = args.option("IDLE") {
                let idle = integer_or(idle, "ERR Invalid IDLE option argument for XCLAIM")?;
                self.delivered_at = past(now.0.checked_sub_signed(idle));
            } else if let Some(time) = args.option("TIME") {
                let time = integer_or(time, "ERR Invalid TIME option argument for XCLAIM")?;
                self.delivered_at = past(time.try_into().ok());
            } else if let Some(count) = args.option("RETRYCOUNT") {
                let count = integer_or(count, "ERR Invalid RETRYCOUNT option argument for XCLAIM")?;
                self.retry_count = count.try_into().ok();
            } else if let Some(id) = args.option("LASTID") {
                options.last_id = StreamId::parse(id)?;
            } else {
                return Err(Error::quoting("ERR Unrecognized XCLAIM option '{}'", &[args.take()?]));
            }
        }
        Ok(options)
    }

    /// Decides on one pending entry, and adds it to the reply if it is claimed.
    fn consider(
        &self,
        ctx: &Context,
        Pending { id, delivery }: Pending,
        finder: &mut Finder,
        found: &mut Found,
        reply: &mut Reply,
    ) -> Result<()> {
        if !finder.contains(id)? {
            found.deleted.push(id);
            return Ok(());
        }
        // In a paused group, a consumer can still ask for more time for what it has.
        let is_renewal = self.just_id && delivery.owner.as_ref() == Some(&self.consumer);
        if !delivery.is_idle_for(self.min_idle, ctx.now) || found.is_paused && !is_renewal {
            return Ok(());
        }
        let room = found.room_for_released.checked_sub(delivery.owner.is_none().into());
        let Some(room) = room else { return Ok(()) };
        found.room_for_released = room;
        let (owner, at) = (&self.consumer, self.delivered_at);
        let delivery = if !self.just_id
            && let Some(entry) = finder.entry(id)?
        {
            entry.write(reply)?;
            delivery.repeated_to(owner, at)
        } else {
            id.write(reply);
            delivery.passed_to(owner, at)
        };
        let delivery = self.retry_count.map_or(delivery, |count| Delivery::to(owner, at, count));
        found.claimed.push(Pending { id, delivery });
        ctx.check_output(reply)
    }

    fn apply(&self, ctx: &mut Context, group: &mut Group, found: &Found) -> Result<()> {
        group.acknowledge(&mut ctx.txn, &found.deleted)?;
        if !found.claimed.is_empty() {
            group.assign_each(&mut ctx.txn, &found.claimed)?;
            group.mark_active(&mut ctx.txn, &self.consumer, ctx.now)?;
        }
        Ok(())
    }
}
