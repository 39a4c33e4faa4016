//! Large replies that are left in their receipts until they are needed.
//!
//! Every node stores a write's replies until the run's own node releases them. So neither the
//! executor nor a node that is short of memory has to hold them meanwhile.

use bytes::Bytes;
use store::{Purpose, View, layout};

use crate::ids::RunId;
use crate::proto::{Receipts, decode};

/// A run's replies are large from this size on.
pub const LARGE_REPLY_BYTES: usize = Purpose::Reply.free_bytes();

#[derive(Clone, Copy, Debug)]
pub struct StoredReplies {
    pub(crate) run: RunId,
    pub(crate) slot: u64,
    pub bytes: usize,
}

impl StoredReplies {
    /// `None` if the receipt has been released, which happens when its node is removed.
    pub fn load(&self, view: &View) -> store::Result<Option<Bytes>> {
        let slot = view.get(&layout::receipts().number(self.slot))?.unwrap_or_default();
        let (slot_bytes, receipts) = (slot.len(), decode::<Receipts>(slot)?.receipts);
        let own =
            receipts.into_iter().filter(|it| (it.node, it.boot) == (self.run.node, self.run.boot));
        let answer = own.filter_map(|it| it.answer).find(|it| it.run == self.run.sequence);
        Ok(answer.map(|answer| detached(&answer.replies, slot_bytes)))
    }
}

/// Copies a slice unless it is nearly all of its buffer, so that it keeps little else in memory.
pub(crate) fn detached(slice: &Bytes, buffer_bytes: usize) -> Bytes {
    if slice.len() >= buffer_bytes / 8 * 7 { slice.clone() } else { Bytes::copy_from_slice(slice) }
}
