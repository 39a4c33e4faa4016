//! What a sorted set stores. Changing any of this changes the data format.
//!
//! A small set is its [`Header`] alone, which holds the only page of its index. Once it has
//! outgrown that, it keeps these under its object's prefix:
//!
//! ```text
//! p number          a page of the index
//! m hash handle     a member's score. The hash is the handle's, and is ZSCAN's cursor.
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
use store::Key;

use crate::keyspace::{Kind, Meta};
use crate::types::member::LONG_HANDLE_BYTES;
pub(super) use crate::types::member::Layout;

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

    fn has_elements(&self) -> bool {
        // No page number has been given out, and the page is too short to hold a long member.
        self.last_page > 0 || self.inline_page.len() > LONG_HANDLE_BYTES
    }

    fn queue_length(&self) -> u64 {
        self.len
    }
}

impl Layout {
    pub(super) fn page(&self, number: u64) -> Key {
        self.section(b'p').number(number)
    }
}
