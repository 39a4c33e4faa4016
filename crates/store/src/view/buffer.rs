//! Applied effects that RocksDB has not been given yet. The Raft log makes them durable.
//!
//! Inserting into a memtable is the most costly part of applying. With the buffer, a record that is
//! written many times, such as a queue's header or a short-lived job, reaches RocksDB once. The
//! others arrive by the thousand in the order of their keys, which saves most of the cache misses,
//! and on a thread that the executor does not wait for.
//!
//! The buffer always holds a whole number of writes, and is *drained* into RocksDB as one write.

use std::sync::Arc;
use std::thread::{self, JoinHandle};

use bytes::Bytes;
use parking_lot::{Mutex, MutexGuard};
use rocksdb::{DB, WriteBatch, WriteOptions};

use crate::layer::{Layer, Slot, record_size};
use crate::{Effect, Error, Result};

/// Draining less than this is not worth a thread.
const BACKGROUND_BYTES: usize = 256 << 10;

/// Every write to RocksDB goes through this, or else first drains it.
pub(crate) struct Buffer {
    db: Arc<DB>,
    /// A view takes these and a snapshot of RocksDB together, under this lock.
    pub(crate) records: Arc<Mutex<Records>>,
    /// Whoever holds this lock is the only writer.
    writing: Mutex<Writing>,
}

/// What lies over RocksDB. Its layers delete no range, and do not change while a view shares them.
#[derive(Clone, Default)]
pub(crate) struct Records {
    filling: Arc<Layer>,
    /// RocksDB may already have these too, which is harmless.
    draining: Option<Arc<Layer>>,
}

#[derive(Default)]
struct Writing {
    /// The size of all the writes to the layer that is filling.
    bytes: usize,
    drain: Option<JoinHandle<Result<()>>>,
}

impl Records {
    /// Newest first.
    pub(crate) fn layers(&self) -> impl Iterator<Item = &Layer> {
        std::iter::once(&*self.filling).chain(self.draining.as_deref())
    }

    /// The value keeps all those of its write in memory, so copy it to keep it.
    pub(crate) fn get(&self, key: &[u8]) -> Option<Slot> {
        self.layers().find_map(|layer| layer.points.get(key))
    }
}

impl Buffer {
    pub(crate) fn new(db: Arc<DB>) -> Self {
        Self { db, records: Arc::default(), writing: Mutex::default() }
    }

    /// Adds values and deletions, atomically. It begins to drain once it holds `limit` bytes.
    pub(crate) fn add(&self, records: &[(&[u8], Option<&[u8]>)], limit: usize) -> Result<()> {
        // Thousands of small allocations that live until the drain would scatter the executor's own
        // short-lived ones over as much memory, and out of the processor's cache.
        let mut values = Bytes::from(Vec::from_iter(records.iter().filter_map(|it| it.1)).concat());
        let mut writing = self.writing.lock();
        let mut shared = self.records.lock();
        if Arc::get_mut(&mut shared.filling).is_none() {
            // A view is reading the layer. Draining it costs less than copying it would.
            MutexGuard::unlocked(&mut shared, || self.begin_drain(&mut writing))?;
        }
        let layer = Arc::make_mut(&mut shared.filling);
        for (key, value) in records {
            let slot = value.map(|value| values.split_to(value.len()));
            writing.bytes += record_size(key, &slot);
            layer.points.insert(key, slot);
        }
        drop(shared);
        if writing.bytes >= limit { self.begin_drain(&mut writing) } else { Ok(()) }
    }

    /// Gives RocksDB every earlier write.
    pub(crate) fn drain(&self) -> Result<()> {
        self.drained().map(drop)
    }

    /// Gives RocksDB every earlier write, and then `effects` of about `bytes` as one write.
    pub(crate) fn write_through<'a>(
        &self,
        effects: impl Iterator<Item = Result<Effect<&'a [u8]>>>,
        bytes: usize,
    ) -> Result<()> {
        let _writing = self.drained()?;
        write(&self.db, effects, bytes)
    }

    fn drained(&self) -> Result<MutexGuard<'_, Writing>> {
        let mut writing = self.writing.lock();
        self.begin_drain(&mut writing)?;
        writing.finish_drain().map(|()| writing)
    }

    fn begin_drain(&self, writing: &mut Writing) -> Result<()> {
        writing.finish_drain()?;
        let mut records = self.records.lock();
        // No later write may reach RocksDB once one has failed to.
        if records.draining.is_some() {
            return Err(Error::Io("an earlier write has failed".into()));
        }
        if writing.bytes == 0 {
            return Ok(());
        }
        let (layer, bytes) =
            (std::mem::take(&mut records.filling), std::mem::take(&mut writing.bytes));
        records.draining = Some(layer.clone());
        drop(records);
        let (db, records) = (self.db.clone(), self.records.clone());
        let drain = move || {
            write(&db, layer.effects().map(Ok), bytes).map(|()| records.lock().draining = None)
        };
        if bytes < BACKGROUND_BYTES {
            return drain();
        }
        writing.drain = Some(thread::Builder::new().name("drain".into()).spawn(drain)?);
        Ok(())
    }
}

impl Writing {
    fn finish_drain(&mut self) -> Result<()> {
        let panicked = |_| Err(Error::Io("a write has panicked".into()));
        self.drain.take().map_or(Ok(()), |drain| drain.join().unwrap_or_else(panicked))
    }
}

impl Drop for Buffer {
    /// The thread must not keep RocksDB open. What is not drained is still in the Raft log.
    fn drop(&mut self) {
        self.writing.get_mut().finish_drain().ok();
    }
}

fn write<'a>(
    db: &DB,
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
    Ok(db.write_opt(batch, &options)?)
}
