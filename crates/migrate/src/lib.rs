//! Moves data between raftmq and Redis or Valkey, as a client of both.

pub mod client;
mod findings;
mod part;
mod read;
mod transfer;
mod write;

pub use transfer::import;
