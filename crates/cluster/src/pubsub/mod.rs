//! The path of a published message, from an applied batch to a client of this node.
//!
//! [`fanout`] puts the message in the [`mailbox`] of each [`subscriber`] that it reaches.

pub(crate) mod fanout;
pub(crate) mod mailbox;
mod shedding;
pub(crate) mod subscriber;
