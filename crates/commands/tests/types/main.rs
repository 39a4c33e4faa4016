//! Each type's commands, in process on RocksDB, with the clock and the batches in the test's hands.

#![allow(clippy::unwrap_used)]

mod allowances;
mod cursors;
mod dumps;
mod entry_sizes;
mod golden;
mod hashes;
mod imports;
mod inconsistent;
mod keys;
mod lists;
mod mq;
mod node;
mod queues;
mod scripting;
mod sets;
mod sorted_sets;
mod streams;
mod strings;
