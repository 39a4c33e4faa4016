//! Gives back the disk space of what has been deleted.
//!
//! RocksDB frees space only as later writes push deletions down through its files. A queue that
//! was drained and then left alone would keep its size for ever.

use std::ops::Range;

use rocksdb::DB;

use crate::usage::Usage;
use crate::{Result, blobs};

/// Less than this, or than this share of the state, is not worth the writing.
const WORTHWHILE_BYTES: u64 = 8 << 20;
const WORTHWHILE_SHARE: u64 = 16;
/// Blob files may hold this share of garbage. Clearing it can mean rewriting all the rest.
const GARBAGE_SHARE: u64 = 4;

/// The deletions since space was last reclaimed.
#[derive(Default)]
pub(crate) struct Deleted {
    pub(crate) keys: u64,
    pub(crate) ranges: Vec<Range<Vec<u8>>>,
    /// About how much of the files the earlier ones cover.
    pub(crate) earlier_bytes: u64,
}

impl Deleted {
    /// Returns how many deleted bytes it has left for another time.
    pub(crate) fn reclaim(self, db: &DB) -> Result<u64> {
        let usage = Usage::of(db)?;
        let record_bytes = usage.total() / usage.keys.max(1);
        let worthwhile = WORTHWHILE_BYTES.max(usage.total() / WORTHWHILE_SHARE);
        // RocksDB measures only a range's tables, so its blobs are taken to be in proportion.
        let with_blobs = usage.total() as f64 / usage.tables.max(1) as f64;

        let mut bytes = self.earlier_bytes.saturating_add(self.keys.saturating_mul(record_bytes));
        for Range { start, end } in joined(self.ranges) {
            let tables = db.get_approximate_sizes(&[rocksdb::Range::new(&start, &end)]);
            match (tables.iter().sum::<u64>() as f64 * with_blobs) as u64 {
                large if large >= worthwhile => db.compact_range(Some(start), Some(end)),
                small => bytes = bytes.saturating_add(small),
            }
        }
        if bytes >= worthwhile {
            // Once deletions are in a file, RocksDB weighs that file by what they delete. It leaves
            // blobs out of that, but where those are most of the state, the tables are cheap.
            db.flush()?;
            if usage.blobs > usage.tables {
                db.compact_range(None::<&[u8]>, None::<&[u8]>);
            }
            bytes = 0;
        }
        blobs::collect(db, WORTHWHILE_BYTES.max(Usage::of(db)?.total() / GARBAGE_SHARE))?;
        Ok(bytes)
    }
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
