//! The stages that a run passes through in the executor.

use commands::Postponed;
use store::Overlay;

use super::grants::Grants;
use super::held::Held;
use super::links::Links;
use super::open_batch::OpenBatch;
use super::queue::RunQueue;
use super::receipts::Receipts;
use super::waiters::Waiters;
use crate::ids::{LinkId, NodeId, RunId};
use crate::limits::FULL_BYTES;

const MAX_HELD_BYTES: usize = 32 << 20;

/// Every run that the executor knows of, in whatever stage.
#[derive(Default)]
pub(crate) struct Runs {
    pub(crate) links: Links,
    pub(crate) queue: RunQueue,
    pub(crate) waiters: Waiters,
    pub(crate) receipts: Receipts,
    pub(crate) grants: Grants,
    pub(crate) batch: OpenBatch,
    pub(crate) held: Held,
    pub(crate) postponed: Postponed,
}

impl Runs {
    /// Closes a node's link, and drops the node's queued runs and waiters. If the node is alive, it
    /// resends them over its next link.
    pub(crate) fn disconnect(&mut self, node: NodeId) -> Option<LinkId> {
        self.queue.remove_node(node);
        self.waiters.remove_node(node);
        self.links.close(node)
    }

    /// Forgets a run if it has not executed.
    pub(crate) fn cancel(&mut self, run: RunId, link: LinkId) {
        self.queue.remove(run, link);
        self.waiters.remove(run);
    }

    pub(crate) fn release_where(&mut self, unwanted: impl Fn(&RunId) -> bool) {
        let runs = self.receipts.iter().map(|(run, _)| run).filter(unwanted).collect();
        self.grants.release(runs, &mut self.receipts);
    }

    /// Whether any command that has executed still needs the executor in order to be answered.
    pub(crate) fn owes_replies(&self, overlay: &Overlay, has_batches_in_flight: bool) -> bool {
        has_batches_in_flight
            || overlay.urgent_writes() > 0
            || !self.held.is_empty()
            || self.grants.expects_claims()
    }

    /// Whether to stop executing, given the size of a reply that is being written.
    pub(crate) fn is_full(&self, overlay: &Overlay, reply_bytes: usize) -> bool {
        overlay.open_bytes() + self.batch.bytes() + reply_bytes >= FULL_BYTES
            || self.held.bytes() >= MAX_HELD_BYTES
    }
}
