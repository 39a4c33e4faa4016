//! Gives back the disk space of what has been deleted.
//!
//! RocksDB frees space only as later writes push deletions down through its files. A queue that
//! was drained and then left alone would keep its size for ever.

use std::ops::Range;

use rocksdb::{DB, properties};

use crate::Result;

/// Less than this, or than this share of the state, is not worth the writing.
const WORTHWHILE_BYTES: u64 = 8 << 20;
const WORTHWHILE_SHARE: u64 = 16;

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
        let property = |name| db.property_int_value(name).map(Option::unwrap_or_default);
        let state_bytes = property(properties::LIVE_SST_FILES_SIZE)?;
        let record_bytes = state_bytes / property(properties::ESTIMATE_NUM_KEYS)?.max(1);
        let worthwhile = WORTHWHILE_BYTES.max(state_bytes / WORTHWHILE_SHARE);

        let mut bytes = self.earlier_bytes.saturating_add(self.keys.saturating_mul(record_bytes));
        for Range { start, end } in joined(self.ranges) {
            match db.get_approximate_sizes(&[rocksdb::Range::new(&start, &end)]).iter().sum() {
                large if large >= worthwhile => db.compact_range(Some(start), Some(end)),
                small => bytes = bytes.saturating_add(small),
            }
        }
        if bytes < worthwhile {
            return Ok(bytes);
        }
        // Once deletions are in a file, RocksDB weighs that file by what they delete.
        db.flush()?;
        Ok(0)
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
