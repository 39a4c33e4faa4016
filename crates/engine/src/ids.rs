//! The ids of nodes, links and runs.

/// Chosen at random when a node's data directory is created, and never reused.
pub type NodeId = u64;

/// Names a link for as long as it is open.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct LinkId(pub u64);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) struct RunId {
    pub(crate) node: NodeId,
    pub(crate) boot: u64,
    pub(crate) sequence: u64,
}

impl RunId {
    pub(crate) fn all_of(node: NodeId) -> std::ops::RangeInclusive<RunId> {
        RunId { node, boot: 0, sequence: 0 }..=RunId { node, boot: u64::MAX, sequence: u64::MAX }
    }
}
