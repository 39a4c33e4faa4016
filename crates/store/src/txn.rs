//! What a command sees of the store: its own writes and all earlier ones, applied or not.

use std::collections::BTreeSet;

use bytes::Bytes;

use crate::{Direction, KeyRange, Overlay, Purpose, Result, Scan, View};

/// Up to this many keys are deleted one by one, since every range delete slows later reads.
pub(crate) const MAX_POINT_DELETES: usize = 256;
/// Finding them may visit this many keys, those that are deleted already included.
const MAX_VISITED: usize = 4 * MAX_POINT_DELETES;

pub struct Txn<'a> {
    view: &'a View<'a>,
    overlay: &'a mut Overlay,
}

impl<'a> Txn<'a> {
    pub fn new(view: &'a View<'a>, overlay: &'a mut Overlay) -> Self {
        Self { view, overlay }
    }

    /// The applied state alone, for keys that are not written through the overlay.
    pub fn view(&self) -> &View<'a> {
        self.view
    }

    pub fn overlay(&mut self) -> &mut Overlay {
        self.overlay
    }

    /// About how many bytes the current batch's effects take.
    pub fn open_bytes(&self) -> usize {
        self.overlay.open_bytes()
    }

    /// How many bytes of effects the current command has added to the batch.
    pub fn command_bytes(&self) -> usize {
        self.overlay.bytes_since_savepoint()
    }

    pub fn get(&self, key: &[u8]) -> Result<Option<Bytes>> {
        self.overlay.get_or(key, || self.view.get(key))
    }

    /// As [`Self::get`], for a key of an object that the current command has made. RocksDB cannot
    /// have such a key, so it is not asked.
    pub fn get_new(&self, key: &[u8]) -> Option<Bytes> {
        self.overlay.get(key).flatten()
    }

    /// Call this before taking `bytes` of memory in all for `purpose`, or soon after.
    pub fn reserve(&self, purpose: Purpose, bytes: usize) -> Result<()> {
        self.view.reserve(purpose, bytes)
    }

    /// The memory that has been granted so far, if the view has an allowance.
    pub fn granted_memory(&self) -> Option<usize> {
        self.view.allowance.map(|allowance| allowance.granted())
    }

    /// The keys in `range` with their values. Each step pays for the tombstones that it passes,
    /// so begin at a key known to be live.
    pub fn scan(&self, range: KeyRange, direction: Direction) -> Scan<'_> {
        Scan::new(self.view, self.overlay, range, direction)
    }

    pub fn put(&mut self, key: &[u8], value: impl Into<Bytes>) {
        self.overlay.set(key, Some(value.into()), true);
    }

    /// A write that is not worth an fsync. The leader sees it at once, other nodes with the next
    /// batch, and a failover before that loses it.
    pub fn put_lazily(&mut self, key: &[u8], value: impl Into<Bytes>) {
        self.overlay.set(key, Some(value.into()), false);
    }

    /// Appends to a value that the current batch wrote, if that leaves it at most `max_len`
    /// long. Returns whether it did.
    pub fn extend_in_batch(&mut self, key: &[u8], more: &[u8], max_len: usize) -> bool {
        self.overlay.extend(key, more, max_len)
    }

    pub fn delete(&mut self, key: &[u8]) {
        self.overlay.set(key, None, true);
    }

    /// Deletes every key in `range`, at a cost that does not grow with their number.
    pub fn delete_range(&mut self, range: KeyRange) -> Result<()> {
        if range.is_empty() {
            return Ok(());
        }
        match self.few_keys(&range)? {
            Some(keys) => keys.iter().for_each(|key| self.delete(key)),
            None => self.overlay.delete_range(&range),
        }
        Ok(())
    }

    fn few_keys(&self, range: &KeyRange) -> Result<Option<BTreeSet<Bytes>>> {
        let Some(applied) = self.view.few_keys(range, MAX_POINT_DELETES)? else { return Ok(None) };
        let mut keys = BTreeSet::from_iter(applied);
        for layer in self.overlay.layers().chain(self.view.buffered.layers()) {
            keys.extend(layer.keys_in(range).take(MAX_VISITED + 1).map(Bytes::copy_from_slice));
        }
        if keys.len() > MAX_VISITED {
            return Ok(None);
        }
        let in_memory = |key: &Bytes| self.overlay.get(key).or_else(|| self.view.buffered.get(key));
        keys.retain(|key| in_memory(key) != Some(None));
        Ok(Some(keys).filter(|keys| keys.len() <= MAX_POINT_DELETES))
    }
}
