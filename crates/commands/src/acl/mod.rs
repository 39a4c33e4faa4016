//! Users, and what each may do.
//!
//! Users are part of the replicated state. Every run names its [`Principal`], and each command is
//! checked where it executes, against the state that it sees. So a change applies from its place in
//! the log on: to scripts, transactions and waiters too, and at no cost in round trips. The
//! commands that a server answers itself are checked against its node's copy, [`Users`].
//!
//! The server declares the `ACL` command, and calls the handlers here.

mod change;
mod inspect;
mod rules;

pub use self::change::{delete_users, set_user};
pub use self::inspect::{categories, dry_run};
pub use crate::command::{Denial, Rights};
pub use crate::user::{Caller, DEFAULT_USER, EncodedCaller, PasswordHash, Principal, User, Users};
