//! How many messages enter and leave each queue.
//!
//! An empty list has no key, so these counts cannot be stored with their queues. Each batch carries
//! its own, and every node adds them up in memory.

use std::ops::AddAssign;

use bytes::Bytes;

/// A batch names at most this many queues, and only by keys of up to this size. The messages of
/// any others count in the total alone.
pub const MAX_COUNTED_QUEUES: usize = 2000;
pub const MAX_COUNTED_KEY_BYTES: usize = 512;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct QueueId {
    pub db: u8,
    pub key: Bytes,
}

/// A message leaves a stream once for each group that finishes it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Throughput {
    pub added: u64,
    pub removed: u64,
}

impl AddAssign for Throughput {
    fn add_assign(&mut self, more: Self) {
        self.added += more.added;
        self.removed += more.removed;
    }
}

/// What one command has done, in order. `None` stands for a queue that is not named.
#[derive(Debug, Default)]
pub(crate) struct Counts(pub(crate) Vec<(Option<QueueId>, Throughput)>);

impl Counts {
    pub(crate) fn add(&mut self, queue: Option<QueueId>, more: Throughput) {
        let queue = queue.filter(|_| self.0.len() < MAX_COUNTED_QUEUES);
        match self.0.last_mut() {
            Some((last, sum)) if *last == queue => *sum += more,
            _ => self.0.push((queue, more)),
        }
    }
}
