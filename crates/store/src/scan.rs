//! Iterates over the overlay and RocksDB as one map.

use std::ops::Range;

use bytes::Bytes;
use rocksdb::DBRawIterator;
use rocksdb::perf::{PerfContext, PerfMetric, PerfStatsLevel, set_perf_stats};

use crate::{Key, KeyRange, Overlay, Purpose, Result, View};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Direction {
    Forward,
    Backward,
}

impl Direction {
    fn precedes(self, a: &[u8], b: &[u8]) -> bool {
        match self {
            Self::Forward => a < b,
            Self::Backward => a > b,
        }
    }
}

thread_local! {
    static COUNTERS: PerfContext = {
        set_perf_stats(PerfStatsLevel::EnableCount);
        PerfContext::default()
    };
}

/// How many tombstones this thread's iterators have ever stepped over.
fn tombstones_passed() -> u64 {
    COUNTERS.with(|counters| counters.metric(PerfMetric::InternalDeleteSkippedCount))
}

/// Yields keys and values.
pub struct Scan<'a> {
    view: &'a View<'a>,
    overlay: &'a Overlay,
    direction: Direction,
    start: Key,
    /// The keys not yet visited.
    remaining: KeyRange,
    /// RocksDB's iterator. It is advanced only when the next key is asked for, since one step may
    /// cross many tombstones.
    applied: Option<DBRawIterator<'a>>,
    /// The tombstones stepped over, less the keys found.
    wasted_steps: i64,
}

impl<'a> Scan<'a> {
    pub(crate) fn new(
        view: &'a View<'a>,
        overlay: &'a Overlay,
        range: KeyRange,
        direction: Direction,
    ) -> Self {
        let start = range.start.clone();
        Self { view, overlay, direction, start, remaining: range, applied: None, wasted_steps: 0 }
    }

    fn step(&mut self) -> Result<Option<(Bytes, Bytes)>> {
        while !self.remaining.is_empty() {
            let (view, in_overlay) = (self.view, self.next_in_overlay());
            let (_turn, before) = (view.take_turn()?, tombstones_passed());
            self.advance_applied()?;
            let passed = tombstones_passed() - before;
            view.count(|reads| reads.tombstones += passed);
            self.wasted_steps += passed as i64 - 1;

            let applied = self.applied.as_ref().and_then(DBRawIterator::key);
            let (key, applied_value) = match (in_overlay, applied) {
                (Some(key), Some(applied)) if !self.direction.precedes(applied, key) => (key, None),
                (_, Some(key)) => (key, self.applied.as_ref().and_then(DBRawIterator::value)),
                (Some(key), None) => (key, None),
                (None, None) => break,
            };
            view.reserve(Purpose::Value, key.len())?;
            let applied_value = applied_value.map(|value| view.copy(value)).transpose()?;
            let key = Bytes::copy_from_slice(key);
            match self.direction {
                Direction::Forward => self.remaining.start = Key::from(&*key).successor(),
                Direction::Backward => self.remaining.end = Key::from(&*key),
            }
            if let Some(value) = self.overlay.get(&key).unwrap_or(applied_value) {
                return Ok(Some((key, value)));
            }
        }
        Ok(None)
    }

    fn next_in_overlay(&self) -> Option<&'a [u8]> {
        let layers = self.overlay.layers().map(|layer| layer.keys_in(&self.remaining));
        match self.direction {
            Direction::Forward => layers.filter_map(|mut keys| keys.next()).min(),
            Direction::Backward => layers.filter_map(|mut keys| keys.next_back()).max(),
        }
    }

    /// Moves RocksDB's iterator to its first remaining key that no range delete hides.
    fn advance_applied(&mut self) -> Result<()> {
        let forward = self.direction == Direction::Forward;
        let applied = self.applied.get_or_insert_with(|| {
            let mut iterator = self.view.iterator(&self.remaining);
            if forward {
                iterator.seek_to_first()
            } else {
                iterator.seek_to_last()
            }
            iterator
        });
        while let Some(key) = applied.key() {
            let hidden = self.overlay.layers().find_map(|layer| layer.deleted_range_around(key));
            let visited = *key < *self.remaining.start || *key >= *self.remaining.end;
            match hidden {
                Some(Range { end, .. }) if forward => applied.seek(end),
                Some(Range { start, .. }) if key != start => applied.seek_for_prev(start),
                Some(_) => applied.prev(),
                None if !visited => break,
                None if forward => applied.next(),
                None => applied.prev(),
            }
        }
        applied.status().map_err(|error| self.view.failure(error))
    }
}

impl Drop for Scan<'_> {
    /// Only forward scans meet tombstones.
    fn drop(&mut self) {
        if self.wasted_steps > 0 && self.direction == Direction::Forward {
            let (bound, reached) = (&self.remaining.end, self.applied.as_ref());
            let end = reached.and_then(DBRawIterator::key).map_or_else(|| bound.clone(), Key::from);
            let visited = std::mem::take(&mut self.start)..end;
            self.view.state.tombstones.report(bound, visited, self.wasted_steps as u64);
        }
    }
}

impl Iterator for Scan<'_> {
    type Item = Result<(Bytes, Bytes)>;

    fn next(&mut self) -> Option<Self::Item> {
        self.step().transpose()
    }
}
