//! The state's directory: opening it, writing to it, copying it and replacing it.
//!
//! RocksDB's own write-ahead log is off. After a crash the state is whatever was last flushed,
//! which is always a whole number of [`Store::apply`] calls, and the Raft log supplies the rest.
//!
//! The directory holds numbered generations. The highest is the state, so one rename installs a
//! checkpoint. Any other directory in there is left over from a crash, and is removed at start.

mod apply;
mod ingest;
mod scrub;

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::Ordering;

use parking_lot::{Mutex, RwLock};
use rocksdb::{DB, Options, properties};
use tempfile::TempDir;

pub use self::apply::LARGE_WRITE_BYTES;
use crate::directory::sync_directory;
use crate::reclaim::{Deleted, Reclaimer, WORTHWHILE_BYTES};
use crate::usage::Usage;
use crate::{Result, State, blobs, compaction};

/// Blob garbage is tolerated up to the state's size divided by `GARBAGE_SHARE`, or by
/// `LEAST_GARBAGE_SHARE` when the disk is nearly full. Collecting garbage can mean rewriting all
/// the live blobs.
const GARBAGE_SHARE: u64 = 4;
const LEAST_GARBAGE_SHARE: u64 = 32;
/// The most blob garbage that is tolerated on a nearly full disk, however large the state is.
const MOST_LEFT_BYTES: u64 = 256 << 20;

/// A handle to the state. Clones share it.
#[derive(Clone)]
pub struct Store(Arc<Shared>);

struct Shared {
    root: PathBuf,
    options: Options,
    /// The size at which the state's buffer drains.
    buffer_bytes: usize,
    current: RwLock<(u64, Arc<State>)>,
    deleted: Mutex<Deleted>,
    reclaimer: Mutex<Reclaimer>,
    /// Each checkpoint of this state holds a clone, which is how they are counted.
    checkpoints: Arc<()>,
}

/// A complete copy of a state, as files in one directory. Dropping it removes them.
#[derive(Debug)]
pub struct Checkpoint {
    path: PathBuf,
    _parent: TempDir,
    _source: Option<Arc<()>>,
}

impl Checkpoint {
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Opens the copy for reading, without changing its files.
    pub fn open(&self) -> Result<State> {
        State::open_read_only(&self.path)
    }
}

impl Store {
    /// Opens the state under `root`, or makes an empty one. RocksDB gets `memory_bytes`.
    pub fn open(root: &Path, memory_bytes: usize) -> Result<Self> {
        Self::open_on_disk(root, memory_bytes, u64::MAX)
    }

    /// Like [`Self::open`], but keeps compactions small enough for a disk of `disk_bytes`.
    pub fn open_on_disk(root: &Path, memory_bytes: usize, disk_bytes: u64) -> Result<Self> {
        fs::create_dir_all(root)?;
        // The process may have been killed after renaming a generation but before syncing the name.
        sync_directory(root)?;
        let paths = fs::read_dir(root)?.map(|entry| Ok(entry?.path()));
        let paths = paths.collect::<Result<Vec<_>>>()?;
        let generation_of = |path: &PathBuf| path.file_name()?.to_str()?.parse::<u64>().ok();
        let newest = paths.iter().filter_map(generation_of).max();
        for path in paths.iter().filter(|path| path.is_dir()) {
            if newest.is_none() || generation_of(path) != newest {
                fs::remove_dir_all(path)?;
            }
        }

        let options = crate::options::options(memory_bytes, disk_bytes)?;
        let generation = newest.unwrap_or(0);
        let path = root.join(generation.to_string());
        if newest.is_none() {
            // Created elsewhere and renamed, so that a generation with missing files is always
            // damage.
            let empty = scratch(root)?;
            let mut creating = options.clone();
            creating.create_if_missing(true);
            drop(DB::open(&creating, empty.path())?);
            move_into_place(&empty, &path, root)?;
        }
        let current = RwLock::new((generation, Arc::new(State::open(&options, &path)?)));
        Ok(Self(Arc::new(Shared {
            root: root.to_owned(),
            options,
            buffer_bytes: crate::options::buffer_bytes(memory_bytes, disk_bytes),
            current,
            deleted: Mutex::new(Deleted { uncounted: true, ..Deleted::default() }),
            reclaimer: Mutex::new(Reclaimer::new()),
            checkpoints: Arc::default(),
        })))
    }

    pub fn state(&self) -> Arc<State> {
        self.0.current.read().1.clone()
    }

    /// The state, once RocksDB has every earlier write.
    fn drained(&self) -> Result<Arc<State>> {
        let state = self.state();
        state.buffer.drain()?;
        Ok(state)
    }

    /// Where the files of the present state are.
    pub fn directory(&self) -> PathBuf {
        self.state().directory.path.clone()
    }

