//! The current values of the keys that the executor has lately read or written.
//!
//! A queue's commands use the same few records over and over. Finding one here is a single hash
//! lookup, where each layer and then RocksDB's memtable would take a search.

use foldhash::HashMap;

use super::points::Slot;

/// Longer records are seldom read twice.
const MAX_RECORD_BYTES: usize = 4 << 10;
/// About the memory that a record takes beside its key and value.
const OVERHEAD_BYTES: usize = 160;

/// It has two generations. A record that is not used for a whole generation is dropped.
#[derive(Debug, Default)]
pub(super) struct Cache {
    /// Zero for a cache that keeps nothing.
    generation_bytes: usize,
    recent: HashMap<Box<[u8]>, Slot>,
    recent_bytes: usize,
    older: HashMap<Box<[u8]>, Slot>,
}

impl Cache {
    pub(super) fn new(bytes: usize) -> Self {
        Self { generation_bytes: bytes / 2, ..Self::default() }
    }

    pub(super) fn get(&mut self, key: &[u8]) -> Option<Slot> {
        if let Some(slot) = self.recent.get(key) {
            return Some(slot.clone());
        }
        let (key, slot) = self.older.remove_entry(key)?;
        self.add(key, slot.clone());
        Some(slot)
    }

    pub(super) fn set(&mut self, key: &[u8], slot: &Slot) {
        if self.generation_bytes == 0 || size(key, slot) > MAX_RECORD_BYTES {
            return self.forget(key);
        }
        // The older generation may keep a stale copy. It is dropped before this one is.
        match self.recent.get_mut(key) {
            Some(known) => {
                self.recent_bytes = self.recent_bytes - size(key, known) + size(key, slot);
                known.clone_from(slot);
                self.age_if_full();
            }
            None => self.add(key.into(), slot.clone()),
        }
    }

    pub(super) fn forget(&mut self, key: &[u8]) {
        if let Some(slot) = self.recent.remove(key) {
            self.recent_bytes -= size(key, &slot);
        }
        self.older.remove(key);
    }

    pub(super) fn clear(&mut self) {
        *self = Self::new(2 * self.generation_bytes);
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
