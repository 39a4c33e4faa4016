//! Consistent reads of the applied state.

mod buffer;
pub(crate) mod lost_files;

use std::cell::Cell;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use bytes::Bytes;
use parking_lot::{Mutex, MutexGuard};
use rocksdb::{DB, DBRawIterator, ErrorKind, Options, ReadOptions, ReadTier, Snapshot};

use self::buffer::{Buffer, Records};
use crate::tombstones::Tombstones;
use crate::{Allowance, Error, KeyRange, Purpose, Result};

const READ_ONLY_MEMORY_BYTES: usize = 16 << 20;
/// Several values of this size, being read at once, would take more memory than a node has to spare.
pub(crate) const HUGE_VALUE_BYTES: usize = 4 << 20;

/// One open RocksDB. Installing a checkpoint replaces it, while reads under way keep the old one.
pub struct State {
    pub(crate) db: Arc<DB>,
    pub(crate) buffer: Buffer,
    pub(crate) tombstones: Tombstones,
    /// Set once a huge value has been written or read. A value's size is not known until RocksDB has
    /// read it, so from then on views with an allowance make their calls one at a time.
    pub(crate) has_huge_values: AtomicBool,
    reading: Mutex<()>,
    /// Declared last, so that it is dropped after the files are closed.
    pub(crate) directory: Directory,
}

pub(crate) struct Directory {
    pub(crate) path: PathBuf,
    pub(crate) replaced: AtomicBool,
}

impl Drop for Directory {
    fn drop(&mut self) {
        if self.replaced.load(Ordering::Relaxed)
            && let Err(error) = std::fs::remove_dir_all(&self.path)
        {
            tracing::warn!(%error, path = ?self.path, "cannot remove a replaced state");
        }
    }
}

impl State {
    fn new(db: DB, path: &Path) -> Self {
        let directory = Directory { path: path.to_owned(), replaced: false.into() };
        let (tombstones, has_huge_values, reading) = Default::default();
        let db = Arc::new(db);
        let buffer = Buffer::new(db.clone());
        Self { db, buffer, tombstones, has_huge_values, reading, directory }
    }

    pub(crate) fn open(options: &Options, path: &Path) -> Result<Self> {
        // No compaction may change the files while they are counted.
        let mut paused = options.clone();
        paused.set_disable_auto_compactions(true);
        lost_files::check_current(path)?;
        let db = DB::open(&paused, path).map_err(lost_files::missing_is_damage)?;
        lost_files::check_present(&db)?;
        db.set_options(&[("disable_auto_compactions", "false")])?;
        Ok(Self::new(db, path))
    }

    /// Opens the files with a cache of its own, and changes none of them.
    pub(crate) fn open_read_only(path: &Path) -> Result<Self> {
        let mut options = crate::options::options(READ_ONLY_MEMORY_BYTES, u64::MAX)?;
        options.set_max_file_opening_threads(1);
        lost_files::check_current(path)?;
        let db =
            DB::open_for_read_only(&options, path, false).map_err(lost_files::missing_is_damage)?;
        lost_files::check_present(&db)?;
        Ok(Self::new(db, path))
    }

    /// Reads every record, which checks every checksum on the way.
    pub fn verify(&self) -> Result<()> {
        let mut options = ReadOptions::default();
        options.fill_cache(false);
        let mut records = self.db.raw_iterator_opt(options);
        records.seek_to_first();
        while records.valid() {
            records.next();
        }
        Ok(records.status()?)
    }

    /// The state as it is now, unaffected by later writes.
    pub fn view(&self) -> View<'_> {
        View::new(self, self.buffer.records.lock(), Some(&self.db), None)
    }

    /// As [`Self::view`], for a read that must keep within `allowance`.
    pub fn view_within<'a>(&'a self, allowance: &'a Allowance<'a>) -> Result<View<'a>> {
        let records = &self.buffer.records;
        let records = if allowance.may_wait { Some(records.lock()) } else { records.try_lock() };
        Ok(View::new(self, records.ok_or(Error::WouldWait)?, Some(&self.db), Some(allowance)))
    }

    /// A view without a snapshot, for the only thread that writes. That thread needs none, and a
    /// snapshot that is open during a flush can make RocksDB rewrite the new file.
    pub fn writer_view(&self) -> View<'_> {
        View::new(self, self.buffer.records.lock(), None, None)
    }
}

/// The applied state at one moment.
pub struct View<'a> {
    pub(crate) state: &'a State,
    pub(crate) buffered: Records,
    /// For point reads.
    options: ReadOptions,
    snapshot: Option<Snapshot<'a>>,
    pub(crate) allowance: Option<&'a Allowance<'a>>,
    reads: Cell<Reads>,
}

