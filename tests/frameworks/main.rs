//! Unchanged job frameworks and Sentinel clients, from their real packages.
//!
//! The programs under `python/`, `node/` and `ruby/` make the checks. This side starts the cluster
//! and the processes, and kills nodes.

// A helper that fails should fail its test, as a test's own code does.
#![allow(clippy::unwrap_used)]

mod frameworks;
mod moves;
mod programs;
mod sentinel_clients;
mod stage;
