//! The current values of the keys that the executor has lately used.
//!
//! A queue's commands use the same few records over and over. Finding one here is a single hash
//! lookup, where each layer and then RocksDB's memtable would take a search.
//!
//! A record is admitted when it is read for the second time. Most records are used once, and keeping
//! those would cost more than all the hits save.

use std::hash::BuildHasher;

use foldhash::HashMap;

use crate::layer::Slot;

/// Longer records are seldom read twice.
const MAX_RECORD_BYTES: usize = 4 << 10;
/// About the memory that a record takes beside its key and value.
const OVERHEAD_BYTES: usize = 160;
/// The cache remembers one missed key for this many bytes of its size.
const BYTES_PER_MISS: usize = 128;

/// It has two generations, and no key is in both. A record that is not used for a whole generation is dropped.
#[derive(Debug, Default)]
pub(super) struct Cache {
    generation_bytes: usize,
    recent: HashMap<Box<[u8]>, Slot>,
    recent_bytes: usize,
    older: HashMap<Box<[u8]>, Slot>,
    /// Some bits of the hash of each key that was lately missed, at a place that other bits choose.
    /// It is empty in a cache that keeps nothing.
    missed: Vec<u16>,
    hasher: foldhash::quality::RandomState,
}

impl Cache {
    pub(super) fn new(bytes: usize) -> Self {
        Self {
            generation_bytes: bytes / 2,
            missed: vec![0; bytes / BYTES_PER_MISS],
            ..Self::default()
        }
    }

    pub(super) fn get(&mut self, key: &[u8]) -> Option<Slot> {
        if let Some(slot) = self.recent.get(key) {
            return Some(slot.clone());
        }
        let (key, slot) = self.older.remove_entry(key)?;
        self.add(key, slot.clone());
        Some(slot)
    }

    /// Takes a record that [`Self::get`] did not have.
    pub(super) fn offer(&mut self, key: &[u8], slot: &Slot) {
        if self.missed.is_empty() || size(key, slot) > MAX_RECORD_BYTES {
            return;
        }
        let hash = self.hasher.hash_one(key);
        let (place, tag) = ((hash >> u16::BITS) as usize % self.missed.len(), hash as u16);
        if std::mem::replace(&mut self.missed[place], tag) == tag {
            self.add(key.into(), slot.clone());
        }
    }

    /// Notes a write. A record that is deleted is dropped, since few are read again.
    pub(super) fn update(&mut self, key: &[u8], slot: &Slot) {
        match self.recent.get_mut(key) {
            Some(known) if slot.is_some() && size(key, slot) <= MAX_RECORD_BYTES => {
                self.recent_bytes = self.recent_bytes - size(key, known) + size(key, slot);
                known.clone_from(slot);
                self.age_if_full();
            }
            Some(_) => self.forget(key),
            None => drop(self.older.remove(key)),
        }
    }

    pub(super) fn forget(&mut self, key: &[u8]) {
        match self.recent.remove(key) {
            Some(slot) => self.recent_bytes -= size(key, &slot),
            None => drop(self.older.remove(key)),
        }
    }

    pub(super) fn clear(&mut self) {
        (self.recent, self.recent_bytes, self.older) = Default::default();
    }

    fn add(&mut self, key: Box<[u8]>, slot: Slot) {
        self.recent_bytes += size(&key, &slot);
        self.recent.insert(key, slot);
        self.age_if_full();
    }

    fn age_if_full(&mut self) {
        if self.recent_bytes > self.generation_bytes {
            std::mem::swap(&mut self.recent, &mut self.older);
            self.recent.clear();
            self.recent_bytes = 0;
        }
    }
}

fn size(key: &[u8], slot: &Slot) -> usize {
    key.len() + slot.as_ref().map_or(0, |value| value.len()) + OVERHEAD_BYTES
}
