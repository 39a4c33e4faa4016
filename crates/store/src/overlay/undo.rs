//! Takes back writes to a layer.
//!
//! A record in the log takes more memory than the write that it undoes. So once the log is long
//! beside its layer, it ends with a copy of the layer, and later writes need no record. A command
//! that writes a million keys therefore has a log of a few hundred.

use std::collections::BTreeSet;

use bytes::Bytes;

use super::cache::Cache;
use crate::Key;
use crate::layer::{Layer, Slot};

/// Until the log is this long, adding a record for every write is cheaper than checking whether the
/// key already has one.
const SHORT_LOG: usize = 64;
/// A shorter log never ends with a copy.
const MIN_RECORDS_TO_COPY: usize = 256;

#[derive(Debug)]
pub(super) enum Undo {
    Restore { key: Key, previous: Option<Slot> },
    Truncate { key: Key, len: usize },
    Unmerge { start: Bytes, replaced: Vec<(Bytes, Bytes)> },
}

#[derive(Debug, Default)]
pub(super) struct UndoLog {
    records: Vec<Undo>,
    /// Keys that `records` is known to restore. Without this, a command that rewrites one value a
    /// million times would keep every version.
    restorable: BTreeSet<Key>,
    /// The layer as it was after the last record.
    copy: Option<Layer>,
}

impl UndoLog {
    pub(super) fn record(&mut self, undo: Undo) {
        let is_needed = match &undo {
            _ if self.copy.is_some() => false,
            _ if self.records.len() < SHORT_LOG => true,
            Undo::Restore { key, .. } => self.restorable.insert(key.clone()),
            Undo::Truncate { key, .. } => !self.restorable.contains(key),
            Undo::Unmerge { .. } => true,
        };
        if is_needed {
            self.records.push(undo);
        }
    }

    /// Ends the log with a copy of `layer`, if that costs about what the records so far have. Every
    /// write to the layer must have been recorded.
    pub(super) fn copy_if_long(&mut self, layer: &Layer) {
        let entries = layer.points.clone_cost() + layer.deleted_ranges.len();
        if self.copy.is_none() && self.records.len() >= MIN_RECORDS_TO_COPY.max(entries / 2) {
            self.copy = Some(layer.clone());
        }
    }

    /// Moves the content of a `later` log to the end of this one.
    pub(super) fn absorb(&mut self, later: &mut Self) {
        later.records.drain(..).for_each(|undo| self.record(undo));
        self.copy = self.copy.take().or(later.copy.take());
    }

    pub(super) fn clear(&mut self) {
        self.records.clear();
        self.restorable.clear();
        self.copy = None;
    }

    /// Takes back all the writes, and leaves the log empty.
    pub(super) fn revert(&mut self, layer: &mut Layer, cache: &mut Cache) {
        if let Some(copy) = self.copy.take() {
            *layer = copy;
            cache.clear();
        }
        for undo in self.records.drain(..).rev() {
            match &undo {
                Undo::Restore { key, .. } | Undo::Truncate { key, .. } => cache.forget(key),
                Undo::Unmerge { .. } => cache.clear(),
            }
            match undo {
                Undo::Restore { key, previous: Some(slot) } => _ = layer.points.insert(&key, slot),
                Undo::Restore { key, previous: None } => _ = layer.points.remove(&key),
                Undo::Truncate { key, len } => {
                    if let Some(Some(value)) = layer.points.get(&key) {
                        layer.points.insert(&key, Some(value.slice(..len)));
                    }
                }
                Undo::Unmerge { start, replaced } => {
                    layer.deleted_ranges.remove(&start);
                    layer.deleted_ranges.extend(replaced);
                }
            }
        }
        self.clear();
    }
}