    /// Makes every earlier write durable.
    pub fn flush(&self) -> Result<()> {
        Ok(self.drained()?.db.flush()?)
    }

    /// About how much disk a flush would take, less the buffer, which is far below any reserve.
    pub fn unflushed_bytes(&self) -> Result<u64> {
        Ok(self.state().db.property_int_value(properties::CUR_SIZE_ALL_MEM_TABLES)?.unwrap_or(0))
    }

    /// Frees the space of recent deletions, if there is enough to be worth it. This may be slow.
    pub fn reclaim(&self) -> Result<()> {
        let deleted = std::mem::take(&mut *self.0.deleted.lock());
        self.0.reclaimer.lock().reclaim(&self.drained()?.db, deleted)?;
        self.collect_blobs(WORTHWHILE_BYTES.max(self.disk_bytes()? / GARBAGE_SHARE)).map(drop)
    }

    /// Whether scans have been slowed enough for [`Self::clear_tombstones`] to be worth calling.
    pub fn has_costly_tombstones(&self) -> bool {
        self.state().tombstones.are_due()
    }

    /// Compacts the ranges in which scans have met many tombstones. This may be slow.
    pub fn clear_tombstones(&self) -> Result<()> {
        let state = self.drained()?;
        state.tombstones.clear(&state.db)
    }

    /// Frees nearly all the space that can be freed, by compacting all tables and collecting blob
    /// garbage. Returns whether it finished. If not, the next call continues the work.
    pub fn compact(&self) -> Result<bool> {
        *self.0.deleted.lock() = Deleted::default();
        Ok(compaction::compact(&self.drained()?.db, None, None)?
            && self.collect_blobs(MOST_LEFT_BYTES.min(self.disk_bytes()? / LEAST_GARBAGE_SHARE))?)
    }

    /// Does nothing while a checkpoint exists. The checkpoint's hard links keep the old blob files
    /// on disk, so rewriting those files would only use more space.
    fn collect_blobs(&self, tolerated: u64) -> Result<bool> {
        blobs::collect(&self.state().db, tolerated, || Arc::strong_count(&self.0.checkpoints) == 1)
    }

    /// About how much disk the state takes.
    pub fn disk_bytes(&self) -> Result<u64> {
        Ok(Usage::of(&self.state().db)?.total())
    }

    /// Copies the state, by hard links for the most part. Writes may go on meanwhile.
    pub fn checkpoint(&self) -> Result<Checkpoint> {
        let checkpoint =
            Checkpoint { _source: Some(self.0.checkpoints.clone()), ..scratch(&self.0.root)? };
        let state = self.drained()?;
        rocksdb::checkpoint::Checkpoint::new(&state.db)?.create_checkpoint(checkpoint.path())?;
        Ok(checkpoint)
    }

    /// An empty directory, to be filled with another node's checkpoint.
    pub fn incoming_checkpoint(&self) -> Result<Checkpoint> {
        let checkpoint = scratch(&self.0.root)?;
        fs::create_dir(checkpoint.path())?;
        Ok(checkpoint)
    }

    /// Replaces the state, atomically and durably. The checkpoint's files must be synced.
    pub fn install(&self, checkpoint: Checkpoint) -> Result<()> {
        let generation = self.0.current.read().0 + 1;
        let path = self.0.root.join(generation.to_string());
        move_into_place(&checkpoint, &path, &self.0.root)?;
        let state = Arc::new(State::open(&self.0.options, &path)?);
        let (_, old) = std::mem::replace(&mut *self.0.current.write(), (generation, state));
        old.directory.replaced.store(true, Ordering::Relaxed);
        self.0.deleted.lock().uncounted = true;
        Ok(())
    }
}

/// A temporary path for a checkpoint. The directory is not created, since RocksDB must do that.
fn scratch(root: &Path) -> Result<Checkpoint> {
    let parent = TempDir::with_prefix_in("checkpoint-", root)?;
    Ok(Checkpoint { path: parent.path().join("files"), _parent: parent, _source: None })
}

fn move_into_place(checkpoint: &Checkpoint, path: &Path, root: &Path) -> Result<()> {
    sync_directory(checkpoint.path())?;
    fs::rename(checkpoint.path(), path)?;
    Ok(sync_directory(root)?)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Effect;

    #[test]
    fn either_way_of_freeing_space_forgets_the_deletions_that_it_covers() {
        let directory = tempfile::tempdir().unwrap();
        let store = Store::open(directory.path(), 16 << 20).unwrap();
        for free in [Store::reclaim, |store: &Store| store.compact().map(drop)] {
            store.write([Effect::DeleteRange { start: "a".into(), end: "b".into() }]).unwrap();
            assert_eq!(store.0.deleted.lock().ranges.len(), 1);
            free(&store).unwrap();
            assert!(store.0.deleted.lock().ranges.is_empty());
        }
    }
}
