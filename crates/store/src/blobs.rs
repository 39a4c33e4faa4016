//! Long values, such as the chunks of a backlog, leave RocksDB's tables for *blob files*.
//!
//! The first compaction that meets a value moves it, and later ones carry only a reference. So a
//! backlog is rewritten once however large it grows. A blob file goes when nothing refers to it,
//! which suits a queue. A few values that stay can hold many files, and [`collect`] moves those.

use std::thread::sleep;
use std::time::{Duration, Instant};

use rocksdb::{Cache, DB, DBCompressionType, Options};

use crate::Result;
use crate::usage::Usage;

/// Above the pages of trees, which change often.
const MIN_BLOB_BYTES: u64 = 1280;
/// How many files one compaction may empty. It needs room for what stays of them.
const FILES_PER_STEP: f64 = 4.0;
/// Short, since the size of a step is set at the start, and deletions may be waiting.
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
    // Not at a flush: in a queue that keeps up, nothing lives until the next compaction.
    options = options.get_options_from_string("blob_file_starting_level=1")?;
    // LZ4 then gives up on random bytes in half the time, and leaves JSON about 5% larger.
    Ok(options.get_options_from_string("blob_compression_opts={level=-4}")?)
}

/// If blob files hold more garbage than is `tolerated`, rewrites the oldest for a while, as long
/// as it `may`. Returns whether the garbage is now tolerable.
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
