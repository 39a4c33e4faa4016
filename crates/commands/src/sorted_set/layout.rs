//! What a sorted set stores. Changing any of this changes the data format.
//!
//! A small set is its [`Header`] alone, which holds the only page of its index. Once it has
//! outgrown that, it keeps these under its object's prefix:
//!
//! ```text
//! p number          a page of the index
//! s hash handle     a member's score. The hash is the handle's, and is ZSCAN's cursor.
//! ```
//!
//! A set of either size keeps each long member once, so that keys and pages stay small:
//!
//! ```text
//! b digest          a long member's bytes
//! ```
//!
//! A *handle* is a member of up to 95 bytes, or a longer one's first 64 bytes and SHA-256 digest.
//! A *score* is a big-endian double, never NaN or negative zero. In a page, numbers are varints,
//! and handles and prefixes follow their length:
//!
//! ```text
//! leaf      0, then for each member: score, handle
//! branch    1, the position of the hot child, then for each child: score, prefix, page number,
//!           and how many members are under it, except for the hot child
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
    /// The number of the index's root page. Zero stands for `inline_page`.
    #[prost(uint64, tag = "3")]
    pub root: u64,
    /// The last page number given out.
    #[prost(uint64, tag = "4")]
    pub last_page: u64,
    #[prost(bytes = "bytes", tag = "5")]
    pub inline_page: Bytes,
}

impl Meta for Header {
    const KIND: Kind = Kind::SortedSet;
}

/// The keys of one set.
#[derive(Clone, Debug)]
pub(super) struct Layout {
    pub elements: Key,
    pub hash_seed: u64,
}

impl Layout {
    pub fn page(&self, number: u64) -> Key {
        self.section(b'p').number(number)
    }

    pub fn body(&self, digest: &[u8]) -> Key {
        self.section(b'b').tail(digest)
    }

    pub fn hash(&self, handle: &Handle) -> u64 {
        xxh3_64_with_seed(handle.as_stored(), self.hash_seed)
    }

    pub fn score(&self, handle: &Handle) -> Key {
        self.section(b's').number(self.hash(handle)).tail(handle.as_stored())
    }

    /// The keys of the scores whose hash is at least `hash`.
    pub fn scores_from(&self, hash: u64) -> KeyRange {
        self.section(b's').number(hash)..self.section(b's').prefix_end()
    }

    /// The handle in the key of a score.
    pub fn handle_in(&self, key: &Bytes) -> store::Result<Handle> {
        let mut parts = self.section(b's').parts_of(key)?;
        parts.number()?;
        Handle::from_stored(key.slice_ref(parts.tail()))
    }

    fn section(&self, letter: u8) -> Key {
        self.elements.clone().byte(letter)
    }
}
