//! A small blocking client for any server that speaks the Redis protocol.

mod connection;
mod endpoint;
mod layout;
mod link;
mod reply;

pub use connection::{Connection, Discarded, Lost, Refused, Words};
pub use endpoint::{Access, Endpoint};
pub use layout::tag_for;
pub(crate) use reply::Allowance;
pub use reply::Reply;

/// Makes a command out of anything that is bytes.
#[macro_export]
macro_rules! words {
    ($($word:expr),* $(,)?) => { Vec::from([$(AsRef::<[u8]>::as_ref(&$word).to_vec()),*]) };
}
pub use words;
