//! What a batch does to RocksDB.

use bytes::Bytes;

/// The bytes that an effect takes in a log entry, in addition to its key and value.
const EFFECT_OVERHEAD: usize = 16;

/// One blind write. `B` is `&[u8]` for a borrowed one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Effect<B = Bytes> {
    Put { key: B, value: B },
    Delete { key: B },
    DeleteRange { start: B, end: B },
}

impl<B: AsRef<[u8]>> Effect<B> {
    pub fn map<'a, T>(&'a self, convert: impl Fn(&'a [u8]) -> T) -> Effect<T> {
        let convert = |bytes: &'a B| convert(bytes.as_ref());
        match self {
            Self::Put { key, value } => Effect::Put { key: convert(key), value: convert(value) },
            Self::Delete { key } => Effect::Delete { key: convert(key) },
            Self::DeleteRange { start, end } => {
                Effect::DeleteRange { start: convert(start), end: convert(end) }
            }
        }
    }

    pub fn borrowed(&self) -> Effect<&[u8]> {
        self.map(|bytes| bytes)
    }
}

impl Effect<&[u8]> {
    pub(crate) fn value_len(&self) -> usize {
        if let Self::Put { value, .. } = self { value.len() } else { 0 }
    }

    /// An upper bound on the effect's size in a log entry, or in a write to RocksDB.
    pub fn size(&self) -> usize {
        match self {
            Self::Put { key, value } => effect_size(key, value),
            Self::Delete { key } => effect_size(key, &[]),
            Self::DeleteRange { start, end } => effect_size(start, end),
        }
    }
}

impl Effect {
    pub fn put(key: &[u8], value: impl Into<Bytes>) -> Self {
        Self::Put { key: Bytes::copy_from_slice(key), value: value.into() }
    }

    pub fn delete(key: &[u8]) -> Self {
        Self::Delete { key: Bytes::copy_from_slice(key) }
    }
}

pub(crate) fn effect_size(key: &[u8], operand: &[u8]) -> usize {
    key.len() + operand.len() + EFFECT_OVERHEAD
}

/// The size of the effect that gives a key a value, or deletes it.
pub(crate) fn record_size(key: &[u8], value: &Option<Bytes>) -> usize {
    effect_size(key, value.as_deref().unwrap_or_default())
}
