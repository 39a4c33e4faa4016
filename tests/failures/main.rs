//! One failure at a time, and what a client or an operator sees of it.

#![cfg(target_os = "linux")]
#![allow(clippy::unwrap_used)]

mod clocks;
mod disks;
mod failover;
mod healing;
mod hung_disks;
mod membership;
mod no_majority;
mod pops;
mod probes;
mod recovery;
mod scrub;
mod slow_links;
mod stateful_set;
mod support;
mod upgrades;
