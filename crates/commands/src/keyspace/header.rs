//! A key's header. Numbers are big-endian, and a deadline of zero is none.
//!
//! ```text
//! 1 byte      the kind, plus 0x80 if the key has no elements, 0x40 if it has fields that expire,
//!             and 0x20 if it has a timer
//! 8 bytes     the object id
//! 8 bytes     the key's deadline
//! 16 bytes    only with 0x40: the first and the last deadline of its fields
//! 8 bytes     only with 0x20: when the timer goes off
//! the rest    the type's own part
//! ```

use bytes::{Buf, BufMut, Bytes};
use prost::Message;

use super::FieldDeadlines;
use crate::time::Millis;

const MAX_FIXED_BYTES: usize = 41;
const NO_ELEMENTS: u8 = 0x80;
const FIELDS_EXPIRE: u8 = 0x40;
const HAS_TIMER: u8 = 0x20;

/// A key's type. The numbers are stored.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Kind {
    Stream = 1,
    List = 2,
    SortedSet = 3,
    String = 4,
    Hash = 5,
    Set = 6,
}

impl Kind {
    const ALL: [Kind; 6] =
        [Kind::Stream, Kind::List, Kind::SortedSet, Kind::String, Kind::Hash, Kind::Set];

    /// As `TYPE` gives it.
    pub(crate) fn name(self) -> &'static str {
        match self {
            Kind::Stream => "stream",
            Kind::List => "list",
            Kind::SortedSet => "zset",
            Kind::String => "string",
            Kind::Hash => "hash",
            Kind::Set => "set",
        }
    }
}

/// How a type's own part is stored.
pub(crate) trait Encoding: Sized {
    fn from_stored(bytes: Bytes) -> store::Result<Self>;
    fn store(&self, output: &mut Vec<u8>);
    /// About how many bytes [`Self::store`] writes.
    fn size_hint(&self) -> usize;
}

impl<M: Message + Default> Encoding for M {
    fn from_stored(bytes: Bytes) -> store::Result<Self> {
        Self::decode(bytes).map_err(store::Error::inconsistent)
    }

    fn store(&self, output: &mut Vec<u8>) {
        self.encode_raw(output);
    }

    fn size_hint(&self) -> usize {
        self.encoded_len()
    }
}

#[derive(Clone, Debug)]
pub(crate) struct Header {
    pub(crate) kind: Kind,
    pub(super) object_id: u64,
    /// The last millisecond in which the key exists.
    pub(crate) deadline: Option<Millis>,
    pub(super) field_deadlines: Option<FieldDeadlines>,
    /// When a stream next has background work to do. It may be early, but never late.
    pub(super) timer: Option<Millis>,
    /// Whether anything may be stored under the object id.
    pub(super) has_elements: bool,
    pub(super) meta: Bytes,
}

impl Header {
    pub(super) fn decode(bytes: Bytes) -> store::Result<Self> {
        Self::try_decode(bytes)
            .ok_or_else(|| store::Error::inconsistent("a key's header is malformed"))
    }

    fn try_decode(mut bytes: Bytes) -> Option<Self> {
        let first_byte = bytes.try_get_u8().ok()?;
        let code = first_byte & !(NO_ELEMENTS | FIELDS_EXPIRE | HAS_TIMER);
        let kind = Kind::ALL.into_iter().find(|kind| *kind as u8 == code)?;
        let object_id = bytes.try_get_u64().ok()?;
        let mut take_deadline = || bytes.try_get_u64().ok().map(Millis::from_stored);
        let deadline = take_deadline()?;
        let field_deadlines = match first_byte & FIELDS_EXPIRE {
            0 => None,
            _ => Some(FieldDeadlines { first: take_deadline()??, last: take_deadline()? }),
        };
        let timer = if first_byte & HAS_TIMER == 0 { None } else { take_deadline()? };
        let has_elements = first_byte & NO_ELEMENTS == 0;
        Some(Self { kind, object_id, deadline, field_deadlines, timer, has_elements, meta: bytes })
    }

    pub(crate) fn encode(&self) -> Vec<u8> {
        let mut bytes = self.begin(self.meta.len());
        bytes.put_slice(&self.meta);
        bytes
    }

    /// All but the type's own part, with room for that.
    pub(super) fn begin(&self, meta_bytes: usize) -> Vec<u8> {
        let mut bytes = Vec::with_capacity(MAX_FIXED_BYTES + meta_bytes);
        let no_elements = if self.has_elements { 0 } else { NO_ELEMENTS };
        let fields_expire = if self.field_deadlines.is_some() { FIELDS_EXPIRE } else { 0 };
        let has_timer = if self.timer.is_some() { HAS_TIMER } else { 0 };
        bytes.put_u8(self.kind as u8 | no_elements | fields_expire | has_timer);
        bytes.put_u64(self.object_id);
        bytes.put_u64(Millis::to_stored(self.deadline));
        if let Some(FieldDeadlines { first, last }) = self.field_deadlines {
            bytes.put_u64(first.0);
            bytes.put_u64(Millis::to_stored(last));
        }
        if let Some(timer) = self.timer {
            bytes.put_u64(timer.0);
        }
        bytes
    }
}
