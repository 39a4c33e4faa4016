//! The members of sets and sorted sets, and the handles that stand for them in keys and pages.

use bytes::Bytes;
use sha2::{Digest, Sha256};
use store::{Key, KeyRange};
use xxhash_rust::xxh3::xxh3_64_with_seed;

/// How much of a long member its handle keeps. That settles nearly every comparison.
pub(crate) const PREFIX_BYTES: usize = 64;
/// Every handle this long is a long member's, and every shorter one is the member itself.
pub(crate) const LONG_HANDLE_BYTES: usize = PREFIX_BYTES + 32;

/// More than any set has whose order a client can rely on.
const MANY_MEMBERS: usize = 4096;

/// Names a member in a bounded number of bytes. The digest is cryptographic, so equal handles
/// mean equal members, and finding or removing a long member does not read it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Handle(Bytes);

impl Handle {
    pub fn of(member: &[u8]) -> Self {
        if member.len() < LONG_HANDLE_BYTES {
            return Self(Bytes::copy_from_slice(member));
        }
        Self([&member[..PREFIX_BYTES], &Sha256::digest(member)[..]].concat().into())
    }

    pub fn from_stored(bytes: Bytes) -> store::Result<Self> {
        if bytes.len() > LONG_HANDLE_BYTES {
            return Err(store::Error::inconsistent("a member is too long"));
        }
        Ok(Self(bytes))
    }

    pub fn as_stored(&self) -> &Bytes {
        &self.0
    }

    /// Only a long member has one.
    pub fn digest(&self) -> Option<&[u8]> {
        (self.0.len() == LONG_HANDLE_BYTES).then(|| &self.0[PREFIX_BYTES..])
    }

    pub fn prefix(&self) -> &[u8] {
        &self.0[..self.0.len().min(PREFIX_BYTES)]
    }
}

/// A member with its handle, which is worked out once.
#[derive(Debug)]
pub(crate) struct SetMember<'a> {
    pub bytes: &'a [u8],
    pub handle: Handle,
}

impl<'a> SetMember<'a> {
    pub fn new(bytes: &'a [u8]) -> Self {
        Self { bytes, handle: Handle::of(bytes) }
    }
}

/// The keys of one set or sorted set. Each type's `layout` says what they hold.
#[derive(Clone, Debug)]
pub(crate) struct Layout {
    pub elements: Key,
    pub hash_seed: u64,
}

impl Layout {
    pub fn body(&self, digest: &[u8]) -> Key {
        self.section(b'b').tail(digest)
    }

    pub fn hash(&self, handle: &Handle) -> u64 {
        xxh3_64_with_seed(handle.as_stored(), self.hash_seed)
    }

    /// Puts many items into about the order of their members' records. Writing records in that order
    /// is several times faster, since neighbours are in the processor's cache.
    pub fn sort_if_many<T>(&self, items: &mut [T], member: impl Fn(&T) -> &[u8]) {
        if items.len() >= MANY_MEMBERS {
            items.sort_by_cached_key(|it| xxh3_64_with_seed(member(it), self.hash_seed));
        }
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

    pub fn section(&self, letter: u8) -> Key {
        self.elements.clone().byte(letter)
    }
}
