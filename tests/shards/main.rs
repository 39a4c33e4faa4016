//! Shards: real processes, as clients of Redis Cluster and operators see them.

// A helper that fails should fail its test, as a test's own code does.
#![allow(clippy::unwrap_used)]

mod backups;
mod clients;
mod failures;
mod moves;
mod operating;
mod redis_cluster;
mod settings;
mod support;
