//! `XREADGROUP`.

use std::time::Duration;

use bytes::Bytes;
use resp::{Reply, Request};
use store::{Direction, Txn};

use super::read::{Answer, Read};
use super::{find_group, register_poll};
use crate::command::{Args, Context, Flow};
use crate::error::{Error, Result};
use crate::limits::MAX_REDELIVERED_ENTRIES;
use crate::time::Millis;
use crate::types::stream::chunk::Entry;
use crate::types::stream::finder::Finder;
use crate::types::stream::group::Group;
use crate::types::stream::header::Stream;
use crate::types::stream::id::StreamId;
use crate::types::stream::record::{Delivery, Pending};

/// The shortest interval at which a blocked `CLAIM` looks for entries that were delivered to other
/// consumers after it blocked.
const MIN_CLAIM_RECHECK: Duration = Duration::from_secs(1);

pub fn xreadgroup(ctx: &mut Context, args: Args, reply: &mut Reply) -> Result<Flow> {
    let read = Read::parse(args, true, ctx.now)?;
    let (group_name, consumer) = read
        .group_and_consumer
        .ok_or_else(|| Error::new("ERR Missing GROUP option for XREADGROUP"))?;
    let reader = Reader {
        consumer: Bytes::copy_from_slice(consumer),
        now: ctx.now,
        claim_min_idle: read.claim_min_idle,
        no_ack: read.no_ack,
    };

    let mut answer = Answer::new(reply, read.count);
    let mut wake_at = None;
    // An error at a later stream takes back what was done at the earlier ones.
    for (key, id) in read.keys.iter().zip(read.ids) {
        let found = find_group(ctx, key, group_name)?;
        let (mut stream, mut group) = found.ok_or_else(|| no_group(key, group_name))?;
        let history_after = parse_id(id)?;
        register_poll(ctx, &stream, &mut group, consumer)?;
        let txn = &mut ctx.txn;
        answer.section(key, history_after.is_some(), |section| {
            if let Some(after) = history_after {
                return reader.repeat(txn, &stream, &mut group, after, section);
            }
            let due = match read.claim_min_idle {
                Some(min_idle) => reader.claim_idle(txn, &stream, &mut group, min_idle, section)?,
                None => reader.redeliver(txn, &stream, &mut group, section)?,
            };
            wake_at = wake_at.into_iter().chain(due).min();
            reader.deliver_new(txn, &stream, &mut group, section)
        })?;
        stream.save_group(ctx, &mut group)?;
    }
    if answer.finish(read.block.is_some()) {
        return Ok(Flow::Done);
    }

    let min_idle = read.claim_min_idle.map(|ms| ms.to_string()).unwrap_or_default();
    let class = Request::new(&[b"group", group_name, min_idle.as_bytes()]).frame().clone();
    Ok(read.wait(class, wake_at, Request::new(args.whole())))
}

/// `None` stands for `>`.
fn parse_id(id: &[u8]) -> Result<Option<StreamId>> {
    match id {
        b">" => Ok(None),
        b"$" | b"+" => Err(Error::quoting(
            "ERR The {} ID is meaningless in the context of XREADGROUP: you want to read the \
             history of this consumer by specifying a proper ID, or use the > ID to get new \
             messages. The {} ID would just return an empty result set.",
            &[id, id],
        )),
        _ => StreamId::parse(id).map(Some),
    }
}

fn no_group(key: &[u8], group: &[u8]) -> Error {
    Error::quoting(
        "NOGROUP No such key '{}' or consumer group '{}' in XREADGROUP with GROUP option",
        &[key, group],
    )
}

/// A consumer, and how it asked to be served.
struct Reader {
    consumer: Bytes,
    now: Millis,
    claim_min_idle: Option<u64>,
    no_ack: bool,
}

impl Reader {
    /// Delivers the entries after the group's cursor.
    fn deliver_new(
        &self,
        txn: &mut Txn,
        stream: &Stream,
        group: &mut Group,
        section: &mut Answer,
    ) -> Result<()> {
        let mut ids = Vec::new();
        let mut entries =
            stream.entries(txn, group.state.last_delivered.onward(), Direction::Forward);
        while section.has_room()
            && let Some(entry) = entries.next().transpose()?
        {
            match self.claim_min_idle {
                Some(_) => write_with_delivery(section.add(), &entry, 0, 0)?,
                None => entry.write(section.add())?,
            }
            ids.push(entry.id);
        }
        drop(entries);
        if ids.is_empty() {
            return Ok(());
        }

        let extent = stream.extent(txn)?;
        ids.iter().for_each(|&id| extent.advance(&mut group.state, id));
        if !self.no_ack {
            group.assign(txn, &ids, &Delivery::to(&self.consumer, self.now, 1))?;
            group.mark_active(txn, &self.consumer, self.now)?;
        }
        Ok(())
    }

