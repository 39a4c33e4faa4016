//! The path of a write.
//!
//! The [`forwarder`] holds a client's run until it is answered. The [`link`] carries it to the
//! leader's executor, and the [`proposer`] puts the executor's batches in the Raft log.

pub(crate) mod forwarder;
pub(crate) mod link;
pub(crate) mod proposer;
pub(crate) mod request;
pub(crate) mod reservation;
pub(crate) mod timeout;
