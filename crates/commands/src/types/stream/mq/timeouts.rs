//! `ACKWAIT` and `BACKOFF`: releasing deliveries that were not acknowledged in time.
//!
//! Pending records are in order of delivery already, so a cursor follows that order at a distance
//! of `ACKWAIT`. A record that it passes has either timed out, or has a longer wait and goes into a
//! tree by deadline. So a delivery that is acknowledged in time costs nothing, and a new policy has
//! only to put the cursor back.
//!
//! A retry that `MQ.NACK` has delayed is in the same order, by when it is due.

use store::{Key, Tree, Txn};

use super::timers::{Work, after};
use crate::command::Context;
use crate::error::Result;
use crate::time::Millis;
use crate::types::stream::group::Group;
use crate::types::stream::header::Stream;
use crate::types::stream::record::{Cause, Delivery, Rank, Record};

impl Stream<'_> {
    /// Releases what has timed out, and returns when there may be more.
    pub(super) fn time_out(
        &self,
        ctx: &mut Context,
        group: &mut Group,
        work: &mut Work,
    ) -> Result<Option<Millis>> {
        let Some(ack_wait) = group.policy().ack_wait else { return Ok(None) };
        loop {
            let backing_off = group.first_backing_off(&ctx.txn)?;
            let unexamined = group.first_unexamined(&ctx.txn)?.map(|it| match it.delivery.owner {
                Some(_) => (after(it.delivery.at, ack_wait), it),
                None => (Millis(0), it),
            });
            let first = backing_off.into_iter().chain(unexamined).min_by_key(|(at, _)| *at);
            let Some((at, record)) = first else { return Ok(None) };
            if at > ctx.now || !work.step(&ctx.txn) {
                return Ok(Some(at.max(ctx.now)));
            }
            if group.examine(&mut ctx.txn, &record, ctx.now)? {
                work.changed = true;
                ctx.touch(self.name);
            }
        }
    }

    /// Lets readers have the retries that are due, and returns when there are more.
    pub(super) fn end_delays(
        &self,
        ctx: &mut Context,
        group: &mut Group,
        work: &mut Work,
    ) -> Result<Option<Millis>> {
        while let Some(Record { ids, delivery, .. }) = group.first_delayed(&ctx.txn)? {
            if delivery.due > Some(ctx.now) || !work.step(&ctx.txn) {
                return Ok(delivery.due.max(Some(ctx.now)));
            }
            group.assign(&mut ctx.txn, &ids, &group.release(&delivery))?;
            (work.changed, group.wakes_readers) = (true, true);
        }
        Ok(None)
    }
}

impl Group {
    /// Requests the group's alarm for when a new delivery would time out, or a retry is due.
    pub fn plan_timeout(&mut self, delivery: &Delivery) {
        if let Some(at) =
            delivery.spent.then_some(Millis(0)).or(delivery.due).or_else(|| self.deadline(delivery))
        {
            self.request_alarm(at);
        }
    }

    pub fn backing_off(&self) -> Tree {
        Tree::at(self.keys.backing_off())
    }

    /// A record's key in the tree by deadline. That tree holds every record that has an owner and
    /// that the cursor has passed.
    pub fn backoff_key(&self, record: &Record) -> Option<Key> {
        self.state.examined.filter(|examined| record.rank() <= *examined)?;
        let deadline = self.deadline(&record.delivery)?;
        Some(Key::default().number(deadline.0).tail(&record.last().to_bytes()))
    }

    pub(super) fn restart_timeouts(&mut self, txn: &mut Txn) -> Result<()> {
        if self.state.examined.take().is_some() {
            txn.delete_range(self.keys.backing_off().prefix_range())?;
        }
        Ok(())
    }

    fn deadline(&self, delivery: &Delivery) -> Option<Millis> {
        let wait = self.state.policy?.timeout(delivery.count)?;
        delivery.owner.as_ref().map(|_| after(delivery.at, wait))
    }

    /// Moves the cursor up to a record. Returns whether that released it, or found it spent.
    fn examine(&mut self, txn: &mut Txn, record: &Record, now: Millis) -> Result<bool> {
        let count = record.delivery.count;
        let deadline = self.deadline(&record.delivery);
        let is_over = deadline.map_or_else(|| self.is_spent(count), |deadline| deadline <= now);
        if is_over {
            self.state.timeouts += deadline.map_or(0, |_| record.ids.len() as u64);
            let timed_out = deadline.map(|_| record.delivery.failed(Cause::TimedOut, None));
            self.assign(
                txn,
                &record.ids,
                &self.release(timed_out.as_ref().unwrap_or(&record.delivery)),
            )?;
        }
        self.state.examined = self.state.examined.max(Some(record.rank()));
        if !is_over && let Some(key) = self.backoff_key(record) {
            self.backing_off().put(txn, &key, b"")?;
        }
        Ok(is_over)
    }

    fn first_unexamined(&self, txn: &Txn) -> Result<Option<Record>> {
        let from = self.state.examined.map(|rank| rank.key().successor()).unwrap_or_default();
        let record = self.first_by_time(txn, &from)?;
        Ok(record.filter(|record| record.rank() < Rank::FIRST_DELAYED))
    }

    fn first_delayed(&self, txn: &Txn) -> Result<Option<Record>> {
        if self.state.delayed == 0 {
            return Ok(None);
        }
        self.first_by_time(txn, &Rank::FIRST_DELAYED.key())
    }

    fn first_backing_off(&self, txn: &Txn) -> Result<Option<(Millis, Record)>> {
        let Some((key, _)) = self.backing_off().first_from(txn, b"")? else { return Ok(None) };
        let deadline = Millis(Key::default().parts_of(&key)?.number()?);
        Ok(Some((deadline, self.indexed_record(txn, &key)?)))
    }
}
