//! Some writes, in memory and in the order of their keys.

mod effect;
mod filter;
mod points;

use std::collections::BTreeMap;
use std::ops::Bound::{Included, Unbounded};
use std::ops::Range;

use bytes::Bytes;

pub use self::effect::Effect;
pub(crate) use self::effect::{effect_size, record_size};
use self::points::Points;
pub(crate) use self::points::Slot;
use crate::KeyRange;

#[derive(Clone, Debug, Default)]
pub(crate) struct Layer {
    /// The end of each deleted range, by its start. No two of them overlap. These deletions take
    /// effect before all of `points`, so they do not hide a point.
    pub(crate) deleted_ranges: BTreeMap<Bytes, Bytes>,
    pub(crate) points: Points,
}

impl Layer {
    /// The key's value or deletion, or `None` if this layer says nothing about it.
    pub(crate) fn get(&self, key: &[u8]) -> Option<Slot> {
        self.points.get(key).or_else(|| self.deleted_range_around(key).map(|_| None))
    }

    pub(crate) fn deleted_range_around(&self, key: &[u8]) -> Option<Range<&[u8]>> {
        let (start, end) = self.last_range_through(key)?;
        (*key < **end).then_some(start..end)
    }

    pub(crate) fn keys_in<'a>(
        &'a self,
        range: &KeyRange,
    ) -> impl DoubleEndedIterator<Item = &'a [u8]> {
        self.points.keys(&range.start, &range.end)
    }

    /// Merges `range` with the deleted ranges that it overlaps. Returns the start of the merged
    /// range, and the ranges that it replaces.
    pub(crate) fn add_deleted_range(&mut self, range: &KeyRange) -> (Bytes, Vec<(Bytes, Bytes)>) {
        let [mut start, mut end] = [&range.start, &range.end].map(|it| Bytes::copy_from_slice(it));
        let mut replaced = Vec::new();
        while let Some((other_start, other_end)) = self.last_range_through(&range.end)
            && **other_end >= *range.start
        {
            (start, end) = (start.min(other_start.clone()), end.max(other_end.clone()));
            replaced.extend(self.deleted_ranges.remove_entry(&other_start.clone()));
        }
        self.deleted_ranges.insert(start.clone(), end);
        (start, replaced)
    }

    /// The deleted ranges, and then the points in the order of their keys.
    pub(crate) fn effects(&self) -> impl Iterator<Item = Effect<&[u8]>> + Clone {
        let ranges = self.deleted_ranges.iter();
        let ranges = ranges.map(|(start, end)| Effect::DeleteRange { start: &**start, end });
        ranges.chain(self.points.iter().map(|(key, value)| match value {
            Some(value) => Effect::Put { key, value },
            None => Effect::Delete { key },
        }))
    }

    fn last_range_through(&self, key: &[u8]) -> Option<(&Bytes, &Bytes)> {
        self.deleted_ranges.range::<[u8], _>((Unbounded, Included(key))).next_back()
    }
}
