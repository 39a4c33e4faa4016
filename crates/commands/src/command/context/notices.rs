//! A command's *notices* are what it puts in the log beside its effects and its reply: the names of
//! the keys that it touched or popped from, and the messages and notifications that it published.
//!
//! Once the notices alone pass the size limit, further ones are counted but not kept. The command
//! is then sure to be refused, so a handler's loop need not check their memory itself.

use bytes::Bytes;
use prost::Message as _;
use store::layout;

use super::Context;
use crate::command::Events;
use crate::limits::{MAX_LOGGED_BYTES, NOTICE_OVERHEAD_BYTES};
use crate::throughput::{MAX_COUNTED_KEY_BYTES, QueueId, Throughput};
use crate::topics::{MAX_NAME_BYTES, Message};

/// Something that a command changed, which wakes whoever waits on it.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Touched {
    pub db: u8,
    /// `None` stands for every key in the database.
    pub key: Option<Bytes>,
    /// The key was deleted after its deadline, so to commands nothing has changed.
    pub expired: bool,
    /// The client that made the change, if it must recognise its own. Otherwise zero.
    pub author: u64,
}

impl Touched {
    /// The most that it takes in a log entry.
    pub fn logged_bytes(&self) -> usize {
        let author = if self.author == 0 { 0 } else { 1 + size_of::<u64>() };
        self.key.as_ref().map_or(0, Bytes::len) + NOTICE_OVERHEAD_BYTES + author
    }
}

/// Where a pop's elements came from. Receipts store it.
#[derive(prost::Message)]
pub(crate) struct Popped {
    /// The database's id and not its number, so that this follows `SWAPDB` and `FLUSHDB`.
    #[prost(uint64, tag = "1")]
    pub(crate) database_id: u64,
    #[prost(bytes = "vec", tag = "2")]
    pub(crate) key: Vec<u8>,
    #[prost(enumeration = "Source", tag = "3")]
    pub(crate) source: i32,
    #[prost(uint64, tag = "4")]
    pub(crate) deadline: u64,
    /// Where the elements begin in the reply. Nothing else follows them.
    #[prost(uint64, tag = "5")]
    pub(crate) elements_at: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, prost::Enumeration)]
pub(crate) enum Source {
    Head = 0,
    Tail = 1,
    SortedSet = 2,
}

