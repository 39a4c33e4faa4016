//! The writes of one batch.

use std::collections::BTreeMap;
use std::ops::{Bound, Range};

use bytes::Bytes;

use super::effect::Effect;
use crate::KeyRange;

/// A value, or `None` for a deletion.
pub(crate) type Slot = Option<Bytes>;

#[derive(Clone, Debug, Default)]
pub(crate) struct Layer {
    /// These deletions take effect before all of `points`, so they do not hide a point.
    pub(crate) deleted_ranges: Vec<Range<Bytes>>,
    pub(crate) points: BTreeMap<Bytes, Slot>,
}

impl Layer {
    pub(crate) fn deleted_range_around(&self, key: &[u8]) -> Option<&Range<Bytes>> {
        self.deleted_ranges.iter().find(|range| *range.start <= *key && *key < *range.end)
    }

    pub(crate) fn keys_in(&self, range: &KeyRange) -> impl DoubleEndedIterator<Item = &Bytes> {
        let bounds = (Bound::Included(&*range.start), Bound::Excluded(&*range.end));
        self.points.range::<[u8], _>(bounds).map(|(key, _)| key)
    }

    pub(super) fn effects(&self) -> impl Iterator<Item = Effect<&[u8]>> + Clone {
        let ranges = self.deleted_ranges.iter();
        let ranges = ranges.map(|it| Effect::DeleteRange { start: &*it.start, end: &*it.end });
        ranges.chain(self.points.iter().map(|(key, slot)| match slot {
            Some(value) => Effect::Put { key: &**key, value: &**value },
            None => Effect::Delete { key: &**key },
        }))
    }
}
