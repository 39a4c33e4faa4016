//! A Bloom filter. Most lookups in a layer are for a key that it lacks, and this ends them early.

use xxhash_rust::xxh3::xxh3_64;

/// Enough for a full buffer. With many more keys, the filter lets nearly every lookup through.
const WORDS: usize = 4096;

#[derive(Clone, Debug)]
pub(super) struct Filter(Box<[u64]>);

impl Filter {
    pub(super) fn of<'a>(keys: impl Iterator<Item = &'a [u8]>) -> Self {
        let mut filter = Self(vec![0; WORDS].into());
        keys.for_each(|key| filter.add(key));
        filter
    }

    pub(super) fn add(&mut self, key: &[u8]) {
        let (word, bits) = place(key);
        self.0[word] |= bits;
    }

    pub(super) fn may_have(&self, key: &[u8]) -> bool {
        let (word, bits) = place(key);
        self.0[word] & bits == bits
    }
}

/// A key's three bits are in one word, so that a lookup waits for memory once.
fn place(key: &[u8]) -> (usize, u64) {
    let hash = xxh3_64(key);
    let bit = |shift: u32| 1 << ((hash >> shift) % 64);
    ((hash >> 32) as usize % WORDS, bit(0) | bit(6) | bit(12))
}
