//! Tells damage that is certain from troubles that may have passed by the next start.
//!
//! A node with damage takes no part in its cluster until it has a new copy of the data. That needs
//! a majority, so taking sound data for damaged can leave a cluster with no way back. For the
//! troubles here, a node gives up its data only if the majority can spare it at that moment.

/// Release 0.1.0 stored both of these texts as damage, and they are recognised in its directories
/// too, so they must not change.
pub(crate) const NO_ROOM: &str =
    "this node is too far behind, and its disk cannot hold the old data and the new";
pub(crate) const UNREADABLE: &str = "cannot be read";

pub(crate) fn may_pass(cause: &str) -> bool {
    cause == NO_ROOM || cause.contains(UNREADABLE)
}
