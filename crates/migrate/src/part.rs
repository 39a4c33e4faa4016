//! A key as a series of small parts, which is how it is both copied and compared.

use std::time::SystemTime;

use anyhow::Result;
pub use rdb::StreamId as Id;

use crate::client::{Refused, Words};
use crate::rules::Settings;

/// What a stream lacks whose producers have used `IDMP` lately. No command lists those ids.
pub const IDEMPOTENT_IDS: &str = "the ids of its recent idempotent messages";

pub const PENDING_PAST_LAST_ID: &str = "the pending entries past its last id";

/// Takes keys, one after another. Every reader feeds one, and every writer is one.
pub trait Sink {
    fn begin(&mut self, db: u32, key: &[u8]) -> Result<()>;

    /// A failure with [`Refused`] makes the reader give up this key, and end it with that.
    fn add(&mut self, part: Part) -> Result<()>;

    fn end(&mut self, outcome: Result<Expiry, Refused>) -> Result<()>;
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Expiry {
    Gone,
    Never,
    /// In milliseconds since 1970.
    At(u64),
}

/// This machine's time, in milliseconds since 1970.
pub fn now() -> u64 {
    SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_millis() as u64
}

/// A stream's parts come in the order of the variants, except that `Entry` and `Gone` are
/// interleaved in the order of their ids.
#[derive(Debug, Hash)]
pub enum Part {
    /// A stretch of a string. An empty string has one.
    Text {
        offset: u64,
        bytes: Vec<u8>,
    },
    Element {
        index: u64,
        bytes: Vec<u8>,
    },
    Member(Vec<u8>),
    /// The score is a double's bits, since servers spell one in different ways.
    Scored {
        member: Vec<u8>,
        score: u64,
    },
    Field {
        name: Vec<u8>,
        value: Vec<u8>,
        deadline: Option<u64>,
    },

    Stream,
    Group {
        name: Vec<u8>,
        cursor: Id,
    },
    Consumer {
        group: Vec<u8>,
        name: Vec<u8>,
    },
    Entry {
        id: Id,
        fields: Words,
        pending: Vec<Pending>,
    },
    /// A deleted entry that is still pending. `leads` is true if no existing entry comes before it.
    Gone {
        id: Id,
        leads: bool,
        pending: Vec<Pending>,
    },
    LastId(Id),
    /// Redis 6.2 has no `EntriesAdded`, `MaxDeleted` or `EntriesRead`, and no version before 8.6
    /// has `Idempotence`.
    EntriesAdded {
        last_id: Id,
        count: u64,
    },
    MaxDeleted {
        last_id: Id,
        id: Id,
    },
    /// The count is at most that of `EntriesAdded`. Older servers allow more, and raftmq does not.
    EntriesRead {
        group: Vec<u8>,
        cursor: Id,
        count: u64,
    },
    Idempotence {
        seconds: u64,
        size: u64,
    },
    /// A message that `IDMP` remembers. Only a dump shows these, so they are not compared.
    Idempotent {
        producer: Vec<u8>,
        message: Vec<u8>,
        id: Id,
    },
    /// Only raftmq has these three. The settings are all that apply, with those of rules.
    Policy {
        group: Vec<u8>,
        settings: Settings,
    },
    Paused(Vec<u8>),
    Retention(Settings),
    /// Something that the key has and its copy will lack, in words for the user.
    LeftBehind(&'static str),
}

impl Part {
    pub fn scored(member: Vec<u8>, score: f64) -> Self {
        // Adding zero turns a negative zero into the only zero that raftmq keeps.
        Self::Scored { member, score: (score + 0.0).to_bits() }
    }

    /// The type of a key that begins with this part, as `TYPE` names it.
    pub fn kind(&self) -> Option<&'static str> {
        match self {
            Self::Text { .. } => Some("string"),
            Self::Element { .. } => Some("list"),
            Self::Member(_) => Some("set"),
            Self::Scored { .. } => Some("zset"),
            Self::Field { .. } => Some("hash"),
            Self::Stream => Some("stream"),
            _ => None,
        }
    }
}

#[derive(Debug, Hash)]
pub struct Pending {
    pub group: Vec<u8>,
    /// `None` if it has been released, or if `ORDERBY` holds it.
    pub owner: Option<Vec<u8>>,
    pub deliveries: u64,
    pub delivered_at: Roughly,
}

/// A time in milliseconds that is worked out from an idle time, and so is not compared.
#[derive(Debug)]
pub struct Roughly(pub u64);

impl std::hash::Hash for Roughly {
    fn hash<H: std::hash::Hasher>(&self, _: &mut H) {}
}
