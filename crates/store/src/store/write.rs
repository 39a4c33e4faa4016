//! Gathers effects in the form in which RocksDB takes them.

use rocksdb::WriteBatch;

use crate::Effect;
use crate::reclaim::Deleted;

/// Effects to be [committed](super::Store::commit) as one atomic change.
pub struct Write {
    pub(super) batch: WriteBatch,
    pub(super) deleted: Deleted,
    pub(super) longest_value: usize,
}

impl Write {
    pub fn with_capacity(bytes: usize) -> Self {
        let batch = WriteBatch::with_capacity_bytes(bytes);
        Self { batch, deleted: Deleted::default(), longest_value: 0 }
    }

    pub fn add(&mut self, effect: Effect<&[u8]>) {
        self.deleted.count(effect);
        self.longest_value = self.longest_value.max(effect.value_len());
        match effect {
            Effect::Put { key, value } => self.batch.put(key, value),
            Effect::Delete { key } => self.batch.delete(key),
            Effect::DeleteRange { start, end } => self.batch.delete_range(start, end),
        }
    }
}
