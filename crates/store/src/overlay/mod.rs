//! Writes that are not applied yet.
//!
//! The overlay is a stack of layers, one for each batch. The top one is *open*: commands write to
//! it, and can be rolled back. Those below are *sealed*: proposed, and not yet applied.

mod cache;
mod undo;

use std::cell::RefCell;
use std::collections::VecDeque;

use self::cache::Cache;
use self::undo::{Undo, UndoLog};
use crate::layer::{Layer, Slot, effect_size, record_size};
use crate::{Effect, Key, KeyRange, Result};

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
    undo: UndoLog,
    /// The innermost is last.
    scopes: Vec<Scope>,
    cache: RefCell<Cache>,
}

/// The undo log of several commands that may be rolled back together, up to the last savepoint.
#[derive(Debug, Default)]
struct Scope {
    totals: Totals,
    undo: UndoLog,
}

impl Overlay {
    /// An overlay that remembers up to `bytes` of what it has read and written. Every later change to
    /// the keys that are read through it must come from it.
    pub fn with_cache(bytes: usize) -> Self {
        Self { cache: Cache::new(bytes).into(), ..Self::default() }
    }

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
        if let Some(scope) = self.scopes.last_mut() {
            scope.undo.absorb(&mut self.undo);
            scope.undo.copy_if_long(&self.open);
        }
        self.undo.clear();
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
        self.undo.revert(&mut self.open, self.cache.get_mut());
        self.totals = self.totals_at_savepoint;
    }

    /// Closes the open layer, and returns its effects.
    pub fn seal(&mut self) -> impl Iterator<Item = Effect<&[u8]>> + Clone {
        self.sealed.push_back(std::mem::take(&mut self.open));
        self.totals = Totals::default();
        self.savepoint();
        self.sealed.back().into_iter().flat_map(Layer::effects)
    }

    /// Frees the sealed layers early. Nothing may be read through the overlay until they are
    /// all applied.
    pub fn free_sealed(&mut self) {
        self.sealed.iter_mut().for_each(|layer| *layer = Layer::default());
    }

    /// Forgets the oldest sealed layer, now that it is applied.
    pub fn retire(&mut self) {
        self.sealed.pop_front();
    }

    /// The layers, newest first.
    pub(crate) fn layers(&self) -> impl Iterator<Item = &Layer> {
        std::iter::once(&self.open).chain(self.sealed.iter().rev())
    }

    /// The overlay's value or deletion for `key`, or `None` if the key must be read from a view.
    pub(crate) fn get(&self, key: &[u8]) -> Option<Slot> {
        self.layers().find_map(|layer| layer.get(key))
    }

    /// The value of `key`, which `read_applied` finds if the overlay does not know it.
    pub(crate) fn get_or(
        &self,
        key: &[u8],
        read_applied: impl FnOnce() -> Result<Slot>,
    ) -> Result<Slot> {
        let mut cache = self.cache.borrow_mut();
        if let Some(slot) = cache.get(key) {
            return Ok(slot);
        }
        let slot = self.get(key).map_or_else(read_applied, Ok)?;
        cache.offer(key, &slot);
        Ok(slot)
    }

    pub(crate) fn set(&mut self, key: &[u8], slot: Slot, urgent: bool) {
        self.totals.urgent_writes += u64::from(urgent);
        self.totals.has_lazy_writes |= !urgent;
        self.totals.bytes += record_size(key, &slot);
        self.cache.get_mut().update(key, &slot);
        let previous = self.open.points.insert(key, slot);
        self.totals.bytes -= previous.as_ref().map_or(0, |slot| record_size(key, slot));
        self.undo.record(Undo::Restore { key: key.into(), previous });
        self.undo.copy_if_long(&self.open);
    }

    /// Appends to a value in the open layer. Returns false if the layer has no such value, or if
    /// the result would be longer than `max_len`.
    pub(crate) fn extend(&mut self, key: &[u8], more: &[u8], max_len: usize) -> bool {
        // With the cache's reference gone, no copy is made unless a reader holds the value.
        self.cache.get_mut().forget(key);
        let Some(len) = self.open.points.extend(key, more, max_len) else { return false };
        self.undo.record(Undo::Truncate { key: key.into(), len });
        self.totals.bytes += more.len();
        self.totals.urgent_writes += 1;
        true
    }

    pub(crate) fn delete_range(&mut self, range: &KeyRange) {
        self.cache.get_mut().clear();
        while let Some(key) = { self.open.keys_in(range).next().map(Key::from) } {
            let previous = self.open.points.remove(&key);
            self.totals.bytes -= previous.as_ref().map_or(0, |slot| record_size(&key, slot));
            self.undo.record(Undo::Restore { key, previous });
            self.undo.copy_if_long(&self.open);
        }
        let (start, replaced) = self.open.add_deleted_range(range);
        self.undo.record(Undo::Unmerge { start, replaced });
        self.undo.copy_if_long(&self.open);
        self.totals.bytes += effect_size(&range.start, &range.end);
        self.totals.urgent_writes += 1;
    }
}