/// What was read through a [`View`], so that tests can pin a cost without timing it.
#[derive(Clone, Copy, Debug, Default)]
pub struct Reads {
    /// Point reads, and scans begun.
    pub lookups: usize,
    /// The total size of the values read.
    pub bytes: usize,
    /// The tombstones that scans have stepped over.
    pub tombstones: u64,
}

impl<'a> View<'a> {
    fn new(
        state: &'a State,
        records: MutexGuard<Records>,
        snapshot_of: Option<&'a DB>,
        allowance: Option<&'a Allowance<'a>>,
    ) -> Self {
        // Under the lock, so that no drain ends between the two.
        let (buffered, snapshot) = (records.clone(), snapshot_of.map(DB::snapshot));
        let options = read_options(snapshot.as_ref(), allowance);
        Self { state, buffered, options, snapshot, allowance, reads: Cell::default() }
    }

    pub fn get(&self, key: &[u8]) -> Result<Option<Bytes>> {
        self.count(|reads| reads.lookups += 1);
        if let Some(slot) = self.buffered.get(key) {
            return slot.map(|value| self.copy(&value)).transpose();
        }
        let _turn = self.take_turn()?;
        let value =
            self.state.db.get_pinned_opt(key, &self.options).map_err(|it| self.failure(it))?;
        value.map(|value| self.copy(&value)).transpose()
    }

    pub fn reads(&self) -> Reads {
        self.reads.get()
    }

    pub(crate) fn count(&self, change: impl FnOnce(&mut Reads)) {
        let mut reads = self.reads.get();
        change(&mut reads);
        self.reads.set(reads);
    }

    /// To be held from a call that may load a value until that value has been [copied](Self::copy).
    pub(crate) fn take_turn(&self) -> Result<Option<MutexGuard<'_, ()>>> {
        match self.allowance.filter(|_| self.state.has_huge_values.load(Ordering::Relaxed)) {
            Some(allowance) if allowance.may_wait => Ok(Some(self.state.reading.lock())),
            Some(_) => self.state.reading.try_lock().map(Some).ok_or(Error::WouldWait),
            None => Ok(None),
        }
    }

    pub(crate) fn failure(&self, error: rocksdb::Error) -> Error {
        let may_wait = self.allowance.is_none_or(|allowance| allowance.may_wait);
        if error.kind() == ErrorKind::Incomplete && !may_wait {
            Error::WouldWait
        } else {
            error.into()
        }
    }

    pub(crate) fn copy(&self, value: &[u8]) -> Result<Bytes> {
        if value.len() >= HUGE_VALUE_BYTES {
            self.state.has_huge_values.store(true, Ordering::Relaxed);
        }
        self.reserve(Purpose::Value, value.len())?;
        self.count(|reads| reads.bytes += value.len());
        Ok(Bytes::copy_from_slice(value))
    }

    pub(crate) fn reserve(&self, purpose: Purpose, bytes: usize) -> Result<()> {
        self.allowance.map_or(Ok(()), |allowance| allowance.reserve(purpose, bytes))
    }

    pub(crate) fn iterator(&self, range: &KeyRange) -> DBRawIterator<'_> {
        self.count(|reads| reads.lookups += 1);
        self.state.db.raw_iterator_opt(self.bounded(range))
    }

    /// RocksDB's keys in `range`, unless there are more than `limit` of them, or finding out would
    /// mean stepping over many tombstones.
    pub(crate) fn few_keys(&self, range: &KeyRange, limit: usize) -> Result<Option<Vec<Bytes>>> {
        let mut options = self.bounded(range);
        options.set_max_skippable_internal_keys(limit as u64 * 4);
        let mut iterator = self.state.db.raw_iterator_opt(options);
        let mut keys = Vec::new();
        iterator.seek_to_first();
        while let Some(key) = iterator.key() {
            if keys.len() == limit {
                return Ok(None);
            }
            keys.push(Bytes::copy_from_slice(key));
            iterator.next();
        }
        match iterator.status() {
            Ok(()) => Ok(Some(keys)),
            Err(error) if error.kind() == ErrorKind::Incomplete => Ok(None),
            Err(error) => Err(error.into()),
        }
    }

    fn bounded(&self, range: &KeyRange) -> ReadOptions {
        let mut options = read_options(self.snapshot.as_ref(), self.allowance);
        options.set_iterate_lower_bound(&*range.start);
        options.set_iterate_upper_bound(&*range.end);
        options
    }
}

fn read_options(snapshot: Option<&Snapshot>, allowance: Option<&Allowance>) -> ReadOptions {
    let mut options = ReadOptions::default();
    snapshot.into_iter().for_each(|snapshot| options.set_snapshot(snapshot));
    if allowance.is_some_and(|allowance| !allowance.may_wait) {
        options.set_read_tier(ReadTier::BlockCache);
    }
    options
}
