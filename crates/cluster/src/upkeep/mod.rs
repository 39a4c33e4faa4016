//! The tasks that keep a cluster whole without an operator.

pub(crate) mod departure;
pub(crate) mod disk;
pub(crate) mod failover;
pub(crate) mod formation;
pub(crate) mod handover;
pub(crate) mod membership;
pub(crate) mod quorum;
pub(crate) mod scrub;
pub(crate) mod split;
pub(crate) mod stall;
pub(crate) mod survey;
pub(crate) mod upgrade;
