//! `CONSUMERTTL`: removing consumers that have gone.
//!
//! Every poll moves a consumer's time, so an index by time would make polls costly. Instead a
//! *roll call* goes through the group's consumers, when the first of them may have been idle for
//! long enough.

use std::collections::hash_map::Entry;

use bytes::Bytes;
use foldhash::HashMap;
use store::Txn;

use super::timers::{Work, after};
use crate::notify::Events;
use crate::stream::group::Group;
use crate::stream::header::Stream;
use crate::{Context, Millis, Result};

/// However the consumers' times are spread, there are no more roll calls than this.
const MAX_ROLL_CALLS_PER_TTL: u64 = 10;
const MIN_ROLL_CALL_INTERVAL_MS: u64 = 50;

/// A consumer, as `XREADGROUP` names it.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct GroupMember {
    group: Bytes,
    consumer: Bytes,
}

impl GroupMember {
    pub(crate) fn new(group: &[u8], consumer: &[u8]) -> Self {
        Self { group: Bytes::copy_from_slice(group), consumer: Bytes::copy_from_slice(consumer) }
    }
}

/// A consumer of one stream.
#[derive(Debug, PartialEq, Eq, Hash)]
struct Seat {
    db: u8,
    key: Bytes,
    member: GroupMember,
}

/// What only the leader knows of consumers: which are blocked. It lasts for one reign.
#[derive(Debug, Default)]
pub struct Attendance {
    /// Polls before this were another leader's, and may have gone unrecorded.
    since: Option<Millis>,
    /// How many waiters each has.
    blocked: HashMap<Seat, usize>,
    /// Those that have stopped waiting without being served, until their time is noted.
    left: Vec<Seat>,
}

impl Attendance {
    pub fn arrive(&mut self, db: u8, keys: &[Bytes], member: &GroupMember) {
        for key in keys {
            let seat = Seat { db, key: key.clone(), member: member.clone() };
            *self.blocked.entry(seat).or_default() += 1;
        }
    }

    /// One that was `served` has just been seen by its own command.
    pub fn leave(&mut self, db: u8, keys: &[Bytes], member: &GroupMember, served: bool) {
        for key in keys {
            let seat = Seat { db, key: key.clone(), member: member.clone() };
            let Entry::Occupied(mut waiters) = self.blocked.entry(seat) else { continue };
            *waiters.get_mut() -= 1;
            if *waiters.get() == 0 {
                let (seat, _) = waiters.remove_entry();
                self.left.extend((!served).then_some(seat));
            }
        }
    }
}

impl Context<'_> {
    /// Starts the clock of a consumer that has stopped waiting, and returns whether there was one.
    /// A sweep must come only after this has returned false.
    pub fn note_attendance(&mut self, attendance: &mut Attendance) -> store::Result<bool> {
        attendance.since = Some(attendance.since.map_or(self.now, |since| since.min(self.now)));
        let Some(Seat { db, key, member }) = attendance.left.pop() else { return Ok(false) };
        self.begin_command(0);
        self.in_database(db, |ctx| {
            ctx.attempt("xreadgroup", &key, |ctx| see_off(ctx, &key, &member))
        })?;
        // No reply depends on an expiry that this has met.
        self.ahead_of_log.set(false);
        Ok(true)
    }
}

fn see_off(ctx: &mut Context, key: &[u8], member: &GroupMember) -> Result<()> {
    let stream: Option<Stream> = ctx.open_if_of_kind(key)?;
    // A group that has both a time to live and a consumer has an alarm set.
    if let Some(stream) = stream.filter(|stream| stream.timer().is_some())
        && let Some(mut group) = stream.group(&ctx.txn, &member.group)?
        && group.policy().consumer_ttl.is_some()
        && group.consumer(&ctx.txn, &member.consumer)?.is_some()
    {
        group.mark_seen(&mut ctx.txn, &member.consumer, ctx.now)?;
    }
    Ok(())
}

impl Stream<'_> {
    /// Removes idle consumers if it is time to look for them, and returns when it next is.
    pub(super) fn call_roll(
        &self,
        ctx: &mut Context,
        group: &mut Group,
        attendance: &Attendance,
        work: &mut Work,
    ) -> Result<Option<Millis>> {
        let (now, planned) = (ctx.now, group.state.roll_call_at.map(Millis));
        let (Some(ttl), Some(at)) = (group.policy().consumer_ttl, planned) else { return Ok(None) };
        if at > now {
            return Ok(planned);
        }
        let resumed_at = ctx.txn.get(&group.keys.next_consumer())?;
        // Nothing is remembered of the consumers that earlier turns saw.
        let mut first_expiry = if resumed_at.is_some() { now } else { after(now, ttl) };
        let (mut idle, mut seen_in_future, mut stopped_at) = (Vec::new(), Vec::new(), None);
        let from = resumed_at.clone().unwrap_or_default();
        for item in group.keys.consumer_names().items_from(&ctx.txn, &from) {
            let (name, _) = item?;
            if !work.step(&ctx.txn) {
                stopped_at = Some(name);
                break;
            }
            let member = GroupMember { group: group.name.clone(), consumer: name.clone() };
            let seat = Seat { db: ctx.db, key: Bytes::copy_from_slice(self.name), member };
            if attendance.blocked.contains_key(&seat) {
                continue;
            }
            let consumer = group.known_consumer(&ctx.txn, &name)?;
            if consumer.last_seen() > now {
                seen_in_future.push(name.clone());
            }
            let seen = consumer.last_seen().max(attendance.since.unwrap_or(now)).min(now);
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
        let soonest = after(now, (ttl / MAX_ROLL_CALLS_PER_TTL).max(MIN_ROLL_CALL_INTERVAL_MS));
        let next = (group.state.consumers > 0).then_some(first_expiry.max(soonest));
        group.state.roll_call_at = next.map(|at| at.0);
        Ok(next)
    }
}

impl Group {
    /// Sees that there will be a roll call, if the group needs one.
    pub fn plan_roll_call(&mut self, now: Millis) {
        if let (Some(ttl), None) = (self.policy().consumer_ttl, self.state.roll_call_at)
            && self.state.consumers > 0
        {
            self.state.roll_call_at = Some(after(now, ttl).0);
            self.want_alarm(after(now, ttl));
        }
    }

    /// Gives every consumer the whole of a new time to live.
    pub fn restart_roll_call(&mut self, txn: &mut Txn, now: Millis) {
        if self.state.roll_call_at.take().is_some() {
            txn.delete(&self.keys.next_consumer());
        }
        self.plan_roll_call(now);
    }
}
