//! The stream commands, in process on RocksDB, with the clock and the batches in the test's hands.

#![allow(clippy::unwrap_used)]

mod golden;
mod model;
mod node;
mod sizes;
