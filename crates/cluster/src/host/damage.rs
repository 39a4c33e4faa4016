//! Distinguishes certain damage from problems that may be gone by the next start.
//!
//! A node with damage takes no part in its cluster until it has a new copy of the data. Getting one
//! needs a majority, so mistaking intact data for damaged data can leave a cluster unable to
//! recover. For the problems listed here, a node gives up its data only if a majority can do
//! without the node at that moment.

/// Release 0.1.0 stored both of these texts as damage. They are still recognised in data
/// directories from that release, so they must not change.
pub(crate) const NO_ROOM: &str =
    "this node is too far behind, and its disk cannot hold the old data and the new";
pub(crate) const UNREADABLE: &str = "cannot be read";

pub(crate) fn may_be_transient(cause: &str) -> bool {
    cause == NO_ROOM || cause.contains(UNREADABLE)
}
