//! Which consumers are reading now.
//!
//! An empty poll writes nothing, and a blocked one is known only to the leader. So the stored state
//! cannot tell a waiting consumer from a dead one, and each server notes what its own clients read.

use std::collections::BTreeSet;
use std::time::Duration;

use xxhash_rust::xxh3::xxh3_64_with_seed;

/// A consumer is live for this long after a read.
pub const LIVE_FOR: Duration = Duration::from_secs(30);

/// A consumer of one group, by hashes of their names that are the same on every node.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ReaderId(pub u128);

pub type Readers = BTreeSet<ReaderId>;

impl ReaderId {
    pub fn new(db: u8, key: &[u8], group: &[u8], consumer: &[u8]) -> Self {
        let group = xxh3_64_with_seed(group, xxh3_64_with_seed(key, db.into()));
        Self(u128::from(group) << 64 | u128::from(xxh3_64_with_seed(consumer, 0)))
    }

    /// Those of `readers` that are in this one's group.
    pub(super) fn peers_among(self, readers: &Readers) -> Readers {
        let consumers = u128::from(u64::MAX);
        readers.range(Self(self.0 & !consumers)..=Self(self.0 | consumers)).copied().collect()
    }
}
