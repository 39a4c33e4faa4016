//! `TTL`: giving up on entries that have waited too long, counting from the time in their ids.
//!
//! An expired entry becomes spent, and goes to the [dead-letter stream](super::dead_letters) like any
//! other. The group's cursor finds those that are unread. A second cursor follows it through those that
//! are pending or held, and is put back when an entry that it has passed starts to wait again.

use store::Direction;

use super::timers::{Work, after};
use crate::command::Context;
use crate::error::Result;
use crate::time::Millis;
use crate::types::stream::group::Group;
use crate::types::stream::header::Stream;
use crate::types::stream::id::StreamId;
use crate::types::stream::record::{Cause, Delivery};

/// An append sets no alarm, so a group with nothing unread looks again after `TTL`, or after this.
const MIN_INTERVAL_MS: u64 = 50;

impl Stream<'_> {
    /// Gives up on what has expired, and returns when there may be more.
    pub(super) fn expire(
        &self,
        ctx: &mut Context,
        group: &mut Group,
        work: &mut Work,
    ) -> Result<Option<Millis>> {
        let Some(ttl) = group.policy().ttl else { return Ok(None) };
        let unfinished = expire_unfinished(ctx, group, ttl, work)?;
        let unread = self.expire_unread(ctx, group, ttl, work)?;
        Ok(unfinished.into_iter().chain([unread]).min())
    }

    fn expire_unread(
        &self,
        ctx: &mut Context,
        group: &mut Group,
        ttl: u64,
        work: &mut Work,
    ) -> Result<Millis> {
        let (txn, mut expired) = (&mut ctx.txn, Vec::new());
        let mut next = after(ctx.now, ttl.max(MIN_INTERVAL_MS));
        let extent = self.extent(txn)?;
        for slot in self.slots(txn, group.state.last_delivered.onward(), Direction::Forward) {
            let id = slot?.place.id;
            if deadline(id, ttl) > ctx.now || !work.step(txn) {
                next = next.min(deadline(id, ttl).max(ctx.now));
                break;
            }
            extent.advance(&mut group.state, id);
            // After `XGROUP SETID`, the group may have it already.
            expired.extend((!group.is_unfinished(txn, id)?).then_some(id));
            work.changed = true;
        }
        group.assign(txn, &expired, &group.expired(&Delivery::released(0)))?;
        Ok(next)
    }
}

/// An entry that a consumer has does not wait, and a replayed one would expire again at once.
fn expire_unfinished(
    ctx: &mut Context,
    group: &mut Group,
    ttl: u64,
    work: &mut Work,
) -> Result<Option<Millis>> {
    let txn = &mut ctx.txn;
    loop {
        let rest = group.state.unexpired_from.unwrap_or_default()..=StreamId::MAX;
        let Some(id) = group.first_unfinished(txn, rest)? else { return Ok(None) };
        if deadline(id, ttl) > ctx.now || !work.step(txn) {
            return Ok(Some(deadline(id, ttl).max(ctx.now)));
        }
        group.state.unexpired_from = id.next();
        if group.replayed_entry(txn, id)?.is_some() {
            continue;
        }
        let waiting = match group.take_held(txn, id)? {
            Some(hold) => Some(Delivery::released(hold.deliveries)),
            None => group.delivery(txn, id)?.filter(|it| it.owner.is_none() && !it.spent),
        };
        if let Some(delivery) = waiting {
            group.assign(txn, &[id], &group.expired(&delivery))?;
            work.changed = true;
        }
    }
}

impl Group {
    /// Notes that an entry has begun to wait for a reader.
    pub fn plan_expiry(&mut self, id: StreamId) {
        if let Some(ttl) = self.policy().ttl {
            self.state.unexpired_from = self.state.unexpired_from.min(Some(id));
            self.request_alarm(deadline(id, ttl));
        }
    }

    fn expired(&self, delivery: &Delivery) -> Delivery {
        self.release(&delivery.given_up().failed(Cause::Expired, None))
    }
}

fn deadline(id: StreamId, ttl: u64) -> Millis {
    after(Millis(id.ms), ttl)
}
