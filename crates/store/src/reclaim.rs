//! Frees the disk space of deleted data.
//!
//! RocksDB frees space only as later writes push deletions down through its files, so a queue that
//! was drained and then left idle would keep its size for ever. A node therefore calls
//! [`crate::Store::reclaim`] every five seconds, which estimates how many bytes have been deleted.
//! Nothing is done below a *threshold*: a sixteenth of the state, and at least 8 MiB.
//!
//! - A deleted range whose tables reach the threshold is compacted at once.
//! - When the other deletions add up to the threshold, the memtables are flushed. RocksDB then
//!   schedules the compactions itself.
//! - Freeing deleted [`crate::blobs`] takes a *full compaction*, of all tables. One is due when the
//!   estimate of deleted blobs reaches the threshold.
//!
//! A full compaction is also due every hour, for what the estimate misses, such as overwritten
//! blobs. One is due too after a start or the installation of a snapshot, if blobs are at least
//! half of the state. A full compaction is skipped while all the blobs together are below the
//! threshold, and is postponed so that full compactions run for at most a twentieth of the time.

use std::ops::Range;
use std::time::{Duration, Instant};

use rocksdb::DB;

use crate::compaction::compact;
use crate::txn::MAX_POINT_DELETES;
use crate::usage::Usage;
use crate::{Effect, Result};

/// The threshold for reclaiming is the larger of `WORTHWHILE_BYTES` and the state's size divided by
/// `WORTHWHILE_SHARE`. Freeing less is not worth the cost of rewriting files.
pub(crate) const WORTHWHILE_BYTES: u64 = 8 << 20;
const WORTHWHILE_SHARE: u64 = 16;
/// The approximate size of a reference to a blob. RocksDB's size for a range counts only tables, so
/// dividing that size by this one estimates the number of blobs in the range.
const REFERENCE_BYTES: u64 = 24;
/// The size of a stream's chunk. A blob's size is estimated as that of the average record, but
/// never as less than this.
const CHUNK_BYTES: u64 = 4 << 10;
/// After a full compaction, the next one waits for this many times as long as the last one took.
const PAUSE_FACTOR: u32 = 20;
/// How often a full compaction is due whatever the estimates say, since they miss some garbage,
/// such as overwritten blobs. The pause after the previous compaction still applies.
const ROUTINE_INTERVAL: Duration = Duration::from_hours(1);

/// The deletions since space was last reclaimed.
#[derive(Default)]
pub(crate) struct Deleted {
    pub(crate) keys: u64,
    pub(crate) ranges: Vec<Range<Vec<u8>>>,
    /// The state has just been opened, and may hold deletions that no one has counted.
    pub(crate) uncounted: bool,
}

impl Deleted {
    pub(crate) fn count(&mut self, effect: Effect<&[u8]>) {
        match effect {
            Effect::Put { .. } => {}
            Effect::Delete { .. } => self.keys += 1,
            Effect::DeleteRange { start, end } => self.ranges.push(start.to_vec()..end.to_vec()),
        }
    }

    pub(crate) fn add(&mut self, more: Self) {
        self.keys += more.keys;
        self.ranges.extend(more.ranges);
    }
}

pub(crate) struct Reclaimer {
    /// Two estimates: the bytes deleted since the last flush, and the bytes of blobs deleted since
    /// `compacted_at`.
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
            // The tables are smaller than the blobs, so compacting them costs less than it may
            // free.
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
            // Once deletions are in a table, RocksDB counts the data that they delete when it picks
            // tables to compact.
            db.flush()?;
            self.unflushed_bytes = 0;
        }
        // RocksDB ignores blobs when it picks tables, so only a full compaction frees deleted
        // blobs.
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

/// Merges ranges that touch or overlap, such as those left by trimming a stream a little at a time.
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
