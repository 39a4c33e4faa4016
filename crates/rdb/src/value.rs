//! What a dump holds, whatever its encoding. Times are in milliseconds since 1970.

use std::fmt;

/// One thing in a dump file.
#[derive(Clone, Debug, PartialEq)]
pub enum Item {
    /// A fact about the dump, such as `redis-ver` or `repl-stream-db`.
    Aux { name: Vec<u8>, value: Vec<u8> },
    /// The source of a library of functions.
    Library(Vec<u8>),
    /// A key, whose parts follow.
    Key(Key),
    /// What the named module keeps outside its keys. It has been skipped.
    ModuleData(String),
}

#[derive(Clone, Debug, PartialEq)]
pub struct Key {
    pub database: u64,
    pub name: Vec<u8>,
    pub kind: Kind,
    pub expires_at: Option<u64>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Kind {
    String,
    List,
    Set,
    SortedSet,
    Hash,
    Stream,
    /// An array of Redis 8.8. It is skipped, and has no parts.
    Array,
    /// A module's type, such as `ReJSON-RL`. It is skipped, and has no parts.
    Module(String),
}

/// A piece of a value.
///
/// A stream's parts come in this order: its entries; its counters; each group, followed by its
/// consumers and pending entries; and perhaps its idempotence, followed by the messages.
#[derive(Clone, Debug, PartialEq)]
pub enum Part {
    /// The next bytes of a string. A reader yields about 1 MiB at most, and at least one such part.
    Bytes(Vec<u8>),
    /// The next element of a list, from the left, or a member of a set.
    Element(Vec<u8>),
    /// A member of a sorted set, in no particular order. The score is never NaN.
    Scored {
        member: Vec<u8>,
        score: f64,
    },
    Field(Field),
    Entry(Entry),
    Counters(Counters),
    Group(Group),
    /// A consumer of the last group. It comes before the pending entries that it owns.
    Consumer(Consumer),
    /// A pending entry of the last group.
    Pending(Pending),
    /// A reader yields this only if it is not the default, or if messages follow.
    Idempotence(Idempotence),
    /// Those of one producer come together, the oldest first.
    IdempotentMessage(IdempotentMessage),
}

#[derive(Clone, Debug, PartialEq)]
pub struct Field {
    pub name: Vec<u8>,
    pub value: Vec<u8>,
    pub expires_at: Option<u64>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct StreamId {
    pub ms: u64,
    pub seq: u64,
}

impl StreamId {
    pub fn next(self) -> Option<Self> {
        Some(Self::from_bytes(u128::from_be_bytes(self.to_bytes()).checked_add(1)?.to_be_bytes()))
    }

    pub(crate) fn from_bytes(bytes: [u8; 16]) -> Self {
        let number = u128::from_be_bytes(bytes);
        Self { ms: (number >> 64) as u64, seq: number as u64 }
    }

    pub(crate) fn to_bytes(self) -> [u8; 16] {
        (u128::from(self.ms) << 64 | u128::from(self.seq)).to_be_bytes()
    }
}

impl std::str::FromStr for StreamId {
    type Err = std::num::ParseIntError;

    fn from_str(text: &str) -> std::result::Result<Self, Self::Err> {
        let (ms, seq) = text.split_once('-').unwrap_or((text, ""));
        Ok(Self { ms: ms.parse()?, seq: seq.parse()? })
    }
}

impl fmt::Display for StreamId {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "{}-{}", self.ms, self.seq)
    }
}

/// An entry of a stream. Ids ascend.
#[derive(Clone, Debug, PartialEq)]
pub struct Entry {
    pub id: StreamId,
    /// Fields and their values in turn: at least one pair.
    pub words: Vec<Vec<u8>>,
}

/// Every stream has these, even an empty one.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Counters {
    /// How many entries came before this part.
    pub length: u64,
    pub last_id: StreamId,
    /// Redis 6.2 does not count them, so from there it is the length.
    pub entries_added: u64,
    pub max_deleted_id: StreamId,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Group {
    pub name: Vec<u8>,
    pub last_delivered: StreamId,
    pub entries_read: Option<u64>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Consumer {
    pub name: Vec<u8>,
    pub seen_at: u64,
    /// Before Redis 7.2 there was no such time, so from there it is `seen_at`.
    pub active_at: Option<u64>,
}

/// The entry itself may have been deleted.
#[derive(Clone, Debug, PartialEq)]
pub struct Pending {
    pub id: StreamId,
    /// `None` if `XNACK` has released it. Those come last, in the order of their release.
    pub owner: Option<Vec<u8>>,
    pub delivered_at: u64,
    pub deliveries: u64,
}

/// The settings of `XCFGSET`, and the counters of idempotent messages.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Idempotence {
    pub seconds: u64,
    pub max_messages: u64,
    /// The counters follow the messages in a dump, so a reader yields this part a second time,
    /// after the messages, unless both are zero. The last one counts, for a writer too.
    pub added: u64,
    pub duplicates: u64,
}

impl Default for Idempotence {
    fn default() -> Self {
        Self { seconds: 100, max_messages: 100, added: 0, duplicates: 0 }
    }
}

/// A message that was added with `IDMP` or `IDMPAUTO`, and is still remembered.
#[derive(Clone, Debug, PartialEq)]
pub struct IdempotentMessage {
    pub producer: Vec<u8>,
    pub message: Vec<u8>,
    pub id: StreamId,
}