    /// Under `ACKWAIT`, delivers the entries that were released, and returns when there may be
    /// more.
    fn redeliver(
        &self,
        txn: &mut Txn,
        stream: &Stream,
        group: &mut Group,
        section: &mut Answer,
    ) -> Result<Option<Millis>> {
        if !group.has_redeliveries() {
            return Ok(None);
        }
        let (mut taken, mut spent, mut done) = (Vec::new(), Vec::new(), Vec::new());
        let mut finder = Finder::new(stream, group, txn);
        for pending in group.pending_by_time(txn).take(MAX_REDELIVERED_ENTRIES) {
            let Pending { id, delivery } = pending?;
            if delivery.owner.is_some() || !section.has_room() {
                break;
            }
            // The entry was released under an earlier policy, and the timer has not processed it
            // yet.
            if group.is_spent(delivery.count) {
                spent.push(Pending { id, delivery: group.release(&delivery) });
                continue;
            }
            let entry = finder.entry(id)?;
            entry.iter().try_for_each(|entry| entry.write(section.add_redelivered()))?;
            if entry.is_none() || self.no_ack {
                done.push(id);
            } else {
                taken.push(Pending { id, delivery: self.delivery_after(&delivery) });
            }
        }
        drop(finder);
        done.sort_unstable();
        group.acknowledge(txn, &done)?;
        group.assign_each(txn, &spent)?;
        if !taken.is_empty() {
            group.assign_each(txn, &taken)?;
            group.mark_active(txn, &self.consumer, self.now)?;
        }
        Ok(group.has_redeliveries().then_some(self.now))
    }

    /// With `CLAIM`, takes over idle entries, and returns when there may be more.
    fn claim_idle(
        &self,
        txn: &mut Txn,
        stream: &Stream,
        group: &mut Group,
        min_idle: u64,
        section: &mut Answer,
    ) -> Result<Option<Millis>> {
        let wait = Duration::from_millis(min_idle);
        // A later delivery to another consumer does not wake this reader. It cannot become idle
        // sooner than this, so the reader checks again then.
        let mut due = self.now + wait.max(MIN_CLAIM_RECHECK);
        let (mut claimed, mut gone) = (Vec::new(), Vec::new());
        let (mut finder, redelivers) = (Finder::new(stream, group, txn), group.has_redeliveries());
        for pending in group.pending_by_time(txn) {
            let Pending { id, delivery } = pending?;
            let idle = self.now.since(delivery.at);
            if idle < min_idle || !section.has_room() {
                due = due.min(delivery.at + wait);
                break;
            }
            if group.is_spent(delivery.count) {
                continue;
            }
            if let Some(entry) = finder.entry(id)? {
                write_with_delivery(section.add_redelivered(), &entry, idle, delivery.count)?;
                claimed.push(Pending { id, delivery: self.delivery_after(&delivery) });
            } else if redelivers && delivery.owner.is_none() && gone.len() < MAX_REDELIVERED_ENTRIES
            {
                // Redis keeps a deleted entry pending. Under `ACKWAIT` it is dropped, since no
                // client is expected to clean it up.
                gone.push(id);
            }
        }
        drop(finder);
        gone.sort_unstable();
        group.acknowledge(txn, &gone)?;
        if !claimed.is_empty() {
            group.assign_each(txn, &claimed)?;
            group.mark_active(txn, &self.consumer, self.now)?;
        }
        Ok(Some(due))
    }

    /// Delivers the consumer's own pending entries again.
    fn repeat(
        &self,
        txn: &mut Txn,
        stream: &Stream,
        group: &mut Group,
        after: StreamId,
        section: &mut Answer,
    ) -> Result<()> {
        let (mut repeated, mut finder) = (Vec::new(), Finder::new(stream, group, txn));
        for pending in group.pending_of(txn, &self.consumer, after.onward()) {
            if !section.has_room() {
                break;
            }
            let (Pending { id, delivery }, reply) = (pending?, section.add_redelivered());
            if let Some(entry) = finder.entry(id)? {
                entry.write(reply)?;
                // The last delivery keeps its time. Otherwise a worker that crashes on the entry at
                // every start would postpone its last timeout for ever.
                let at = if group.is_spent(delivery.count) { delivery.at } else { self.now };
                let delivery = delivery.repeated_to(&self.consumer, at);
                repeated.push(Pending { id, delivery });
            } else {
                reply.array(2);
                id.write(reply);
                reply.null_array();
            }
        }
        drop(finder);
        group.assign_each(txn, &repeated)
    }

    fn delivery_after(&self, earlier: &Delivery) -> Delivery {
        earlier.repeated_to(&self.consumer, self.now)
    }
}

/// With `CLAIM`, an entry also says how long it was idle and how often it was delivered before.
fn write_with_delivery(reply: &mut Reply, entry: &Entry, idle: u64, count: u64) -> Result<()> {
    reply.array(4);
    entry.write_id_and_fields(reply)?;
    reply.integer(idle);
    reply.integer(count);
    Ok(())
}
