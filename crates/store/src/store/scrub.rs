//! Checks the state's files while the state is in use.
//!
//! They are read through a second RocksDB, which is read-only and shares no cache with the first.
//! It finds what a restart would, from the manifest on, and it holds no snapshot.

use std::path::Path;

use rocksdb::ReadOptions;

use super::Store;
use crate::view::lost_files;
use crate::{Result, State};

/// How many bytes are read between calls to `pace`, in which the caller may sleep.
const STEP_BYTES: u64 = 256 << 10;
/// Added to each record's size, so that the pace allows for the CPU cost of small records.
const RECORD_OVERHEAD: u64 = 32;

impl Store {
    /// Reads about `bytes` of the flushed records from the key `from` on, which checks their
    /// checksums. `pace` is told of each step's size. Returns the next key, or `None` at the end.
    pub fn scrub(&self, from: &[u8], bytes: u64, pace: impl Fn(u64)) -> Result<Option<Vec<u8>>> {
        let state = self.state();
        let read = || read_slice(&state.directory.path, from, bytes, &pace);
        read().or_else(|_| {
            // A compaction may have deleted a file during the read. So retry with deletions
            // disabled: only a second failure indicates a problem with the disk.
            state.db.disable_file_deletions()?;
            let outcome = read();
            state.db.enable_file_deletions()?;
            outcome
        })
    }
}

fn read_slice(path: &Path, from: &[u8], bytes: u64, pace: impl Fn(u64)) -> Result<Option<Vec<u8>>> {
    let state = State::open_read_only(path)?;
    let mut options = ReadOptions::default();
    options.fill_cache(false);
    let mut records = state.db.raw_iterator_opt(options);
    records.seek(from);
    let (mut read, mut paced) = (0, 0);
    while read < bytes
        && let Some((key, value)) = records.item()
    {
        read += (key.len() + value.len()) as u64 + RECORD_OVERHEAD;
        if read - paced >= STEP_BYTES {
            pace(read - std::mem::replace(&mut paced, read));
        }
        records.next();
    }
    records.status().map_err(lost_files::missing_is_damage)?;
    pace(read - paced);
    Ok(records.key().map(Vec::from))
}
