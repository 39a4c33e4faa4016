//! Consistent reads of RocksDB.

pub(crate) mod lost_files;

use std::cell::Cell;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};

use bytes::Bytes;
use rocksdb::{DB, DBRawIterator, ErrorKind, Options, ReadOptions, Snapshot};

use crate::{KeyRange, Result};

const READ_ONLY_MEMORY_BYTES: usize = 16 << 20;

/// One open RocksDB. Installing a checkpoint replaces it, while reads under way keep the old one.
pub struct State {
    pub(crate) db: DB,
    /// Declared after `db`, so that it is dropped after the files are closed.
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
        Self { db, directory: Directory { path: path.to_owned(), replaced: false.into() } }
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
        View { snapshot: Some(self.db.snapshot()), ..self.writer_view() }
    }

    /// A view without a snapshot, for the only thread that writes. That thread needs none, and a
    /// snapshot that is open during a flush can make RocksDB rewrite the new file.
    pub fn writer_view(&self) -> View<'_> {
        View { db: &self.db, snapshot: None, reads: Cell::default() }
    }
}

/// The applied state at one moment.
pub struct View<'a> {
    db: &'a DB,
    snapshot: Option<Snapshot<'a>>,
    reads: Cell<Reads>,
}

/// What was read through a [`View`], so that tests can pin a cost without timing it.
#[derive(Clone, Copy, Debug, Default)]
pub struct Reads {
    /// Point reads, and scans begun.
    pub lookups: usize,
    /// The total size of the values read.
    pub bytes: usize,
}

impl View<'_> {
    pub fn get(&self, key: &[u8]) -> Result<Option<Bytes>> {
        let value = match &self.snapshot {
            Some(snapshot) => snapshot.get(key)?,
            None => self.db.get(key)?,
        };
        self.count(1, value.as_ref().map_or(0, Vec::len));
        Ok(value.map(Bytes::from))
    }

    pub fn reads(&self) -> Reads {
        self.reads.get()
    }

    pub(crate) fn count(&self, lookups: usize, bytes: usize) {
        let before = self.reads.get();
        self.reads.set(Reads { lookups: before.lookups + lookups, bytes: before.bytes + bytes });
    }

    pub(crate) fn iterator(&self, range: &KeyRange) -> DBRawIterator<'_> {
        self.count(1, 0);
        self.db.raw_iterator_opt(self.bounded(range))
    }

    /// The keys in `range`, unless there are more than `limit` of them, or finding out would
    /// mean stepping over many tombstones.
    pub(crate) fn few_keys(&self, range: &KeyRange, limit: usize) -> Result<Option<Vec<Bytes>>> {
        let mut options = self.bounded(range);
        options.set_max_skippable_internal_keys(limit as u64 * 4);
        let mut iterator = self.db.raw_iterator_opt(options);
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
        let mut options = ReadOptions::default();
        self.snapshot.iter().for_each(|snapshot| options.set_snapshot(snapshot));
        options.set_iterate_lower_bound(&*range.start);
        options.set_iterate_upper_bound(&*range.end);
        options
    }
}
