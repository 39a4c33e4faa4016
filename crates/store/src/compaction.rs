//! Compactions that we ask for, beside those that RocksDB schedules.

use rocksdb::{BottommostLevelCompaction, CompactOptions, DB, properties};

use crate::{KeyRange, Result};

/// Compacts the tables between two keys, or all of them. Returns whether that succeeded.
pub(crate) fn compact(db: &DB, start: Option<&[u8]>, end: Option<&[u8]>) -> Result<bool> {
    succeeds(db, || db.compact_range(start, end))
}

/// Also rewrites the last level, to which a table may have been moved with its tombstones.
pub(crate) fn compact_to_the_bottom(db: &DB, range: &KeyRange) -> Result<bool> {
    let mut options = CompactOptions::default();
    options.set_bottommost_level_compaction(BottommostLevelCompaction::ForceOptimized);
    succeeds(db, || db.compact_range_opt(Some(&*range.start), Some(&*range.end), &options))
}

fn succeeds(db: &DB, compaction: impl FnOnce()) -> Result<bool> {
    // RocksDB's C interface returns no status, so a failure is detected by the count of errors.
    let errors = || db.property_int_value(properties::BACKGROUND_ERRORS);
    let before = errors()?;
    compaction();
    let succeeded = errors()? == before;
    if !succeeded {
        tracing::warn!(cause_in = ?db.path().join("LOG"), "a compaction failed; it will be tried again");
    }
    Ok(succeeded)
}
