//! Gathers effects in RocksDB's own compact form.

use rocksdb::WriteBatch;

use crate::Effect;
use crate::reclaim::Deleted;

/// Effects to be [committed](super::Store::commit) as one atomic change.
pub struct Write {
    pub(super) batch: WriteBatch,
    pub(super) deleted: Deleted,
}

impl Write {
    pub fn with_capacity(bytes: usize) -> Self {
        Self { batch: WriteBatch::with_capacity_bytes(bytes), deleted: Deleted::default() }
    }

    pub fn add(&mut self, effect: Effect) {
        match effect {
            Effect::Put { key, value } => self.batch.put(key, value),
            Effect::Delete { key } => {
                self.deleted.keys += 1;
                self.batch.delete(key);
            }
            Effect::DeleteRange { start, end } => {
                self.deleted.ranges.push(start.to_vec()..end.to_vec());
                self.batch.delete_range(start, end);
            }
        }
    }
}
