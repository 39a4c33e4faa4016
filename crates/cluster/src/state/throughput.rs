//! How many messages have entered and left each queue since this node started.

use std::cmp::Reverse;

use bytes::Bytes;
use commands::throughput::{QueueId, Throughput};
use foldhash::HashMap;

/// At this many queues, the quarter that has had most messages and the quarter that has had the latest
/// are kept. The counts of the others start again.
const MAX_QUEUES: usize = 20_000;

#[derive(Clone, Debug, Default)]
pub struct Throughputs {
    pub total: Throughput,
    /// Each with the number of its last update.
    by_queue: HashMap<QueueId, (Throughput, u64)>,
    updates: u64,
}

impl Throughputs {
    pub fn by_queue(&self) -> impl Iterator<Item = (&QueueId, Throughput)> {
        self.by_queue.iter().map(|(id, (counts, _))| (id, *counts))
    }

    pub fn of(&self, queue: &QueueId) -> Throughput {
        self.by_queue.get(queue).map(|(counts, _)| *counts).unwrap_or_default()
    }

    pub(super) fn add(&mut self, queue: Option<QueueId>, more: Throughput) {
        self.total += more;
        self.updates += 1;
        let Some(QueueId { db, key }) = queue else { return };
        if let Some((counts, updated)) = self.by_queue.get_mut(&QueueId { db, key: key.clone() }) {
            *counts += more;
            *updated = self.updates;
            return;
        }
        if self.by_queue.len() >= MAX_QUEUES {
            self.forget_half();
        }
        // The key is copied, since it shares the buffer of a whole log entry.
        self.by_queue
            .insert(QueueId { db, key: Bytes::copy_from_slice(&key) }, (more, self.updates));
    }

    fn forget_half(&mut self) {
        const QUARTER: usize = MAX_QUEUES / 4;
        let mut all = Vec::from_iter(self.by_queue.drain());
        all.select_nth_unstable_by_key(QUARTER, |(_, (it, _))| Reverse(it.added + it.removed));
        all[QUARTER..].select_nth_unstable_by_key(QUARTER, |(_, (_, updated))| Reverse(*updated));
        self.by_queue.extend(all.into_iter().take(2 * QUARTER));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_flood_of_short_lived_queues_displaces_neither_a_busy_one_nor_a_recent_one() {
        let mut all = Throughputs::default();
        let id = |name: &str| QueueId { db: 0, key: name.to_owned().into() };
        let added = |added| Throughput { added, removed: 0 };
        all.add(Some(id("busy")), added(500));
        for number in 0..3 * MAX_QUEUES as u64 {
            all.add(Some(id(&format!("result:{number}"))), added(100));
            if number % 1000 == 0 {
                all.add(Some(id("recent")), added(1));
            }
        }
        assert!(all.by_queue().count() <= MAX_QUEUES);
        assert_eq!([all.of(&id("busy")), all.of(&id("recent"))], [added(500), added(60)]);
        assert_eq!(all.total, added(560 + 300 * MAX_QUEUES as u64));
    }
}
