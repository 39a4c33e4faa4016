//! Remembers which names have been seen, in about 16 bytes each.

use std::collections::HashSet;
use std::hash::{BuildHasher, RandomState};

use xxhash_rust::xxh3::xxh3_128_with_seed;

pub struct Names {
    hashes: HashSet<u128>,
    seed: u64,
}

impl Default for Names {
    fn default() -> Self {
        Self { hashes: HashSet::new(), seed: RandomState::new().hash_one(0) }
    }
}

impl Names {
    /// Returns whether the name is new.
    pub fn insert(&mut self, db: u32, name: &[u8]) -> bool {
        self.hashes.insert(self.hash(db, name))
    }

    pub fn contains(&self, db: u32, name: &[u8]) -> bool {
        self.hashes.contains(&self.hash(db, name))
    }

    pub fn count(&self) -> usize {
        self.hashes.len()
    }

    fn hash(&self, db: u32, name: &[u8]) -> u128 {
        xxh3_128_with_seed(name, self.seed).wrapping_add(db.into())
    }
}
