//! What each command means. There is no async code, no network and no clock here: a [`Context`]
//! brings the state, the time and the randomness.
//!
//! [`table`] declares the commands. Each data type has a module with its rows, its handlers and
//! its layout in the store.

pub mod acl;
mod args;
mod config;
pub mod connection;
mod context;
mod databases;
mod error;
mod expiry;
mod give_back;
mod glob;
mod group;
mod hash;
pub mod inconsistency;
mod introspection;
mod key_positions;
mod keys;
mod keyspace;
mod lifetime;
pub mod limits;
mod list;
mod long_double;
mod member;
pub mod node;
mod notices;
mod notify;
mod pop;
mod printable;
pub mod pubsub;
pub mod queues;
mod scan;
mod scripting;
mod selection;
mod set;
mod sort;
mod sorted_set;
mod stream;
mod string;
pub mod table;
mod time;
mod transaction;
mod wait;

pub use args::Args;
pub use context::{Context, Touched};
pub use error::{Error, Result};
pub use give_back::GivenBack;
pub use keyspace::{DATABASES, KeyCount, Postponed, parse_database};
pub use printable::printable;
pub use scripting::Watchdog;
pub use stream::{Attendance, GroupMember};
pub use time::Millis;
pub use transaction::Queued;
pub use wait::{Flow, Wait, parse_timeout_ms};
