//! Keeps long values, such as the chunks of a backlog, in *blob files* outside RocksDB's tables.
//!
//! A value of at least [`MIN_BLOB_BYTES`] that lives until a flush is written to a blob file.
//! Compactions copy only a reference to the value, so a backlog is not rewritten however large it
//! grows.
//!
//! RocksDB deletes a blob file once all the values in the file have been deleted, which suits a
//! queue. But a few long-lived values can keep many files alive, and the dead values in those files
//! are *garbage*. When garbage exceeds both a quarter of the state and 8 MiB, [`collect`] moves the
//! live values out of the oldest files so that the files can be deleted. The threshold is lower
//! while the disk is nearly full: see [`crate::Store::compact`].
//!
//! Garbage is not collected while a backup or a snapshot is being sent. The checkpoint's hard links
//! would keep the old files on disk, so collecting would only use more space.

use std::thread::sleep;
use std::time::{Duration, Instant};

use rocksdb::{Cache, DB, DBCompressionType, Options};

use crate::Result;
use crate::usage::Usage;

/// Larger than a page of a [`crate::Tree`]. Pages change often, so they should stay in the tables.
const MIN_BLOB_BYTES: u64 = 1280;
/// How many blob files one compaction may empty. The disk needs room to copy their live values.
const FILES_PER_STEP: f64 = 4.0;
/// The time limit of one [`collect`]. It is short because the share of files to rewrite is computed
/// only at the start, and because new deletions may be waiting to be reclaimed.
const MAX_COLLECTING_TIME: Duration = Duration::from_secs(2);
const POLL_INTERVAL: Duration = Duration::from_millis(20);

pub(crate) fn enable(mut options: Options, file_bytes: u64, cache: &Cache) -> Result<Options> {
    options.set_enable_blob_files(true);
    options.set_min_blob_size(MIN_BLOB_BYTES);
    options.set_blob_file_size(file_bytes);
    options.set_blob_compression_type(DBCompressionType::Lz4);
    options.set_blob_cache(cache);
    options.set_blob_gc_force_threshold(0.0);
    // A backlog is read in order, a value at a time, so it needs the kernel's read-ahead.
    options.set_advise_random_on_open(false);
    // At this level LZ4 skips incompressible data in half the time, and JSON is about 5% larger.
    Ok(options.get_options_from_string("blob_compression_opts={level=-4}")?)
}

/// If blob files hold more than `tolerated` bytes of garbage, rewrites the oldest files until half
/// that much is left, the time is up, or `may` returns false. Returns whether the garbage is now
/// within `tolerated`.
///
/// RocksDB's collector is off at other times, since it moves old values whether or not there is
/// any garbage among them.
pub(crate) fn collect(db: &DB, tolerated: u64, may: impl Fn() -> bool) -> Result<bool> {
    let usage = Usage::of(db)?;
    if usage.blob_garbage <= tolerated || !may() {
        return Ok(usage.blob_garbage <= tolerated);
    }
    let share = (FILES_PER_STEP / usage.blob_files as f64).min(1.0).to_string();
    let switch = |on| {
        db.set_options(&[
            ("blob_garbage_collection_age_cutoff", &share),
            ("enable_blob_garbage_collection", on),
        ])
    };
    switch("true")?;
    let started = Instant::now();
    while Usage::of(db)?.blob_garbage > tolerated / 2
        && started.elapsed() < MAX_COLLECTING_TIME
        && may()
    {
        sleep(POLL_INTERVAL);
    }
    switch("false")?;
    Ok(Usage::of(db)?.blob_garbage <= tolerated)
}
