//! One failure at a time, and what a client or an operator sees of it.

#![cfg(target_os = "linux")]
#![allow(clippy::unwrap_used)]

mod clocks;
mod disks;
mod failover;
mod healing;
mod membership;
mod no_majority;
mod pops;
mod probes;
mod recovery;
mod stateful_set;
mod support;
mod upgrades;
