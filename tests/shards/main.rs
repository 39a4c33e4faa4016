//! Shards: real processes, as clients of Redis Cluster and operators see them.

// A helper that fails should fail its test, as a test's own code does.
#![allow(clippy::unwrap_used)]

mod backups;
mod clients;
mod failures;
mod importing;
mod mistakes;
mod moves;
mod observing;
mod operating;
mod redis_cluster;
mod settings;

const BINARY: &str = env!("CARGO_BIN_EXE_raftmq");
