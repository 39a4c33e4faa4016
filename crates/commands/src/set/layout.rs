//! What a set stores. Changing any of this changes the data format.
//!
//! Members are named by their [handles](Handle), and have *positions* from zero up, with no gaps.
//! A small set is its [`Header`] alone, which lists the handles. Once it has outgrown that, and
//! until it is deleted, it keeps these under its object's prefix:
//!
//! ```text
//! p position        the handle at that position
//! m hash handle     the member's position, as a varint. The hash is the handle's, and is SSCAN's
//!                   cursor.
//! ```
//!
//! A set of either size keeps each long member once:
//!
//! ```text
//! b digest          a long member's bytes
//! ```

use bytes::Bytes;
use prost::Message;
use store::{Key, KeyRange};
use xxhash_rust::xxh3::xxh3_64_with_seed;

use crate::keyspace::{Kind, Meta};
use crate::member::Handle;

#[derive(Clone, PartialEq, Message)]
pub(super) struct Header {
    #[prost(uint64, tag = "1")]
    pub len: u64,
    #[prost(fixed64, tag = "2")]
    pub hash_seed: u64,
    /// A large set has none.
    #[prost(message, optional, tag = "3")]
    pub small: Option<Small>,
}

#[derive(Clone, PartialEq, Message)]
pub(super) struct Small {
    /// In order of position, each after its length as a varint.
    #[prost(bytes = "bytes", tag = "1")]
    pub handles: Bytes,
    /// Whether it has ever held anything but integers.
    #[prost(bool, tag = "2")]
    pub mixed: bool,
}

impl Meta for Header {
    const KIND: Kind = Kind::Set;

    fn has_elements(&self) -> bool {
        self.small.as_ref().is_none_or(Small::has_long_members)
    }
}

/// The keys of one set.
#[derive(Clone, Debug)]
pub(super) struct Layout {
    pub elements: Key,
    pub hash_seed: u64,
}

impl Layout {
    pub fn position(&self, position: u64) -> Key {
        self.section(b'p').number(position)
    }

    pub fn body(&self, digest: &[u8]) -> Key {
        self.section(b'b').tail(digest)
    }

    pub fn hash(&self, handle: &Handle) -> u64 {
        xxh3_64_with_seed(handle.as_stored(), self.hash_seed)
    }

    pub fn member(&self, handle: &Handle) -> Key {
        self.section(b'm').number(self.hash(handle)).tail(handle.as_stored())
    }

    /// The keys of the members whose hash is at least `hash`.
    pub fn members_from(&self, hash: u64) -> KeyRange {
        self.section(b'm').number(hash)..self.section(b'm').prefix_end()
    }

    /// The handle in the key of a member.
    pub fn handle_in(&self, key: &Bytes) -> store::Result<Handle> {
        let mut parts = self.section(b'm').parts_of(key)?;
        parts.number()?;
        Handle::from_stored(key.slice_ref(parts.tail()))
    }

    fn section(&self, letter: u8) -> Key {
        self.elements.clone().byte(letter)
    }
}

pub(super) fn missing() -> store::Error {
    store::Error::damaged("a set's member is missing")
}
