//! Writes that RocksDB does not have yet.
//!
//! The overlay is a stack of layers, one for each batch. The top one is *open*: commands write to
//! it, and can be rolled back. Those below are *sealed*: proposed, and not yet applied.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::ops::{Bound, Range};

use bytes::{Bytes, BytesMut};

use crate::{Key, KeyRange};

/// The bytes that an effect takes in a log entry, in addition to its key and value.
const EFFECT_OVERHEAD: usize = 16;

/// Until the undo log is this long, adding a record for every write is cheaper than checking
/// whether the key already has one.
const SHORT_UNDO_LOG: usize = 64;

/// One blind write.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Effect {
    Put { key: Bytes, value: Bytes },
    Delete { key: Bytes },
    DeleteRange { start: Bytes, end: Bytes },
}

impl Effect {
    pub fn put(key: &[u8], value: impl Into<Bytes>) -> Self {
        Self::Put { key: Bytes::copy_from_slice(key), value: value.into() }
    }

    pub fn delete(key: &[u8]) -> Self {
        Self::Delete { key: Bytes::copy_from_slice(key) }
    }

    /// An upper bound on the effect's size in a log entry, or in a write to RocksDB.
    pub(crate) fn size(&self) -> usize {
        match self {
            Self::Put { key, value } => effect_size(key, value),
            Self::Delete { key } => effect_size(key, &[]),
            Self::DeleteRange { start, end } => effect_size(start, end),
        }
    }
}

/// A value, or `None` for a deletion.
pub(crate) type Slot = Option<Bytes>;

#[derive(Debug, Default)]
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
}

#[derive(Debug)]
enum Undo {
    Restore { key: Key, previous: Option<Slot> },
    Truncate { key: Key, len: usize },
    DropRange,
}

/// The open layer's totals, which a rollback restores.
#[derive(Clone, Copy, Debug, Default)]
struct Totals {
    bytes: usize,
    urgent_writes: u64,
    has_lazy_writes: bool,
}

#[derive(Debug, Default)]
pub struct Overlay {
    sealed: VecDeque<Layer>,
    open: Layer,
    totals: Totals,
    totals_at_savepoint: Totals,
    undo: Vec<Undo>,
    /// Keys that `undo` is known to restore. Without this, a command that rewrites one value a
    /// million times would keep every version.
    restorable: BTreeSet<Key>,
    /// The innermost is last.
    scopes: Vec<Scope>,
}

/// The undo log of several commands that may be rolled back together, up to the last savepoint.
#[derive(Debug, Default)]
struct Scope {
    totals: Totals,
    undo: Vec<Undo>,
    restorable: BTreeSet<Key>,
}

impl Overlay {
    /// About how many bytes the open layer's effects take.
    pub fn open_bytes(&self) -> usize {
        self.totals.bytes
    }

    /// By how much [`Self::open_bytes`] has grown since the last savepoint.
    pub(crate) fn bytes_since_savepoint(&self) -> usize {
        self.totals.bytes.saturating_sub(self.totals_at_savepoint.bytes)
    }

    /// Whether the open layer has writes that need a batch before long, though not at once.
    pub fn has_lazy_writes(&self) -> bool {
        self.totals.has_lazy_writes
    }

    /// How many writes to the open layer must be durable before a reply may reveal them. That is
    /// every write except the lazy ones.
    pub fn urgent_writes(&self) -> u64 {
        self.totals.urgent_writes
    }

    /// Keeps what has been written so far.
    pub fn savepoint(&mut self) {
        if let Some(Scope { undo, restorable, .. }) = self.scopes.last_mut() {
            undo.extend(self.undo.drain(..).filter(|undo| match undo {
                Undo::Restore { key, .. } => restorable.insert(key.clone()),
                Undo::Truncate { key, .. } => !restorable.contains(key),
                Undo::DropRange => true,
            }));
        }
        self.undo.clear();
        self.restorable.clear();
        self.totals_at_savepoint = self.totals;
    }

    /// Starts a scope. [`Self::end_scope`] makes all the scope's writes revertible again, even
    /// those that a savepoint has kept. Scopes nest.
    pub fn begin_scope(&mut self) {
        self.savepoint();
        self.scopes.push(Scope { totals: self.totals, ..Scope::default() });
    }

    pub fn is_in_scope(&self) -> bool {
        !self.scopes.is_empty()
    }

    /// Makes the whole scope count as written since the last savepoint.
    pub fn end_scope(&mut self) {
        self.savepoint();
        if let Some(scope) = self.scopes.pop() {
            (self.undo, self.totals_at_savepoint) = (scope.undo, scope.totals);
        }
    }

    /// Counts as an urgent write, for something that needs a batch though it changes no key.
    pub fn require_batch(&mut self) {
        self.totals.urgent_writes += 1;
    }

