//! Iterates over the overlay, the buffer and RocksDB as one map.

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
    /// The first remaining key that is in memory, once it has been looked for.
    in_memory: Option<Option<&'a [u8]>>,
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
        let (applied, in_memory, wasted_steps) = Default::default();
        Self { view, overlay, direction, start, remaining: range, applied, in_memory, wasted_steps }
    }

    fn step(&mut self) -> Result<Option<(Bytes, Bytes)>> {
        while !self.remaining.is_empty() {
            let (view, in_memory) =
                (self.view, self.in_memory.unwrap_or_else(|| self.next_in_memory()));
            let (_turn, before) = (view.take_turn()?, tombstones_passed());
            self.advance_applied()?;
            let mut passed = tombstones_passed() - before;

            let applied = self.applied.as_ref().and_then(DBRawIterator::item);
            let is_first =
                |key: &&[u8]| applied.is_none_or(|(it, _)| !self.direction.precedes(it, key));
            self.in_memory = Some(in_memory).filter(|key| !key.as_ref().is_some_and(is_first));
            let record = match (in_memory.filter(is_first), applied) {
                (Some(key), _) => {
                    let buffered = || view.buffered.get(key).flatten().map(|it| view.copy(&it));
                    let value = self.overlay.get(key).map_or_else(|| buffered().transpose(), Ok)?;
                    passed += u64::from(value.is_none());
                    Some((key, value))
                }
                (None, Some((key, value))) => Some((key, Some(view.copy(value)?))),
                (None, None) => None,
            };
            view.count(|reads| reads.tombstones += passed);
            self.wasted_steps += passed as i64;
            let Some((key, value)) = record else { break };
            view.reserve(Purpose::Value, key.len())?;
            match self.direction {
                Direction::Forward => self.remaining.start = Key::from(key).successor(),
                Direction::Backward => self.remaining.end = Key::from(key),
            }
            if let Some(value) = value {
                self.wasted_steps -= 1;
                return Ok(Some((Bytes::copy_from_slice(key), value)));
            }
        }
        Ok(None)
    }

    fn next_in_memory(&self) -> Option<&'a [u8]> {
        let layers = self.overlay.layers().chain(self.view.buffered.layers());
        let layers = layers.map(|layer| layer.keys_in(&self.remaining));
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
