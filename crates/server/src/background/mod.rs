//! The server's tasks that serve no connection directly.

pub(crate) mod peers;
pub(crate) mod redirect;
pub(crate) mod shard;
