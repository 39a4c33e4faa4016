//! A key as a series of small parts, which is how it is both copied and compared.

use std::fmt;
use std::str::FromStr;

use crate::client::Words;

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
    EntriesRead {
        group: Vec<u8>,
        cursor: Id,
        count: u64,
    },
    Idempotence {
        seconds: u64,
        size: u64,
    },
    /// Something that the stream has and its copy will lack, in words for the user.
    LeftBehind(&'static str),
}

#[derive(Debug, Hash)]
pub struct Pending {
    pub group: Vec<u8>,
    /// `None` once `XNACK` has released it.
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

/// A stream entry's id.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Id(u128);

impl Id {
    pub fn next(self) -> Option<Self> {
        self.0.checked_add(1).map(Self)
    }
}

impl FromStr for Id {
    type Err = std::num::ParseIntError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let (ms, sequence) = text.split_once('-').unwrap_or((text, ""));
        Ok(Self(u128::from(ms.parse::<u64>()?) << 64 | u128::from(sequence.parse::<u64>()?)))
    }
}

impl fmt::Display for Id {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}-{}", self.0 >> 64, self.0 as u64)
    }
}
