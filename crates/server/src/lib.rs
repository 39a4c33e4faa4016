//! The side of a node that clients see: the listener, and one task for each connection.
//!
//! A connection gathers the data commands that have arrived into a *run*, hands it to the
//! cluster, and writes the replies before it starts the next. Commands about the connection or
//! the node are answered here, each in its place in the order.

mod clients;
mod connection;
mod filter;
mod http;
mod info;
mod input;
mod listener;
mod login;
mod metrics;
mod monitor;
mod relay;
mod secrets;
mod sentinel;
mod session;
mod shared;
mod slow_log;
mod wire;

pub use commands::acl::PasswordHash;
pub use http::Http;
pub use listener::{Config, Server};

/// The version of Redis whose commands and replies this server follows.
const REDIS_VERSION: &str = "8.8.0";
