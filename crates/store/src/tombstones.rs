//! Clears tombstones out of the ranges that are scanned.
//!
//! Keys, fields and members are scanned in the order of their hashes, so a scan steps over every
//! tombstone that RocksDB has not yet compacted away. Scans report that wasted work here. Once it
//! has cost about as much as compacting their range would, the range is compacted.

use std::ops::Range;
use std::time::Instant;

use parking_lot::Mutex;
use rocksdb::DB;

use crate::{Key, KeyRange, Result, compaction};

/// Stepping over this many tombstones takes a few milliseconds.
const TOLERATED_STEPS: u64 = 10_000;
/// Compacting this many bytes takes about as long as one step.
const BYTES_PER_STEP: u64 = 64;
/// After a compaction, the next one waits for this many times as long as the last one took.
const PAUSE_FACTOR: u32 = 4;
const MAX_RANGES: usize = 64;

#[derive(Default)]
pub(crate) struct Tombstones(Mutex<State>);

#[derive(Default)]
struct State {
    ranges: Vec<Scanned>,
    paused_until: Option<Instant>,
}

/// The scans that had the same upper bound, such as those of one database's keys.
struct Scanned {
    bound: Key,
    visited: KeyRange,
    wasted_steps: u64,
}

impl Tombstones {
    pub(crate) fn report(&self, bound: &Key, visited: KeyRange, wasted_steps: u64) {
        let ranges = &mut self.0.lock().ranges;
        if let Some(known) = ranges.iter_mut().find(|it| it.bound == *bound) {
            let Range { start, end } = std::mem::take(&mut known.visited);
            known.visited = start.min(visited.start)..end.max(visited.end);
            known.wasted_steps += wasted_steps;
            return;
        }
        if ranges.len() == MAX_RANGES {
            ranges.sort_unstable_by_key(|it| std::cmp::Reverse(it.wasted_steps));
            ranges.truncate(MAX_RANGES / 2);
        }
        ranges.push(Scanned { bound: bound.clone(), visited, wasted_steps });
    }

    /// Whether [`Self::clear`] may find something to do. This does not touch the disk.
    pub(crate) fn are_due(&self) -> bool {
        let state = self.0.lock();
        state.paused_until.is_none_or(|until| until <= Instant::now())
            && state.ranges.iter().any(|it| it.wasted_steps >= TOLERATED_STEPS)
    }

    pub(crate) fn clear(&self, db: &DB) -> Result<()> {
        let started = Instant::now();
        let is_costly = |it: &mut Scanned| it.wasted_steps >= TOLERATED_STEPS;
        let costly = Vec::from_iter(self.0.lock().ranges.extract_if(.., is_costly));
        for Scanned { bound, visited, wasted_steps } in costly {
            let range = rocksdb::Range::new(&visited.start, &visited.end);
            let bytes: u64 = db.get_approximate_sizes(&[range]).iter().sum();
            if wasted_steps < bytes / BYTES_PER_STEP {
                self.report(&bound, visited, wasted_steps);
            } else {
                compaction::compact_to_the_bottom(db, &visited)?;
            }
        }
        self.0.lock().paused_until = Some(Instant::now() + started.elapsed() * PAUSE_FACTOR);
        Ok(())
    }
}
