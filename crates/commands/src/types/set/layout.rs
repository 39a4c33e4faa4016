//! What a set stores. Changing any of this changes the data format.
//!
//! Members are named by their [handles](crate::types::member::Handle), and have *positions* from
//! zero up, with no gaps. A small set is its [`Header`] alone, which lists the handles. Once it has
//! outgrown that, and until it is deleted, it keeps these under its object's prefix:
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
use store::Key;

use crate::keyspace::{Kind, Meta};
pub(super) use crate::types::member::Layout;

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

impl Layout {
    pub(super) fn position(&self, position: u64) -> Key {
        self.section(b'p').number(position)
    }
}

pub(super) fn missing() -> store::Error {
    store::Error::inconsistent("a set's member is missing")
}
