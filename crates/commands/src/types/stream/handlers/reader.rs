//! What `XREADGROUP` delivers from one stream: released entries, then held ones, then new ones.

use std::time::Duration;

use bytes::Bytes;
use resp::Reply;
use store::{Direction, Txn};

use super::read::{Answer, Read};
use crate::command::Context;
use crate::error::Result;
use crate::limits::MAX_REDELIVERED_ENTRIES;
use crate::time::Millis;
use crate::types::stream::chunk::Entry;
use crate::types::stream::finder::Finder;
use crate::types::stream::group::Group;
use crate::types::stream::header::Stream;
use crate::types::stream::id::StreamId;
use crate::types::stream::mq::Intake;
use crate::types::stream::record::{Delivery, Pending};

/// The shortest interval at which a blocked `CLAIM` looks for entries that were delivered to other
/// consumers after it blocked.
const MIN_CLAIM_RECHECK: Duration = Duration::from_secs(1);

/// What a reader has learned beside its entries.
#[derive(Default)]
pub struct Outlook {
    /// When to try again, although no command has changed a stream.
    pub wake_at: Option<Millis>,
    /// It has done as much as one command may, and there may be entries beyond that.
    pub has_more_to_do: bool,
    /// A stream's first entry had to go alone, and an earlier stream had others.
    pub is_crowded_out: bool,
}

/// A consumer, and where and how it is served.
pub struct Reader<'a, 'r> {
    consumer: &'a Bytes,
    claim_min_idle: Option<u64>,
    no_ack: bool,
    stream: &'a Stream<'a>,
    group: &'a mut Group,
    section: &'a mut Answer<'r>,
    outlook: &'a mut Outlook,
}

impl<'a, 'r> Reader<'a, 'r> {
    pub fn new(
        &Read { claim_min_idle, no_ack, .. }: &Read,
        consumer: &'a Bytes,
        stream: &'a Stream<'a>,
        group: &'a mut Group,
        section: &'a mut Answer<'r>,
        outlook: &'a mut Outlook,
    ) -> Self {
        Self { consumer, claim_min_idle, no_ack, stream, group, section, outlook }
    }

    /// Reads the consumer's history after an id, or else what is new to it.
    pub fn read(mut self, ctx: &mut Context, history_after: Option<StreamId>) -> Result<()> {
        if let Some(after) = history_after {
            self.repeat(&mut ctx.txn, after, ctx.now)?;
        } else if !self.group.state.is_paused && self.deliver(ctx)? {
            self.outlook.has_more_to_do = true;
            self.wake_by(ctx.now);
        }
        Ok(())
    }

    /// This, and each of its steps, returns whether another look might find more.
    fn deliver(&mut self, ctx: &mut Context) -> Result<bool> {
        if !self.stream.prepare_to_deliver(ctx, self.group)? {
            return Ok(true);
        }
        let (txn, now) = (&mut ctx.txn, ctx.now);
        let has_more = match self.claim_min_idle {
            Some(min_idle) => self.claim_idle(txn, min_idle, now).map(|()| false)?,
            None => self.redeliver(txn, now)?,
        };
        Ok(has_more | self.deliver_ready(txn, now)? | self.deliver_new(txn, now)?)
    }

    /// Delivers the entries after the group's cursor, and holds those whose turn has not come.
    fn deliver_new(&mut self, txn: &mut Txn, now: Millis) -> Result<bool> {
        let (mut intake, mut ids, room) =
            (Intake::new(txn, self.group)?, Vec::new(), self.room_for_new());
        let (stream, mut extent) = (self.stream, None);
        let mut entries =
            stream.entries(txn, self.group.state.last_delivered.onward(), Direction::Forward);
        while self.section.has_room()
            && ids.len() < room
            && !intake.is_full()
            && let Some(entry) = entries.next().transpose()?
        {
            if intake.admits(txn, self.group, &entry)? {
                write(self.claim_min_idle, self.section.add(), &entry, 0, 0)?;
                ids.push(entry.id);
            }
            let known = extent.map_or_else(|| stream.extent(txn), Ok)?;
            extent.insert(known).advance(&mut self.group.state, entry.id);
        }
        drop(entries);
        if self.no_ack {
            self.group.state.finished += ids.len() as u64;
        } else if !ids.is_empty() {
            self.group.assign_in_lanes(
                txn,
                &ids,
                &Delivery::to(self.consumer, now, 1),
                intake.lanes(),
            )?;
            self.group.mark_active(txn, self.consumer, now)?;
        }
        intake.finish(txn, self.group)
    }

