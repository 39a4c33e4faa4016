//! raftmq as its users see it: real processes, driven through their ports and signals.

// A helper that fails should fail its test, as a test's own code does.
#![allow(clippy::unwrap_used)]

mod backup;
mod bad_input;
mod blocking;
mod buffers;
mod chart;
mod clients;
mod connection;
mod dev;
mod dump;
mod durability;
mod format;
mod formation;
mod import;
mod import_position;
mod keys;
mod lists;
mod load;
mod metrics;
mod monitoring;
mod mq;
mod notifications;
mod observing;
mod oracle;
mod other_clients;
mod pipelines;
mod pubsub;
mod scripts;
mod sentinel;
mod sorted_sets;
mod start_up;
mod statistics;
mod support;
mod tls;
mod tracking;
mod transactions;
mod users;
mod users_and_redis;
