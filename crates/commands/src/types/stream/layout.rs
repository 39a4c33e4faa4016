//! Which key holds what, below a stream's own prefix. Changing any of this changes the data format.
//!
//! ```text
//! b id                    the body of a large entry
//! c first-id              a chunk of entries
//! s                       tree: last id → span, for all spans but the header's
//! n                       tree: the groups' names
//! g group r               a group's cursor and counters
//! g group n               tree: its consumers' names
//! g group c consumer      a consumer's times and pending count
//! g group p               tree: last id → pending record
//! g group o               tree: consumer, last id          (the same records, by owner)
//! g group t               tree: time, sequence, last id    (and by delivery time)
//! g group w               tree: deadline, last id          (those that are backing off)
//! g group l               the name of its dead-letter stream
//! g group b id            the body of a dead letter that was replayed to it
//! g group f               the field that it orders by
//! g group s               its own settings, while a rule gives it others
//! g group h               tree: id → lane, deliveries       (the entries that it holds)
//! g group k l lane        tree: pending or held, id         (the entries of one value of the field)
//! g group k n             tree: id → lane, deliveries       (the held entries whose turn it is)
//! g group u               the consumer at which the search for idle ones goes on
//! a                       tree: time, group                (the groups' alarms)
//! q t                     tree: the handles of scheduled messages
//! q b handle              the body of one
//! v                       tree: first id, last id          (for retention to look at again)
//! i k producer message    the entry that an idempotent message became
//! i c producer            how many of a producer's messages are remembered
//! i p                     tree: producer, entry id → message
//! i a                     tree: entry id → producer
//! ```
//!
//! An id is two big-endian numbers. Only chunks are ever scanned, and only within a span, where
//! there are no tombstones. Everything else that has an order is in a [`Tree`].

use store::{Key, KeyRange, Tree};

use super::id::StreamId;

/// The keys of one stream.
#[derive(Clone, Debug)]
pub struct StreamKeys(pub Key);

impl StreamKeys {
    pub fn body(&self, id: StreamId) -> Key {
        self.0.clone().byte(b'b').tail(&id.to_bytes())
    }

    pub fn chunk(&self, first_id: StreamId) -> Key {
        self.0.clone().byte(b'c').tail(&first_id.to_bytes())
    }

    pub fn spans(&self) -> Tree {
        Tree::at(self.0.clone().byte(b's'))
    }

    pub fn group_names(&self) -> Tree {
        Tree::at(self.0.clone().byte(b'n'))
    }

    pub fn group(&self, name: &[u8]) -> GroupKeys {
        GroupKeys(self.0.clone().byte(b'g').name(name))
    }

    pub fn alarms(&self) -> Tree {
        Tree::at(self.0.clone().byte(b'a'))
    }

    pub fn schedule(&self) -> Tree {
        Tree::at(self.0.clone().byte(b'q').byte(b't'))
    }

    pub fn scheduled_body(&self, handle: StreamId) -> Key {
        self.0.clone().byte(b'q').byte(b'b').tail(&handle.to_bytes())
    }

    /// The prefix of a tree.
    pub fn revisits(&self) -> Key {
        self.0.clone().byte(b'v')
    }

    pub fn idempotence(&self) -> IdempotenceKeys {
        IdempotenceKeys(self.0.clone().byte(b'i'))
    }
}

/// The keys of one consumer group.
#[derive(Clone, Debug)]
pub struct GroupKeys(Key);

impl GroupKeys {
    pub fn all(&self) -> KeyRange {
        self.0.clone().prefix_range()
    }

    pub fn record(&self) -> Key {
        self.0.clone().byte(b'r')
    }

    pub fn consumer_names(&self) -> Tree {
        Tree::at(self.0.clone().byte(b'n'))
    }

    pub fn consumer(&self, name: &[u8]) -> Key {
        self.0.clone().byte(b'c').tail(name)
    }

    pub fn pending(&self) -> Tree {
        Tree::at(self.0.clone().byte(b'p'))
    }

    pub fn pending_by_owner(&self) -> Tree {
        Tree::at(self.0.clone().byte(b'o'))
    }

    pub fn pending_by_time(&self) -> Tree {
        Tree::at(self.0.clone().byte(b't'))
    }

    /// The prefix of a tree.
    pub fn backing_off(&self) -> Key {
        self.0.clone().byte(b'w')
    }

    pub fn dead_letter_key(&self) -> Key {
        self.0.clone().byte(b'l')
    }

    pub fn replayed_body(&self, id: StreamId) -> Key {
        self.0.clone().byte(b'b').tail(&id.to_bytes())
    }

    pub fn order_field(&self) -> Key {
        self.0.clone().byte(b'f')
    }

    pub fn own_settings(&self) -> Key {
        self.0.clone().byte(b's')
    }

    pub fn held(&self) -> Tree {
        Tree::at(self.0.clone().byte(b'h'))
    }

    /// All that depends on the field that it orders by.
    pub fn all_lanes(&self) -> KeyRange {
        self.0.clone().byte(b'k').prefix_range()
    }

    pub fn lane(&self, lane: u64) -> Tree {
        Tree::at(self.0.clone().byte(b'k').byte(b'l').number(lane))
    }

    pub fn ready(&self) -> Tree {
        Tree::at(self.0.clone().byte(b'k').byte(b'n'))
    }

    /// All that it knows of pending and held entries.
    pub fn all_unfinished(&self) -> [KeyRange; 7] {
        b"potwbhk".map(|kind| self.0.clone().byte(kind).prefix_range())
    }

    pub fn next_consumer(&self) -> Key {
        self.0.clone().byte(b'u')
    }
}

/// The keys of what a stream remembers of idempotent messages.
#[derive(Clone, Debug)]
pub struct IdempotenceKeys(Key);

impl IdempotenceKeys {
    pub fn all(&self) -> KeyRange {
        self.0.clone().prefix_range()
    }

    pub fn message(&self, producer: &[u8], message: &[u8]) -> Key {
        self.0.clone().byte(b'k').name(producer).tail(message)
    }

    pub fn count(&self, producer: &[u8]) -> Key {
        self.0.clone().byte(b'c').tail(producer)
    }

    pub fn by_producer(&self) -> Tree {
        Tree::at(self.0.clone().byte(b'p'))
    }

    pub fn by_age(&self) -> Tree {
        Tree::at(self.0.clone().byte(b'a'))
    }
}

/// A key in a tree that is ordered by a name and then by id.
pub fn name_and_id(name: &[u8], id: StreamId) -> Key {
    Key::default().name(name).tail(&id.to_bytes())
}
