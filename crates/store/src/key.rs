//! Keys built from parts, such that byte order is the order of the parts.

use std::ops::{Deref, Range};

use smallvec::SmallVec;

use crate::{Error, Result};

/// Ends a name. A zero inside a name is followed by `ESCAPED_ZERO`, which sorts after it.
const NAME_END: [u8; 2] = [0, 1];
const ESCAPED_ZERO: u8 = 0xff;

/// A key, or a prefix of keys. Every key starts with one of the prefixes in [`crate::layout`].
#[derive(Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Key(SmallVec<[u8; 64]>);

pub type KeyRange = Range<Key>;

impl Key {
    #[inline]
    pub fn byte(mut self, byte: u8) -> Self {
        self.0.push(byte);
        self
    }

    #[inline]
    pub fn number(self, number: u64) -> Self {
        self.tail(&number.to_be_bytes())
    }

    /// Appends arbitrary bytes, escaped and terminated so that other parts may follow. No encoded
    /// name is a prefix of another.
    pub fn name(mut self, name: &[u8]) -> Self {
        for &byte in name {
            self.0.push(byte);
            if byte == 0 {
                self.0.push(ESCAPED_ZERO);
            }
        }
        self.tail(&NAME_END)
    }

    /// Arbitrary bytes as the last part.
    #[inline]
    pub fn tail(mut self, bytes: &[u8]) -> Self {
        self.0.extend_from_slice(bytes);
        self
    }

    /// The next key in order, to make an inclusive bound exclusive or the reverse.
    pub fn successor(self) -> Self {
        self.byte(0)
    }

    /// The first key after all those that start with this one.
    pub fn prefix_end(mut self) -> Self {
        // The layout's first bytes are below 0xff, so the carry always stops.
        while let Some(last) = self.0.pop() {
            if let Some(next) = last.checked_add(1) {
                return self.byte(next);
            }
        }
        self
    }

    /// Every key that starts with this one.
    pub fn prefix_range(self) -> KeyRange {
        self.clone()..self.prefix_end()
    }

    /// Reads the parts of `key` that follow this prefix.
    pub fn parts_of<'a>(&self, key: &'a [u8]) -> Result<KeyReader<'a>> {
        key.strip_prefix(&**self).map(KeyReader).ok_or_else(malformed)
    }
}

impl Deref for Key {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &self.0
    }
}

/// Written by hand because `SmallVec`'s own `clone` copies one byte at a time.
impl Clone for Key {
    #[inline]
    fn clone(&self) -> Self {
        Self::from(&**self)
    }
}

impl From<&[u8]> for Key {
    #[inline]
    fn from(bytes: &[u8]) -> Self {
        Self(SmallVec::from_slice(bytes))
    }
}

impl std::fmt::Debug for Key {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "Key({})", self.escape_ascii())
    }
}

/// Takes a key apart, in the order in which it was built.
#[derive(Debug)]
pub struct KeyReader<'a>(&'a [u8]);

impl<'a> KeyReader<'a> {
    pub fn byte(&mut self) -> Result<u8> {
        self.0.split_off_first().copied().ok_or_else(malformed)
    }

    pub fn number(&mut self) -> Result<u64> {
        let (number, rest) = self.0.split_first_chunk().ok_or_else(malformed)?;
        self.0 = rest;
        Ok(u64::from_be_bytes(*number))
    }

    pub fn name(&mut self) -> Result<Vec<u8>> {
        let mut name = Vec::new();
        loop {
            let byte = self.byte()?;
            if byte == 0 && self.byte()? != ESCAPED_ZERO {
                return Ok(name);
            }
            name.push(byte);
        }
    }

    pub fn tail(self) -> &'a [u8] {
        self.0
    }
}

fn malformed() -> Error {
    Error::inconsistent("a key is malformed")
}