    /// Delivers the held entries whose turn has come.
    fn deliver_ready(&mut self, txn: &mut Txn, now: Millis) -> Result<bool> {
        let (mut taken, mut done, room) = (Vec::new(), Vec::new(), self.room_for_new());
        let (stream, group) = (self.stream, &*self.group);
        let mut finder = Finder::new(stream, group, txn);
        for ready in group.ready(txn).take(MAX_REDELIVERED_ENTRIES) {
            let ((id, hold), cursor) = (ready?, group.state.last_delivered);
            // If the cursor has been moved back, the entries before this one come first.
            let is_ahead =
                id > cursor && stream.count(txn, cursor.next().unwrap_or(id)..=id, 1)? > 0;
            if is_ahead || !self.section.has_room() || taken.len() == room {
                break;
            }
            let entry = finder.entry(id)?;
            if let Some(entry) = &entry {
                write(
                    self.claim_min_idle,
                    self.section.add_redelivered(),
                    entry,
                    0,
                    hold.deliveries,
                )?;
            }
            match entry.filter(|_| !self.no_ack) {
                Some(_) => taken.push((id, hold)),
                None => done.push(id),
            }
        }
        drop(finder);
        done.iter().try_for_each(|id| self.group.drop_held(txn, *id))?;
        if !taken.is_empty() {
            self.group.let_out(txn, &taken, self.consumer, now)?;
            self.group.mark_active(txn, self.consumer, now)?;
        }
        Ok(!done.is_empty())
    }

    /// Under `ACKWAIT`, delivers the entries that were released.
    fn redeliver(&mut self, txn: &mut Txn, now: Millis) -> Result<bool> {
        if !self.group.has_redeliveries() {
            return Ok(false);
        }
        let (mut taken, mut spent, mut done) = (Vec::new(), Vec::new(), Vec::new());
        let group = &*self.group;
        let mut finder = Finder::new(self.stream, group, txn);
        for pending in group.pending_by_time(txn).take(MAX_REDELIVERED_ENTRIES) {
            let Pending { id, delivery } = pending?;
            if delivery.owner.is_some()
                || !self.section.has_room()
                || taken.len() == group.room_for_released()
            {
                break;
            }
            // The entry was released under an earlier policy, and the timer has not processed it
            // yet.
            if group.is_spent(delivery.count) {
                spent.push(Pending { id, delivery: group.release(&delivery) });
            } else if let Some(entry) = finder.entry(id)? {
                let slot = slot_for(self.section, group, &delivery, self.outlook);
                let Some(reply) = slot else { break };
                entry.write(reply)?;
                match self.no_ack {
                    true => done.push(id),
                    false => taken
                        .push(Pending { id, delivery: delivery.repeated_to(self.consumer, now) }),
                }
            } else {
                done.push(id);
            }
        }
        drop(finder);
        done.sort_unstable();
        self.group.acknowledge(txn, &done)?;
        self.group.assign_each(txn, &spent)?;
        self.take(txn, &taken, now)?;
        Ok(done.len() + spent.len() == MAX_REDELIVERED_ENTRIES)
    }

