//! The path of a read.
//!
//! The [`barrier`] waits until this node's state is recent enough, and the [`reader`] then executes
//! the run against it. A read that blocks is woken by the [`watchers`].

pub(crate) mod barrier;
pub(crate) mod reader;
pub(crate) mod threads;
pub(crate) mod watchers;
