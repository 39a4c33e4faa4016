//! A key's header, stored as its kind, its object id, its deadline (zero for none), and then the
//! type's own part.

use bytes::{Buf, BufMut, Bytes};

use crate::Millis;

const FIXED_BYTES: usize = 17;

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

#[derive(Clone, Debug)]
pub(crate) struct Header {
    pub(crate) kind: Kind,
    pub(super) object_id: u64,
    /// The last millisecond in which the key exists.
    pub(crate) deadline: Option<Millis>,
    pub(super) meta: Bytes,
}

impl Header {
    pub(super) fn decode(mut bytes: Bytes) -> store::Result<Self> {
        let mut fixed = || {
            let code = bytes.try_get_u8().ok()?;
            let kind = Kind::ALL.into_iter().find(|kind| *kind as u8 == code)?;
            Some((kind, bytes.try_get_u64().ok()?, bytes.try_get_u64().ok()?))
        };
        let (kind, object_id, deadline) =
            fixed().ok_or_else(|| store::Error::damaged("a key's header"))?;
        Ok(Self {
            kind,
            object_id,
            deadline: (deadline > 0).then_some(Millis(deadline)),
            meta: bytes,
        })
    }

    pub(super) fn encode(&self) -> Vec<u8> {
        let mut bytes = Self::begin(self.kind, self.object_id, self.deadline, self.meta.len());
        bytes.put_slice(&self.meta);
        bytes
    }

    /// All but the type's own part, with room for that.
    pub(super) fn begin(
        kind: Kind,
        object_id: u64,
        deadline: Option<Millis>,
        meta_bytes: usize,
    ) -> Vec<u8> {
        let mut bytes = Vec::with_capacity(FIXED_BYTES + meta_bytes);
        bytes.put_u8(kind as u8);
        bytes.put_u64(object_id);
        bytes.put_u64(deadline.unwrap_or_default().0);
        bytes
    }
}
