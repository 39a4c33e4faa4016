//! The local machine's resources. Nothing here knows about Raft or other nodes' addresses.

pub(crate) mod clock;
pub(crate) mod damage;
pub(crate) mod data_dir;
pub(crate) mod disk_health;
pub(crate) mod disk_space;
pub(crate) mod gauge;
pub(crate) mod health;
pub(crate) mod page_cache;
pub(crate) mod pool;
pub(crate) mod throttle;
pub(crate) mod ticks;
pub(crate) mod wait_timer;

use std::hash::{BuildHasher, RandomState};

use prometheus_client::metrics::histogram::Histogram;

/// A histogram of seconds, from a fast fsync to a request that is about to time out.
pub fn duration_histogram() -> Histogram {
    Histogram::new([
        0.0001, 0.00025, 0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5,
        5.0, 10.0,
    ])
}

/// Seeded by the operating system, so that machines started from one image draw different ids.
pub(crate) fn random_id() -> u64 {
    RandomState::new().hash_one(()).max(1)
}
