//! Consumer groups and their consumers.

use bytes::Bytes;
use prost::Message;
use store::Txn;

use super::header::Stream;
use super::id::StreamId;
use super::layout::GroupKeys;
use super::mq::{Policy, Revisits};
use super::record::Rank;
use crate::error::{Error, Result};
use crate::time::Millis;

#[derive(Clone, Copy, PartialEq, Message)]
pub struct GroupState {
    /// The cursor: entries above it are new to the group.
    #[prost(message, required, tag = "1")]
    pub last_delivered: StreamId,
    /// How many entries were ever added up to the cursor, where that is known.
    #[prost(uint64, optional, tag = "2")]
    pub entries_read: Option<u64>,
    #[prost(uint64, tag = "3")]
    pub consumers: u64,
    #[prost(uint64, tag = "4")]
    pub pending: u64,
    /// How many of the pending entries have no owner.
    #[prost(uint64, tag = "5")]
    pub released: u64,
    /// Numbers the deliveries, to order those made in one millisecond.
    #[prost(uint64, tag = "6")]
    pub last_sequence: u64,

    // The rest is unset in a group that never had a policy.
    #[prost(message, optional, tag = "7")]
    pub policy: Option<Policy>,
    /// When its alarm is due. The stream's tree of alarms has it under this time.
    #[prost(uint64, optional, tag = "8")]
    pub alarm: Option<u64>,
    /// How far the search for deliveries that have timed out has got.
    #[prost(message, optional, tag = "9")]
    pub examined: Option<Rank>,
    /// When to look for idle consumers next.
    #[prost(uint64, optional, tag = "10")]
    pub idle_scan_at: Option<u64>,
    /// How many of the released entries wait for the dead-letter stream to take them.
    #[prost(uint64, tag = "11")]
    pub spent: u64,
    /// How many of the pending entries are replayed dead letters.
    #[prost(uint64, tag = "12")]
    pub replayed: u64,
    /// How many deliveries have ever timed out, and how many entries became dead letters.
    #[prost(uint64, tag = "13")]
    pub timeouts: u64,
    #[prost(uint64, tag = "14")]
    pub dead_letters: u64,
    /// How many of the released entries wait for the delay of a retry to end.
    #[prost(uint64, tag = "15")]
    pub delayed: u64,
    /// How many entries the cursor has passed that wait for their turn. They are not pending.
    #[prost(uint64, tag = "16")]
    pub held: u64,
    /// The pending and held entries from this id on have yet to be sorted into lanes.
    #[prost(message, optional, tag = "17")]
    pub unsorted_from: Option<StreamId>,
    /// The trimmed entries below this id have left their lanes.
    #[prost(message, optional, tag = "18")]
    pub untrimmed_from: Option<StreamId>,
    /// Below this id, no pending or held entry can expire.
    #[prost(message, optional, tag = "19")]
    pub unexpired_from: Option<StreamId>,
    #[prost(bool, tag = "20")]
    pub is_paused: bool,
    /// The stamp of the rules that `policy` follows.
    #[prost(fixed64, tag = "21")]
    pub rule_stamp: u64,
    /// How many entries it has ever acknowledged, given up on or dropped, but for purges. Format 2
    /// passes over this, and so starts the count again.
    #[prost(uint64, tag = "22")]
    pub finished: u64,
}

impl GroupState {
    /// How many entries up to the cursor have yet to be acknowledged.
    pub fn unfinished(&self) -> u64 {
        self.pending + self.held
    }

    /// How many of the released entries a reader could take now.
    pub fn retries(&self) -> u64 {
        self.released - self.spent - self.delayed
    }
}

/// An open group. Whoever changes it must pass it to [`Stream::save_group`].
#[derive(Debug)]
pub struct Group {
    pub name: Bytes,
    pub state: GroupState,
    pub keys: GroupKeys,
    /// When the changes made since it was opened need its alarm to go off.
    pub requested_alarm: Option<Millis>,
    /// Whether those changes let a blocked reader take something that it could not before.
    pub wakes_readers: bool,
    pub revisits: Option<Revisits>,
    saved: Option<GroupState>,
}

#[derive(Clone, Copy, PartialEq, Message)]
pub struct Consumer {
    #[prost(uint64, tag = "1")]
    seen_at: u64,
    #[prost(uint64, optional, tag = "2")]
    active_at: Option<u64>,
    #[prost(uint64, tag = "3")]
    pub pending: u64,
}

impl Consumer {
    /// When it last asked for entries.
    pub fn last_seen(&self) -> Millis {
        Millis(self.seen_at)
    }

    /// When entries were last delivered to it, or claimed by it.
    pub fn last_active(&self) -> Option<Millis> {
        self.active_at.map(Millis)
    }
}

