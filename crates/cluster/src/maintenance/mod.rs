//! The tasks that look after this node's disk.

pub(crate) mod scrub;
pub(crate) mod snapshots;
pub(crate) mod space;
pub(crate) mod stall;