impl Context<'_> {
    /// What the last command changed.
    pub fn touched(&self) -> &[Touched] {
        &self.touched
    }

    /// Takes what the last command published.
    pub fn take_published(&mut self) -> impl Iterator<Item = Message> {
        self.published.drain(..)
    }

    /// Takes how many messages the last command added to queues, and removed from them.
    pub fn take_throughput(&mut self) -> impl Iterator<Item = (Option<QueueId>, Throughput)> {
        self.counts.0.drain(..)
    }

    pub(crate) fn count_messages(&mut self, key: &[u8], added: u64, removed: u64) {
        if added > 0 || removed > 0 {
            let queue = (key.len() <= MAX_COUNTED_KEY_BYTES)
                .then(|| QueueId { db: self.db, key: Bytes::copy_from_slice(key) });
            self.counts.add(queue, Throughput { added, removed });
        }
    }

    /// Takes what the last command popped, if it was a plain pop that got something. `reply_start`
    /// is where that command's reply began.
    pub fn take_popped(&mut self, reply_start: usize) -> Option<Vec<u8>> {
        let mut popped = self.popped.take()?;
        popped.elements_at -= reply_start as u64;
        Some(popped.encode_to_vec())
    }

    /// For `CLIENT TRACKING`: whether the next commands note which keys they read, and whose
    /// changes theirs are.
    pub fn set_tracking(&mut self, tracks_reads: bool, author: u64) {
        (self.tracks_reads, self.author) = (tracks_reads, author);
    }

    /// Takes the keys that have been read while that was tracked.
    pub fn take_keys_read(&mut self) -> Vec<Bytes> {
        std::mem::take(&mut self.keys_read).into_iter().collect()
    }

    /// The keys may go into the run's receipt, so they count as notices.
    pub(super) fn note_reads(&mut self, keys: Vec<&[u8]>) {
        for key in keys {
            if !self.keys_read.contains(key) && self.count_notice(key.len() + NOTICE_OVERHEAD_BYTES)
            {
                self.keys_read.insert(Bytes::copy_from_slice(key));
            }
        }
    }

    /// Wakes whoever waits on a key, and fails whoever watches it. Saving or removing a key
    /// does this already.
    pub(crate) fn touch(&mut self, name: &[u8]) {
        let key = Some(Bytes::copy_from_slice(name));
        self.add_touched(Touched { db: self.db, key, expired: false, author: self.author });
    }

    /// Publishes that `event`, of the given class, has happened to a key of the selected database.
    /// Only a command that writes calls this.
    pub(crate) fn notify(&mut self, class: Events, event: &str, key: &[u8]) -> store::Result<()> {
        let on = self.notifications()?;
        if !on.contains(class) || !self.has_room_for_notices() {
            return Ok(());
        }
        let (db, event) = (self.db, event.as_bytes());
        let forms =
            [(Events::BY_KEY, "keyspace", key, event), (Events::BY_EVENT, "keyevent", event, key)];
        for (_, prefix, subject, payload) in
            forms.into_iter().filter(|(form, ..)| on.contains(*form))
        {
            if subject.len() <= MAX_NAME_BYTES {
                let channel = [format!("__{prefix}@{db}__:").as_bytes(), subject].concat().into();
                self.add_message(Message {
                    sharded: false,
                    channel,
                    payload: Bytes::copy_from_slice(payload),
                });
            }
        }
        Ok(())
    }

    /// Does work whose steps are announced as one, or not at all.
    pub(crate) fn without_notifications<T>(&mut self, work: impl FnOnce(&mut Self) -> T) -> T {
        let before = self.notifications.replace(Events::empty());
        let outcome = work(self);
        self.notifications = before;
        outcome
    }

    pub(crate) fn notifications(&mut self) -> store::Result<Events> {
        if self.notifications.is_none() {
            let stored = self.txn.get(&layout::notifications())?.unwrap_or_default();
            self.notifications = Some(Events::from_bits_retain(
                u32::decode(stored).map_err(store::Error::inconsistent)?,
            ));
        }
        Ok(self.notifications.unwrap_or(Events::empty()))
    }

    pub(crate) fn set_notifications(&mut self, events: Events) -> store::Result<()> {
        let old = self.notifications();
        if self.tolerate("config|set", &[], old)? != Some(events) {
            self.txn.put(&layout::notifications(), events.bits().encode_to_vec());
            self.notifications = Some(events);
        }
        Ok(())
    }

    pub(crate) fn add_touched(&mut self, touched: Touched) {
        // A log entry names each key once, so touching the same key again does not count against
        // the limit.
        if self.touched.last() != Some(&touched) && self.count_notice(touched.logged_bytes()) {
            self.touched.push(touched);
        }
    }

    pub(crate) fn add_message(&mut self, message: Message) {
        if self.count_notice(message.logged_bytes()) {
            self.published.push(message);
        }
    }

    pub(crate) fn set_popped(&mut self, popped: Popped) {
        if self.count_notice(popped.key.len()) {
            self.popped = Some(popped);
        }
    }

    /// What work without a reply has added to the log entry since [`Self::begin_command`].
    pub(crate) fn logged_bytes(&self) -> usize {
        self.txn.open_bytes().saturating_sub(self.output_before) + self.notice_bytes
    }

    pub(crate) fn has_room_for_notices(&self) -> bool {
        self.notice_bytes <= MAX_LOGGED_BYTES
    }

    pub(crate) fn clear_notices(&mut self) {
        self.touched.clear();
        self.published.clear();
        self.counts.0.clear();
        (self.popped, self.notice_bytes) = (None, 0);
    }

    /// Adds a notice to the total, and returns whether there is room to keep it.
    fn count_notice(&mut self, bytes: usize) -> bool {
        self.notice_bytes += bytes;
        self.has_room_for_notices()
    }
}