    /// Marks the writes since the last savepoint as needing no batch of their own: they go with the
    /// next batch, whenever that is. This suits bookkeeping that a new leader can simply redo.
    pub fn defer(&mut self) {
        self.totals = Totals { bytes: self.totals.bytes, ..self.totals_at_savepoint };
    }

    /// Takes back what has been written since the last savepoint.
    pub fn rollback(&mut self) {
        while let Some(undo) = self.undo.pop() {
            match undo {
                Undo::Restore { key, previous: Some(slot) } => {
                    self.open.points.insert(Bytes::copy_from_slice(&key), slot);
                }
                Undo::Restore { key, previous: None } => {
                    self.open.points.remove(&*key);
                }
                Undo::Truncate { key, len } => {
                    if let Some(Some(value)) = self.open.points.get_mut(&*key) {
                        value.truncate(len);
                    }
                }
                Undo::DropRange => {
                    self.open.deleted_ranges.pop();
                }
            }
        }
        self.restorable.clear();
        self.totals = self.totals_at_savepoint;
    }

    /// Closes the open layer, and returns its effects.
    pub fn seal(&mut self) -> Vec<Effect> {
        let layer = std::mem::take(&mut self.open);
        let ranges = layer.deleted_ranges.iter().cloned();
        let ranges = ranges.map(|Range { start, end }| Effect::DeleteRange { start, end });
        let points = layer.points.iter().map(|(key, slot)| match slot {
            Some(value) => Effect::Put { key: key.clone(), value: value.clone() },
            None => Effect::Delete { key: key.clone() },
        });
        let effects = ranges.chain(points).collect();
        self.sealed.push_back(layer);
        self.totals = Totals::default();
        self.savepoint();
        effects
    }

    /// Forgets the oldest sealed layer, now that RocksDB has it.
    pub fn retire(&mut self) {
        self.sealed.pop_front();
    }

    /// The layers, newest first.
    pub(crate) fn layers(&self) -> impl Iterator<Item = &Layer> {
        std::iter::once(&self.open).chain(self.sealed.iter().rev())
    }

    /// The overlay's value or deletion for `key`, or `None` if the key must be read from RocksDB.
    pub(crate) fn get(&self, key: &[u8]) -> Option<Slot> {
        self.layers().find_map(|layer| match layer.points.get(key) {
            Some(slot) => Some(slot.clone()),
            None => layer.deleted_range_around(key).map(|_| None),
        })
    }

    pub(crate) fn set(&mut self, key: &[u8], slot: Slot, urgent: bool) {
        self.totals.urgent_writes += u64::from(urgent);
        self.totals.has_lazy_writes |= !urgent;
        self.totals.bytes += size(key, &slot);
        let previous = match self.open.points.get_mut(key) {
            Some(previous) => Some(std::mem::replace(previous, slot)),
            None => self.open.points.insert(Bytes::copy_from_slice(key), slot),
        };
        self.totals.bytes -= previous.as_ref().map_or(0, |slot| size(key, slot));
        if self.undo.len() < SHORT_UNDO_LOG || self.restorable.insert(key.into()) {
            self.undo.push(Undo::Restore { key: key.into(), previous });
        }
    }

    /// Appends to a value in the open layer. Returns false if the layer has no such value, or if
    /// the result would be longer than `max_len`.
    pub(crate) fn extend(&mut self, key: &[u8], more: &[u8], max_len: usize) -> bool {
        let value = self.open.points.get_mut(key).and_then(Option::as_mut);
        let Some(value) = value.filter(|it| it.len() + more.len() <= max_len) else { return false };
        self.undo.push(Undo::Truncate { key: key.into(), len: value.len() });
        // No copy is made unless a reader still holds the value.
        let mut longer = BytesMut::from(std::mem::take(value));
        longer.extend_from_slice(more);
        *value = longer.freeze();
        self.totals.bytes += more.len();
        self.totals.urgent_writes += 1;
        true
    }

    pub(crate) fn delete_range(&mut self, range: &KeyRange) {
        for key in self.open.keys_in(range).cloned().collect::<Vec<_>>() {
            let previous = self.open.points.remove(&key);
            self.totals.bytes -= previous.as_ref().map_or(0, |slot| size(&key, slot));
            self.undo.push(Undo::Restore { key: Key::from(&*key), previous });
        }
        let copy = |key: &[u8]| Bytes::copy_from_slice(key);
        self.open.deleted_ranges.push(copy(&range.start)..copy(&range.end));
        self.undo.push(Undo::DropRange);
        self.totals.bytes += effect_size(&range.start, &range.end);
        self.totals.urgent_writes += 1;
    }
}

fn size(key: &[u8], slot: &Slot) -> usize {
    effect_size(key, slot.as_deref().unwrap_or_default())
}

fn effect_size(key: &[u8], operand: &[u8]) -> usize {
    key.len() + operand.len() + EFFECT_OVERHEAD
}
