//! `CONSUMERTTL`: removing consumers that have gone.
//!
//! Every poll moves a consumer's time, so an index by time would make polls costly. Instead an
//! *idle scan* goes through the group's consumers, when the first of them may have been idle for
//! long enough.

use std::collections::hash_map::Entry;

use bytes::Bytes;
use foldhash::HashMap;
use store::Txn;

use super::timers::{Work, after};
use crate::command::{ConsumerName, Context, Events};
use crate::error::Result;
use crate::keyspace;
use crate::time::Millis;
use crate::types::stream::group::Group;
use crate::types::stream::header::Stream;

/// However the consumers' times are spread, there are no more idle scans than this.
const MAX_IDLE_SCANS_PER_TTL: u64 = 10;
const MIN_IDLE_SCAN_INTERVAL_MS: u64 = 50;

/// A consumer of one stream.
#[derive(Debug, PartialEq, Eq, Hash)]
struct StreamConsumer {
    db: u8,
    key: Bytes,
    name: ConsumerName,
}

/// The consumers that are blocked in `XREADGROUP`, and so are not idle. Only the leader knows them,
/// and it keeps this for one reign.
#[derive(Debug, Default)]
pub struct BlockedConsumers {
    /// When this reign began. Earlier polls went to another leader and may not have been stored, so
    /// no consumer counts as idle for longer than this.
    since: Option<Millis>,
    /// How many waiters each consumer has.
    blocked: HashMap<StreamConsumer, usize>,
    /// The consumers that stopped waiting unserved, and whose idle time is yet to be restarted.
    unblocked: Vec<StreamConsumer>,
}

impl BlockedConsumers {
    /// Notes that a consumer has begun to wait on `keys`.
    pub fn block(&mut self, db: u8, keys: &[Bytes], name: &ConsumerName) {
        for key in keys {
            let consumer = StreamConsumer { db, key: key.clone(), name: name.clone() };
            *self.blocked.entry(consumer).or_default() += 1;
        }
    }

    /// Notes that a consumer has stopped waiting. If it was `served`, its command has already
    /// restarted its idle time.
    pub fn unblock(&mut self, db: u8, keys: &[Bytes], name: &ConsumerName, served: bool) {
        for key in keys {
            let consumer = StreamConsumer { db, key: key.clone(), name: name.clone() };
            let Entry::Occupied(mut waiters) = self.blocked.entry(consumer) else { continue };
            *waiters.get_mut() -= 1;
            if *waiters.get() == 0 {
                let (consumer, _) = waiters.remove_entry();
                self.unblocked.extend((!served).then_some(consumer));
            }
        }
    }
}

/// Restarts the idle time of one consumer that has stopped waiting, and returns whether there was
/// one. Call it until it returns false before each sweep, which might remove that consumer.
pub fn record_unblocked_consumer(
    ctx: &mut Context,
    blocked_consumers: &mut BlockedConsumers,
) -> store::Result<bool> {
    blocked_consumers.since =
        Some(blocked_consumers.since.map_or(ctx.now, |since| since.min(ctx.now)));
    let Some(StreamConsumer { db, key, name }) = blocked_consumers.unblocked.pop() else {
        return Ok(false);
    };
    ctx.begin_command(0);
    ctx.in_database(db, |ctx| {
        ctx.attempt("xreadgroup", &key, |ctx| restart_idle_time(ctx, &key, &name))
    })?;
    // No client gets a reply from this, so an expiry that it has seen needs no batch.
    ctx.ahead_of_log.set(false);
    Ok(true)
}

fn restart_idle_time(ctx: &mut Context, key: &[u8], name: &ConsumerName) -> Result<()> {
    let stream: Option<Stream> = keyspace::open_if_of_kind(ctx, key)?;
    // A group that has both a time to live and a consumer has an alarm set.
    if let Some(stream) = stream.filter(|stream| stream.timer().is_some())
        && ctx.serves(key)?
        && let Some(mut group) = stream.group(&ctx.txn, &name.group)?
        && group.policy().consumer_ttl.is_some()
        && group.consumer(&ctx.txn, &name.consumer)?.is_some()
    {
        group.mark_seen(&mut ctx.txn, &name.consumer, ctx.now)?;
    }
    Ok(())
}

