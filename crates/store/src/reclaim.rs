//! Gives back the disk space of what has been deleted.
//!
//! RocksDB frees space only as later writes push deletions down through its files. A queue that
//! was drained and then left alone would keep its size for ever.

use std::ops::Range;
use std::time::{Duration, Instant};

use rocksdb::{DB, properties};

use crate::Result;
use crate::txn::MAX_POINT_DELETES;
use crate::usage::Usage;

/// Less than this, or than this share of the state, is not worth the writing.
pub(crate) const WORTHWHILE_BYTES: u64 = 8 << 20;
const WORTHWHILE_SHARE: u64 = 16;
/// RocksDB measures a range by its tables, where a reference to a blob takes about this much.
const REFERENCE_BYTES: u64 = 24;
/// The size of a blob is guessed to be that of the average record, and at least a stream's chunk.
const CHUNK_BYTES: u64 = 4 << 10;
/// After compacting all tables, there is a pause of this many times as long as that took.
const PAUSE_FACTOR: u32 = 20;
/// Pauses permitting, it is done this often for what the guesses miss, such as overwritten blobs.
const ROUTINE_INTERVAL: Duration = Duration::from_hours(1);

/// The deletions since space was last reclaimed.
#[derive(Default)]
pub(crate) struct Deleted {
    pub(crate) keys: u64,
    pub(crate) ranges: Vec<Range<Vec<u8>>>,
    /// The state has just been opened, and may hold deletions that no one has counted.
    pub(crate) uncounted: bool,
}

pub(crate) struct Reclaimer {
    /// Guesses at how much the deletions since the last flush cover, and at how much of the blobs
    /// those since `compacted_at` do.
    unflushed_bytes: u64,
    blob_bytes: u64,
    compacted_at: Instant,
    pause: Duration,
}

impl Reclaimer {
    pub(crate) fn new() -> Self {
        Self {
            unflushed_bytes: 0,
            blob_bytes: 0,
            compacted_at: Instant::now(),
            pause: Duration::ZERO,
        }
    }

    pub(crate) fn reclaim(&mut self, db: &DB, deleted: Deleted) -> Result<()> {
        let usage = Usage::of(db)?;
        let worthwhile = WORTHWHILE_BYTES.max(usage.total() / WORTHWHILE_SHARE);

        let record_bytes = usage.total() / usage.keys.max(1);
        let by_key = deleted.keys.saturating_mul(record_bytes);
        self.note(by_key, by_key);
        if deleted.uncounted && usage.blobs >= usage.tables {
            // Compacting the tables then costs less than it may free.
            self.note(0, usage.blobs);
        }
        for Range { start, end } in joined(deleted.ranges) {
            let sizes = db.get_approximate_sizes(&[rocksdb::Range::new(&start, &end)]);
            match sizes.iter().sum::<u64>() {
                large if large >= worthwhile && compact(db, Some(&start), Some(&end))? => {}
                bytes => {
                    // RocksDB counts whole blocks, so a range of few keys may seem to have none.
                    let records = (bytes / REFERENCE_BYTES).max(MAX_POINT_DELETES as u64);
                    self.note(bytes, records.saturating_mul(record_bytes.max(CHUNK_BYTES)));
                }
            }
        }
        if self.unflushed_bytes >= worthwhile {
            // Once deletions are in a file, RocksDB weighs that file by what they delete.
            db.flush()?;
            self.unflushed_bytes = 0;
        }
        // It leaves blobs out of that, so for their sake the deletions must be pushed down.
        let paused = self.compacted_at.elapsed();
        let is_due = self.blob_bytes >= worthwhile || paused >= ROUTINE_INTERVAL;
        if is_due && paused >= self.pause && usage.blobs >= worthwhile {
            let started = Instant::now();
            let blob_bytes = if compact(db, None, None)? { 0 } else { self.blob_bytes };
            *self = Self { blob_bytes, pause: started.elapsed() * PAUSE_FACTOR, ..Self::new() };
        }
        Ok(())
    }

    fn note(&mut self, bytes: u64, blob_bytes: u64) {
        self.unflushed_bytes = self.unflushed_bytes.saturating_add(bytes);
        self.blob_bytes = self.blob_bytes.saturating_add(blob_bytes);
    }
}

/// Compacts the tables between two keys, or all of them. Returns whether that succeeded.
pub(crate) fn compact(db: &DB, start: Option<&[u8]>, end: Option<&[u8]>) -> Result<bool> {
    // RocksDB's C interface drops the outcome.
    let errors = || db.property_int_value(properties::BACKGROUND_ERRORS);
    let before = errors()?;
    db.compact_range(start, end);
    let succeeded = errors()? == before;
    if !succeeded {
        tracing::warn!(cause_in = ?db.path().join("LOG"), "a compaction failed; it will be tried again");
    }
    Ok(succeeded)
}

/// A stream that is trimmed a little at a time leaves ranges that touch.
fn joined(mut ranges: Vec<Range<Vec<u8>>>) -> Vec<Range<Vec<u8>>> {
    ranges.sort_unstable_by(|a, b| a.start.cmp(&b.start));
    ranges.dedup_by(|later, earlier| {
        let touches = later.start <= earlier.end;
        if touches && later.end > earlier.end {
            earlier.end = std::mem::take(&mut later.end);
        }
        touches
    });
    ranges
}
