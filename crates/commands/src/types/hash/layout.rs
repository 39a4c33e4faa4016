//! What a hash stores. Changing any of this changes the data format.
//!
//! A small hash is its [`Header`] alone, which holds the fields in the order in which they came.
//! Once it has outgrown that, it keeps these under its object's prefix:
//!
//! ```text
//! f slot        a field
//! x …           the fields that expire, in a tree of deadline and slot
//! ```
//!
//! A *field* is its deadline as a varint, zero for none, and then its name and its value, each
//! after its length. A *slot* is the first 16 bytes of the SHA-256 of the seed and the name. So
//! keys are short whatever the names, and the first 8 bytes can be `HSCAN`'s cursor.

use bytes::Bytes;
use prost::Message;
use store::varint;

use crate::keyspace::{Kind, Meta};
use crate::time::Millis;

/// Every change to a small hash rewrites all of it, and that travels through the log.
const MAX_SMALL_BYTES: usize = 4 << 10;
const MAX_SMALL_FIELDS: usize = 128;

#[derive(Clone, PartialEq, Message)]
pub(super) struct Header {
    /// The fields of a small hash, end to end.
    #[prost(bytes = "bytes", tag = "1")]
    pub inline: Bytes,
    #[prost(message, optional, tag = "2")]
    pub large: Option<Large>,
}

/// The counts include fields that have expired, until those are deleted.
#[derive(Clone, Copy, PartialEq, Message)]
pub(super) struct Large {
    #[prost(uint64, tag = "1")]
    pub len: u64,
    /// How many fields have a deadline.
    #[prost(uint64, tag = "2")]
    pub expiring: u64,
    #[prost(fixed64, tag = "3")]
    pub seed: u64,
}

impl Meta for Header {
    const KIND: Kind = Kind::Hash;

    fn has_elements(&self) -> bool {
        self.large.is_some()
    }
}

#[derive(Clone, Debug)]
pub(super) struct Field {
    pub name: Bytes,
    pub value: Bytes,
    /// The last millisecond in which it exists.
    pub deadline: Option<Millis>,
}

impl Field {
    pub fn new(name: &[u8], value: &[u8], deadline: Option<Millis>) -> Self {
        Self { name: Bytes::copy_from_slice(name), value: Bytes::copy_from_slice(value), deadline }
    }

    /// Takes the first field off `stored`.
    pub fn take(stored: &mut Bytes) -> store::Result<Self> {
        let mut rest = &**stored;
        let deadline = Millis::from_stored(varint::take(&mut rest)?);
        let name = stored.slice_ref(varint::take_bytes(&mut rest)?);
        let value = stored.slice_ref(varint::take_bytes(&mut rest)?);
        *stored = stored.slice_ref(rest);
        Ok(Self { name, value, deadline })
    }

    pub fn size(&self) -> usize {
        self.name.len() + self.value.len()
    }
}

pub(super) fn encode(fields: &[Field]) -> Bytes {
    const USUAL_OVERHEAD: usize = 16;
    let mut stored = Vec::with_capacity(fields.iter().map(|it| it.size() + USUAL_OVERHEAD).sum());
    for field in fields {
        varint::put(&mut stored, Millis::to_stored(field.deadline));
        varint::put_bytes(&mut stored, &field.name);
        varint::put_bytes(&mut stored, &field.value);
    }
    stored.into()
}

pub(super) fn decode(mut stored: Bytes) -> store::Result<Vec<Field>> {
    std::iter::from_fn(|| (!stored.is_empty()).then(|| Field::take(&mut stored))).collect()
}

pub(super) fn fit_in_header(fields: &[Field]) -> bool {
    fields.len() <= MAX_SMALL_FIELDS
        && fields.iter().map(Field::size).sum::<usize>() <= MAX_SMALL_BYTES
}