    /// With `CLAIM`, takes over idle entries.
    fn claim_idle(&mut self, txn: &mut Txn, min_idle: u64, now: Millis) -> Result<()> {
        let wait = Duration::from_millis(min_idle);
        // A later delivery to another consumer does not wake this reader. It cannot become idle
        // sooner than this, so the reader checks again then.
        let mut due = now + wait.max(MIN_CLAIM_RECHECK);
        let (mut claimed, mut gone) = (Vec::new(), Vec::new());
        let group = &*self.group;
        let (mut finder, mut room) =
            (Finder::new(self.stream, group, txn), group.room_for_released());
        for pending in group.pending_by_time(txn) {
            let Pending { id, delivery } = pending?;
            let (idle, is_released) = (now.since(delivery.at), delivery.owner.is_none());
            if idle < min_idle || !self.section.has_room() {
                due = due.min(delivery.at + wait);
                break;
            }
            if is_released && room == 0 {
                break;
            }
            if group.is_spent(delivery.count) {
                continue;
            }
            if let Some(entry) = finder.entry(id)? {
                let slot = slot_for(self.section, group, &delivery, self.outlook);
                let Some(reply) = slot else { break };
                write(Some(min_idle), reply, &entry, idle, delivery.count)?;
                claimed.push(Pending { id, delivery: delivery.repeated_to(self.consumer, now) });
                room -= usize::from(is_released);
            } else if group.has_redeliveries()
                && is_released
                && gone.len() < MAX_REDELIVERED_ENTRIES
            {
                // Redis keeps a deleted entry pending. Under `ACKWAIT` it is dropped, since no
                // client is expected to clean it up.
                gone.push(id);
            }
        }
        drop(finder);
        gone.sort_unstable();
        self.group.acknowledge(txn, &gone)?;
        self.wake_by(due);
        self.take(txn, &claimed, now)
    }

    /// Delivers the consumer's own pending entries again.
    fn repeat(&mut self, txn: &mut Txn, after: StreamId, now: Millis) -> Result<()> {
        let group = &*self.group;
        let (mut repeated, mut finder) = (Vec::new(), Finder::new(self.stream, group, txn));
        for pending in group.pending_of(txn, self.consumer, after.onward()) {
            if !self.section.has_room() {
                break;
            }
            let Pending { id, delivery } = pending?;
            if let Some(entry) = finder.entry(id)? {
                let slot = slot_for(self.section, group, &delivery, self.outlook);
                let Some(reply) = slot else { break };
                entry.write(reply)?;
                // The last delivery keeps its time. Otherwise a worker that crashes on the entry at
                // every start would postpone its last timeout for ever.
                let at = if group.is_spent(delivery.count) { delivery.at } else { now };
                repeated.push(Pending { id, delivery: delivery.repeated_to(self.consumer, at) });
            } else {
                let reply = self.section.add_redelivered();
                reply.array(2);
                id.write(reply);
                reply.null_array();
            }
        }
        drop(finder);
        self.group.assign_each(txn, &repeated)
    }

    fn take(&mut self, txn: &mut Txn, entries: &[Pending], now: Millis) -> Result<()> {
        if entries.is_empty() {
            return Ok(());
        }
        self.group.assign_each(txn, entries)?;
        self.group.mark_active(txn, self.consumer, now)
    }

    /// What a `NOACK` reader takes never becomes pending.
    fn room_for_new(&self) -> usize {
        if self.no_ack { usize::MAX } else { self.group.room_for_new() }
    }

    fn wake_by(&mut self, at: Millis) {
        self.outlook.wake_at = self.outlook.wake_at.into_iter().chain([at]).min();
    }
}

/// Where to write an entry that is pending already, unless it must go alone and the answer has others.
fn slot_for<'s>(
    section: &'s mut Answer,
    group: &Group,
    earlier: &Delivery,
    outlook: &mut Outlook,
) -> Option<&'s mut Reply> {
    if group.goes_alone(earlier) {
        if !section.is_empty() {
            outlook.is_crowded_out |= section.is_section_empty();
            return None;
        }
        section.close();
    }
    Some(section.add_redelivered())
}

/// With `CLAIM`, an entry also says how long it was idle and how often it was delivered before.
fn write(
    claim: Option<u64>,
    reply: &mut Reply,
    entry: &Entry,
    idle: u64,
    count: u64,
) -> Result<()> {
    if claim.is_none() {
        return entry.write(reply);
    }
    reply.array(4);
    entry.write_id_and_fields(reply)?;
    reply.integer(idle);
    reply.integer(count);
    Ok(())
}
