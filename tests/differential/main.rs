//! Sends the same random commands to Redis and to a cluster, and requires the same replies and
//! the same keyspace notifications.
//!
//! A failure is shrunk, and names the seed that replays it:
//!
//! ```text
//! RAFTMQ_DIFFERENTIAL_SEED=17 cargo test --workspace --test differential
//! RAFTMQ_DIFFERENTIAL_CASES=5000 cargo test --workspace --test differential
//! ```
//!
//! A family of commands joins with a module that implements [`case::Family`], and a line in
//! [`families`].

mod bitmaps;
mod case;
mod compare;
mod dice;
mod dumps;
mod following;
mod hashes;
mod hyperloglogs;
mod keys;
mod lists;
mod notifications;
mod pubsub;
mod scripts;
mod sets;
mod sort;
mod sorted_sets;
mod streams;
mod strings;
mod transactions;
mod users;

use case::{Case, Family};
use compare::Servers;

/// A fresh generator for each family, with how often it is used.
fn families(is_sharded: bool) -> Vec<(u32, Box<dyn Family>)> {
    vec![
        (6, Box::new(keys::Keys)),
        (4, Box::new(dumps::Dumps)),
        (1, Box::new(pubsub::PubSub)),
        (10, Box::new(scripts::Scripts)),
        // A shard lets a library be loaded or deleted twice, since clients send that to every master.
        (if is_sharded { 0 } else { 4 }, Box::new(scripts::Functions)),
        (30, Box::<streams::Streams>::default()),
        (15, Box::new(strings::Strings)),
        (10, Box::new(bitmaps::Bitmaps)),
        (3, Box::new(hyperloglogs::HyperLogLogs)),
        (15, Box::new(hashes::Hashes)),
        (15, Box::new(lists::Lists)),
        (12, Box::new(sets::Sets)),
        (5, Box::new(sort::Sort)),
        (20, Box::new(sorted_sets::SortedSets)),
        (1, Box::new(users::Users)),
    ]
}

#[test]
fn the_cluster_replies_as_redis_does() {
    compare(Servers::start(), 50);
}

#[test]
fn a_shard_replies_as_a_master_of_redis_cluster_does() {
    compare(Servers::start_sharded(), 12);
}

fn compare(mut servers: Servers, default_cases: u64) {
    let first = testkit::number_from_env("RAFTMQ_DIFFERENTIAL_SEED");
    let cases = testkit::number_from_env("RAFTMQ_DIFFERENTIAL_CASES").or(first.and(Some(1)));
    for seed in (first.unwrap_or(0)..).take(cases.unwrap_or(default_cases) as usize) {
        let case = Case::generate(seed, families(servers.is_sharded()));
        if let Some(difference) = servers.compare(&case) {
            let (case, difference) = servers.shrink(case, difference);
            panic!("RAFTMQ_DIFFERENTIAL_SEED={seed} finds a difference:\n\n{case}\n{difference}");
        }
    }
}
