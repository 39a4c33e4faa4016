//! Entry ids, and the ways in which a command can spell them.

use std::ops::RangeInclusive;

use prost::Message;
use resp::Reply;

use crate::error::{Error, Result};
use crate::time::Millis;

/// Redis refuses longer ids, however many of their digits are leading zeros.
const MAX_ID_BYTES: usize = 127;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Message)]
pub struct StreamId {
    /// Of fixed width, which is quicker to decode and encode.
    #[prost(fixed64, tag = "1")]
    pub ms: u64,
    #[prost(uint64, tag = "2")]
    pub seq: u64,
}

pub type IdRange = RangeInclusive<StreamId>;

impl StreamId {
    /// No entry has this id.
    pub const ZERO: Self = Self { ms: 0, seq: 0 };
    pub const MAX: Self = Self { ms: u64::MAX, seq: u64::MAX };
    pub const ALL: IdRange = Self::ZERO..=Self::MAX;

    /// Parses `ms-seq`, or `ms` for `ms-0`.
    pub fn parse(text: &[u8]) -> Result<Self> {
        Self::parse_with_default(text, 0)
    }

    pub fn parse_all(texts: &[&[u8]]) -> Result<Vec<Self>> {
        texts.iter().map(|text| Self::parse(text)).collect()
    }

    /// As [`Self::parse`], with `-` and `+` for the lowest and the highest id.
    pub fn parse_or_extreme(text: &[u8]) -> Result<Self> {
        Self::parse_bound(text, 0)
    }

    /// Parses the start of a range, which `(` makes exclusive.
    pub fn parse_start(text: &[u8]) -> Result<Self> {
        let Some(excluded) = text.strip_prefix(b"(") else { return Self::parse_bound(text, 0) };
        let start = Self::parse(excluded)?.next();
        start.ok_or_else(|| Error::new("ERR invalid start ID for the interval"))
    }

    /// Parses the end of a range, where `ms` takes in the whole millisecond.
    pub fn parse_end(text: &[u8]) -> Result<Self> {
        let Some(excluded) = text.strip_prefix(b"(") else {
            return Self::parse_bound(text, u64::MAX);
        };
        let end = Self::parse_with_default(excluded, u64::MAX)?.previous();
        end.ok_or_else(|| Error::new("ERR invalid end ID for the interval"))
    }

    fn parse_bound(text: &[u8], default_seq: u64) -> Result<Self> {
        match text {
            b"-" => Ok(Self::ZERO),
            b"+" => Ok(Self::MAX),
            _ => Self::parse_with_default(text, default_seq),
        }
    }

    fn parse_with_default(text: &[u8], default_seq: u64) -> Result<Self> {
        let (ms, seq) = split(text)?;
        Ok(Self { ms, seq: seq.map_or(Ok(default_seq), parse_part)? })
    }

    pub fn next(self) -> Option<Self> {
        u128::from(self).checked_add(1).map(Self::from)
    }

    pub fn previous(self) -> Option<Self> {
        u128::from(self).checked_sub(1).map(Self::from)
    }

    /// Every id above this one.
    pub fn onward(self) -> IdRange {
        self.next().map_or(Self::MAX..=Self::ZERO, |next| next..=Self::MAX)
    }

    /// The form used in keys, which sorts as ids do.
    pub fn to_bytes(self) -> [u8; 16] {
        u128::from(self).to_be_bytes()
    }

    /// The id with which a key ends.
    pub fn from_key(key: &[u8]) -> Result<Self> {
        let bytes =
            key.last_chunk().ok_or_else(|| store::Error::inconsistent("a key lacks its id"))?;
        Ok(u128::from_be_bytes(*bytes).into())
    }

    pub fn write(self, reply: &mut Reply) {
        let mut text = smallvec::SmallVec::<[u8; 64]>::new();
        text.extend_from_slice(itoa::Buffer::new().format(self.ms).as_bytes());
        text.push(b'-');
        text.extend_from_slice(itoa::Buffer::new().format(self.seq).as_bytes());
        reply.bulk(text);
    }
}

impl std::fmt::Display for StreamId {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}-{}", self.ms, self.seq)
    }
}

impl From<StreamId> for u128 {
    fn from(id: StreamId) -> Self {
        u128::from(id.ms) << 64 | u128::from(id.seq)
    }
}

impl From<u128> for StreamId {
    fn from(number: u128) -> Self {
        Self { ms: (number >> 64) as u64, seq: number as u64 }
    }
}

/// The id that `XADD` asks for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum NewId {
    /// `*`
    Generated,
    /// `ms-*`
    Within(u64),
    Exactly(StreamId),
}

impl NewId {
    pub fn parse(text: &[u8]) -> Result<Self> {
        if text == b"*" {
            return Ok(Self::Generated);
        }
        match split(text)? {
            (ms, Some(b"*")) => Ok(Self::Within(ms)),
            _ => StreamId::parse(text).map(Self::Exactly),
        }
    }

    /// The id itself, which is above `last` whatever the clock says.
    pub fn resolve(self, last: StreamId, now: Millis) -> Result<StreamId> {
        let lowest = last.next().ok_or_else(|| {
            Error::new(
                "ERR The stream has exhausted the last possible ID, unable to add more items",
            )
        })?;
        match self {
            Self::Generated => Ok(lowest.max(StreamId { ms: now.0, seq: 0 })),
            Self::Within(ms) if ms >= lowest.ms => Ok(lowest.max(StreamId { ms, seq: 0 })),
            Self::Exactly(id) if id >= lowest => Ok(id),
            _ => Err(Error::new(
                "ERR The ID specified in XADD is equal or smaller than the target stream top item",
            )),
        }
    }
}

/// The milliseconds, and the text after the dash if there is one.
fn split(text: &[u8]) -> Result<(u64, Option<&[u8]>)> {
    if text.len() > MAX_ID_BYTES {
        return Err(invalid());
    }
    let mut parts = text.splitn(2, |&byte| byte == b'-');
    Ok((parse_part(parts.next().unwrap_or_default())?, parts.next()))
}

/// Unlike other numbers, these may start with spaces, a plus sign and zeros.
fn parse_part(text: &[u8]) -> Result<u64> {
    let text = str::from_utf8(text.trim_ascii_start()).map_err(|_| invalid())?;
    text.parse().map_err(|_| invalid())
}

fn invalid() -> Error {
    Error::new("ERR Invalid stream ID specified as stream command argument")
}
