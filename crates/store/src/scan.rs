//! Iterates over the overlay and RocksDB as one map.

use std::ops::Range;

use bytes::Bytes;
use rocksdb::DBRawIterator;

use crate::{Key, KeyRange, Overlay, Result, View};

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

/// Yields keys and values.
pub struct Scan<'a> {
    view: &'a View<'a>,
    overlay: &'a Overlay,
    direction: Direction,
    /// The keys not yet visited.
    remaining: KeyRange,
    /// RocksDB's iterator. It is advanced only when the next key is asked for, since one step may
    /// cross many tombstones.
    applied: Option<DBRawIterator<'a>>,
}

impl<'a> Scan<'a> {
    pub(crate) fn new(
        view: &'a View<'a>,
        overlay: &'a Overlay,
        range: KeyRange,
        direction: Direction,
    ) -> Self {
        Self { view, overlay, direction, remaining: range, applied: None }
    }

    fn step(&mut self) -> Result<Option<(Bytes, Bytes)>> {
        while !self.remaining.is_empty() {
            let in_overlay = self.next_in_overlay();
            self.advance_applied()?;
            let applied = self.applied.as_ref().and_then(DBRawIterator::key);
            let (key, applied_value) = match (in_overlay, applied) {
                (Some(key), Some(applied)) if !self.direction.precedes(applied, &key) => {
                    (key, None)
                }
                (_, Some(key)) => {
                    let value = self.applied.as_ref().and_then(DBRawIterator::value);
                    self.view.count(0, value.map_or(0, <[u8]>::len));
                    (Bytes::copy_from_slice(key), value.map(Bytes::copy_from_slice))
                }
                (Some(key), None) => (key, None),
                (None, None) => break,
            };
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

    fn next_in_overlay(&self) -> Option<Bytes> {
        let layers = self.overlay.layers().map(|layer| layer.keys_in(&self.remaining));
        match self.direction {
            Direction::Forward => layers.filter_map(|mut keys| keys.next()).min().cloned(),
            Direction::Backward => layers.filter_map(|mut keys| keys.next_back()).max().cloned(),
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
                Some(Range { start, .. }) if *key != **start => applied.seek_for_prev(start),
                Some(_) => applied.prev(),
                None if !visited => break,
                None if forward => applied.next(),
                None => applied.prev(),
            }
        }
        Ok(applied.status()?)
    }
}

impl Iterator for Scan<'_> {
    type Item = Result<(Bytes, Bytes)>;

    fn next(&mut self) -> Option<Self::Item> {
        self.step().transpose()
    }
}