impl Stream<'_> {
    pub(super) fn group(&self, txn: &Txn, name: &[u8]) -> Result<Option<Group>> {
        let keys = self.keys().group(name);
        let Some(bytes) = txn.get(&keys.record())? else { return Ok(None) };
        Ok(Some(self.group_from(name, keys, Some(GroupState::decode(bytes)?))))
    }

    fn group_from(&self, name: &[u8], keys: GroupKeys, saved: Option<GroupState>) -> Group {
        let (name, state) = (Bytes::copy_from_slice(name), saved.unwrap_or_default());
        Group {
            name,
            state,
            keys,
            requested_alarm: None,
            wakes_readers: false,
            revisits: self.revisits(),
            saved,
        }
    }

    /// All groups, in order of name.
    pub(super) fn groups(&self, txn: &Txn) -> Result<Vec<Group>> {
        let names = self.keys().group_names().items_from(txn, b"");
        names.map(|item| self.group(txn, &item?.0)?.ok_or_else(|| missing("group"))).collect()
    }

    /// Makes a group whose cursor is at the start.
    pub(super) fn create_group(&mut self, txn: &mut Txn, name: &[u8]) -> Result<Group> {
        if self.group(txn, name)?.is_some() {
            return Err(Error::new("BUSYGROUP Consumer Group name already exists"));
        }
        self.keys().group_names().put(txn, name, b"")?;
        self.meta.groups += 1;
        Ok(self.group_from(name, self.keys().group(name), None))
    }

    pub(super) fn destroy_group(&mut self, txn: &mut Txn, mut group: Group) -> Result<()> {
        self.set_alarm(txn, &mut group, None)?;
        if group.state.unfinished() > 0 {
            self.restart_retention(txn)?;
        }
        self.keys().group_names().delete(txn, &group.name)?;
        self.meta.groups -= 1;
        Ok(txn.delete_range(group.keys.all())?)
    }
}

impl Group {
    /// Writes the group's state, if it has changed, and returns whether it has. Sets no timer.
    pub fn save(&mut self, txn: &mut Txn) -> bool {
        let changed = self.saved.replace(self.state) != Some(self.state);
        if changed {
            txn.put(&self.keys.record(), self.state.encode_to_vec());
        }
        changed
    }

    /// Whether it has finished some entries since it was last saved.
    pub fn has_finished_any(&self) -> bool {
        self.saved.is_some_and(|saved| self.state.unfinished() < saved.unfinished())
    }

    pub fn finished_since_saved(&self) -> u64 {
        self.state.finished - self.saved.map_or(0, |saved| saved.finished)
    }

    pub fn consumer(&self, txn: &Txn, name: &[u8]) -> Result<Option<Consumer>> {
        Ok(txn.get(&self.keys.consumer(name))?.map(Consumer::decode).transpose()?)
    }

    /// A consumer that an index names.
    pub fn known_consumer(&self, txn: &Txn, name: &[u8]) -> Result<Consumer> {
        self.consumer(txn, name)?.ok_or_else(|| missing("consumer"))
    }

    /// All consumers, in order of name.
    pub fn consumers<'a>(
        &'a self,
        txn: &'a Txn<'a>,
    ) -> impl Iterator<Item = Result<(Bytes, Consumer)>> + 'a {
        self.keys.consumer_names().items_from(txn, b"").map(move |item| {
            let (name, _) = item?;
            self.known_consumer(txn, &name).map(|consumer| (name, consumer))
        })
    }

    /// Makes a consumer that does not exist.
    pub fn create_consumer(&mut self, txn: &mut Txn, name: &[u8], now: Millis) -> Result<()> {
        let consumer = Consumer { seen_at: now.0, ..Consumer::default() };
        txn.put(&self.keys.consumer(name), consumer.encode_to_vec());
        self.state.consumers += 1;
        self.plan_idle_scan(now);
        Ok(self.keys.consumer_names().put(txn, name, b"")?)
    }

    /// Deletes a consumer, if it exists, and returns how many pending entries went with it.
    pub fn delete_consumer(&mut self, txn: &mut Txn, name: &[u8]) -> Result<Option<u64>> {
        let Some(consumer) = self.consumer(txn, name)? else { return Ok(None) };
        self.forget_owned_by(txn, name)?;
        txn.delete(&self.keys.consumer(name));
        self.keys.consumer_names().delete(txn, name)?;
        self.state.consumers -= 1;
        Ok(Some(consumer.pending))
    }

    /// Notes that a consumer asks for entries, and makes it if it is new. For one that exists the
    /// write is lazy, so that an empty poll costs no fsync. Returns whether it was new.
    pub fn mark_seen(&mut self, txn: &mut Txn, name: &[u8], now: Millis) -> Result<bool> {
        let found = self.consumer(txn, name)?;
        match found {
            None => self.create_consumer(txn, name, now)?,
            Some(consumer) if consumer.last_seen() == now => {}
            Some(consumer) => {
                let seen = Consumer { seen_at: now.0, ..consumer };
                txn.put_lazily(&self.keys.consumer(name), seen.encode_to_vec());
            }
        }
        Ok(found.is_none())
    }

    /// Notes that entries were delivered to a consumer, or claimed by it.
    pub fn mark_active(&self, txn: &mut Txn, name: &[u8], now: Millis) -> Result<()> {
        self.update_consumer(txn, name, |consumer| consumer.active_at = Some(now.0))
    }

    pub fn update_consumer(
        &self,
        txn: &mut Txn,
        name: &[u8],
        update: impl FnOnce(&mut Consumer),
    ) -> Result<()> {
        let mut consumer = self.known_consumer(txn, name)?;
        update(&mut consumer);
        txn.put(&self.keys.consumer(name), consumer.encode_to_vec());
        Ok(())
    }
}

fn missing(what: &str) -> Error {
    store::Error::inconsistent(format_args!("a stream's {what} is missing")).into()
}
