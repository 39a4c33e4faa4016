//! Applied effects that RocksDB has not been given yet. The Raft log makes them durable.
//!
//! Inserting into a memtable is the dearest part of applying. The buffer saves most of that in two
//! ways. A record that is written many times, such as a queue's header or a short-lived job, reaches
//! RocksDB once. And thousands of records in the order of their keys take far fewer cache misses
//! each than a batch's few.
//!
//! The buffer always holds a whole number of writes, and is *drained* into RocksDB as one.

use std::sync::Arc;

use bytes::Bytes;
use parking_lot::{Mutex, MutexGuard};
use rocksdb::{DB, WriteBatch, WriteOptions};

use crate::effect::record_size;
use crate::layer::Layer;
use crate::{Effect, Result};

/// Every write to RocksDB goes through this.
#[derive(Default)]
pub(crate) struct Buffer {
    /// It deletes no range. A view shares it, and it does not change while it is shared.
    records: Mutex<Arc<Layer>>,
    /// The size of `records`. Whoever holds this lock is the only writer.
    bytes: Mutex<usize>,
}

pub(crate) struct Writer<'a> {
    db: &'a DB,
    records: &'a Mutex<Arc<Layer>>,
    bytes: MutexGuard<'a, usize>,
}

impl Buffer {
    /// The records, which belong with a snapshot of RocksDB that is taken under this lock.
    pub(crate) fn records(&self) -> &Mutex<Arc<Layer>> {
        &self.records
    }

    pub(crate) fn writer<'a>(&'a self, db: &'a DB) -> Writer<'a> {
        Writer { db, records: &self.records, bytes: self.bytes.lock() }
    }
}

impl Writer<'_> {
    pub(crate) fn bytes(&self) -> usize {
        *self.bytes
    }

    /// Adds values and deletions, atomically.
    pub(crate) fn add(&mut self, records: &[(&[u8], Option<&[u8]>)]) -> Result<()> {
        let mut shared = self.records.lock();
        if Arc::get_mut(&mut shared).is_none() {
            // A view is reading the records. Draining them costs less than copying them would.
            MutexGuard::unlocked(&mut shared, || self.drain())?;
        }
        let layer = Arc::make_mut(&mut shared);
        for (key, value) in records {
            let slot = value.map(Bytes::copy_from_slice);
            *self.bytes += record_size(key, &slot);
            let previous = layer.points.insert(key, slot);
            *self.bytes -= previous.map_or(0, |slot| record_size(key, &slot));
        }
        Ok(())
    }

    /// Gives RocksDB the buffer's records.
    pub(crate) fn drain(&mut self) -> Result<()> {
        if *self.bytes > 0 {
            let layer = self.records.lock().clone();
            // A view that begins meanwhile may find the records in both places, which is harmless.
            self.write(layer.effects().map(Ok), *self.bytes)?;
            (*self.records.lock(), *self.bytes) = Default::default();
        }
        Ok(())
    }

    /// Gives RocksDB the buffer's records, and then `effects` of about `bytes` as one write.
    pub(crate) fn write_through<'a>(
        &mut self,
        effects: impl Iterator<Item = Result<Effect<&'a [u8]>>>,
        bytes: usize,
    ) -> Result<()> {
        self.drain()?;
        self.write(effects, bytes)
    }

    fn write<'a>(
        &self,
        effects: impl Iterator<Item = Result<Effect<&'a [u8]>>>,
        bytes: usize,
    ) -> Result<()> {
        let mut batch = WriteBatch::with_capacity_bytes(bytes);
        for effect in effects {
            match effect? {
                Effect::Put { key, value } => batch.put(key, value),
                Effect::Delete { key } => batch.delete(key),
                Effect::DeleteRange { start, end } => batch.delete_range(start, end),
            }
        }
        let mut options = WriteOptions::default();
        options.disable_wal(true);
        Ok(self.db.write_opt(batch, &options)?)
    }
}