impl Stream<'_> {
    /// If an idle scan is due, removes the idle consumers. Returns when the next scan is due.
    pub(super) fn remove_idle_consumers(
        &self,
        ctx: &mut Context,
        group: &mut Group,
        blocked_consumers: &BlockedConsumers,
        work: &mut Work,
    ) -> Result<Option<Millis>> {
        let (now, planned) = (ctx.now, group.state.idle_scan_at.map(Millis));
        let (Some(ttl), Some(at)) = (group.policy().consumer_ttl, planned) else { return Ok(None) };
        if at > now {
            return Ok(planned);
        }
        let resumed_at = ctx.txn.get(&group.keys.next_consumer())?;
        // A scan that is resumed knows nothing of the consumers before that point, so it assumes
        // that one is about to expire.
        let mut first_expiry = if resumed_at.is_some() { now } else { after(now, ttl) };
        let (mut idle, mut seen_in_future, mut stopped_at) = (Vec::new(), Vec::new(), None);
        let from = resumed_at.clone().unwrap_or_default();
        for item in group.keys.consumer_names().items_from(&ctx.txn, &from) {
            let (name, _) = item?;
            if !work.step(&ctx.txn) {
                stopped_at = Some(name);
                break;
            }
            let consumer = StreamConsumer {
                db: ctx.db,
                key: Bytes::copy_from_slice(self.name),
                name: ConsumerName { group: group.name.clone(), consumer: name.clone() },
            };
            if blocked_consumers.blocked.contains_key(&consumer) {
                continue;
            }
            let consumer = group.known_consumer(&ctx.txn, &name)?;
            if consumer.last_seen() > now {
                seen_in_future.push(name.clone());
            }
            let seen = consumer.last_seen().max(blocked_consumers.since.unwrap_or(now)).min(now);
            let expiry = after(seen, ttl);
            if expiry <= now && consumer.pending == 0 {
                idle.push(name);
            } else {
                first_expiry = first_expiry.min(expiry);
            }
        }
        // Time has gone back since their last poll, so their time to live starts now.
        for name in seen_in_future {
            group.mark_seen(&mut ctx.txn, &name, now)?;
        }
        for name in idle {
            group.delete_consumer(&mut ctx.txn, &name)?;
            ctx.notify(Events::STREAM, "xgroup-delconsumer", self.name)?;
            work.changed = true;
        }

        if let Some(name) = stopped_at {
            ctx.txn.put(&group.keys.next_consumer(), name);
            return Ok(Some(now));
        }
        if resumed_at.is_some() {
            ctx.txn.delete(&group.keys.next_consumer());
        }
        let soonest = after(now, (ttl / MAX_IDLE_SCANS_PER_TTL).max(MIN_IDLE_SCAN_INTERVAL_MS));
        let next = (group.state.consumers > 0).then_some(first_expiry.max(soonest));
        group.state.idle_scan_at = next.map(|at| at.0);
        Ok(next)
    }
}

impl Group {
    /// Schedules an idle scan, if the group needs one.
    pub fn plan_idle_scan(&mut self, now: Millis) {
        if let (Some(ttl), None) = (self.policy().consumer_ttl, self.state.idle_scan_at)
            && self.state.consumers > 0
        {
            self.state.idle_scan_at = Some(after(now, ttl).0);
            self.request_alarm(after(now, ttl));
        }
    }

    /// Gives every consumer the whole of a new time to live.
    pub fn restart_idle_scan(&mut self, txn: &mut Txn, now: Millis) {
        if self.state.idle_scan_at.take().is_some() {
            txn.delete(&self.keys.next_consumer());
        }
        self.plan_idle_scan(now);
    }
}
