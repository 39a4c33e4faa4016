//! Real servers for tests and benchmarks: a raftmq [`Cluster`] and a [`Redis`] to compare it
//! with, each a set of processes on loopback, and a [`Client`] for both.
//!
//! Whatever goes wrong here panics, since that is how a test fails. Methods named `try_` return
//! the failures that a test may expect.

mod certificates;
mod client;
mod cluster;
mod files;
mod http;
mod moving;
mod network;
mod port;
mod process;
mod producers;
mod redis;
mod scratch;
mod value;
mod wait;

pub use certificates::{Authority, Identity, SecretVolume};
pub use client::Client;
pub use cluster::{
    Cluster, FaultyCluster, FlippedBit, Hang, Machine, MemberStatus, Node, Router, Shards,
    moved_to, raftmq_command,
};
pub use files::{files_under, files_with_extension};
pub use http::{HttpReply, http_get};
pub use moving::{Contents, Importer};
pub use network::Network;
pub use port::Port;
pub use process::{Process, Signal, finish, output_of};
pub use producers::Producers;
pub use redis::{Redis, RedisCluster, tool};
pub use resp::{Protocol, Value};
pub use scratch::Scratch;
pub use value::ValueExt;
pub use wait::{PATIENCE, wait_for, wait_until, wait_until_engines_end};

/// A seed or a count that the environment gives a test.
pub fn number_from_env(name: &str) -> Option<u64> {
    let text = std::env::var(name).ok()?;
    Some(text.trim().parse().unwrap_or_else(|_| panic!("{name} must be a number")))
}
