//! The threads on which reads execute.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use store::Store;
use tokio::sync::Semaphore;
use tokio::task::spawn_blocking;
use tokio::time::timeout;

use crate::error::Error;
use crate::host::health::Health;
use crate::write::request::Unavailable;

const SLOTS: usize = 8;
/// A read that has taken this long moves to a slow slot, so that it keeps no quick read waiting.
const SLOW_AFTER: Duration = Duration::from_millis(20);
const SLOW_SLOTS: usize = 24;

pub(crate) struct Threads {
    pub(super) store: Store,
    health: Health,
    slots: Arc<Semaphore>,
    slow_slots: Arc<Semaphore>,
}

impl Threads {
    pub(crate) fn new(store: Store, health: Health) -> Self {
        let [slots, slow_slots] = [SLOTS, SLOW_SLOTS].map(|it| Arc::new(Semaphore::new(it)));
        Self { store, health, slots, slow_slots }
    }

    /// A read that fails stops the node.
    pub(super) async fn run<T: Send + 'static>(
        &self,
        read: impl FnOnce(&Store) -> store::Result<T> + Send + 'static,
    ) -> Result<T, Unavailable> {
        // The thread keeps the slot, since it goes on if this future is dropped.
        let slot = Arc::new(Mutex::new(self.slots.clone().acquire_owned().await));
        let (own_slot, store) = (Arc::downgrade(&slot), self.store.clone());
        let mut reading = spawn_blocking(move || {
            let _slot = slot;
            read(&store).map_err(Error::from)
        });
        let outcome = match timeout(SLOW_AFTER, &mut reading).await {
            Ok(outcome) => outcome,
            Err(_) => tokio::select! {
                outcome = &mut reading => outcome,
                slow = self.slow_slots.clone().acquire_owned() => {
                    if let Some(slot) = own_slot.upgrade() {
                        *slot.lock() = slow;
                    }
                    reading.await
                }
            },
        };
        outcome.map_err(Error::from).flatten().map_err(|error| {
            self.health.fail(error);
            Unavailable::CutOff
        })
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Barrier;

    use super::*;

    #[tokio::test]
    async fn slow_reads_leave_their_slots_to_quick_ones() {
        let directory = tempfile::tempdir().unwrap();
        let store = Store::open(directory.path(), 16 << 20).unwrap();
        let threads = Threads::new(store, Health::default());
        // No read ends until the last one has begun.
        let all = Arc::new(Barrier::new(2 * SLOTS + 1));
        let read = |all: Arc<Barrier>| threads.run(move |_| Ok(all.wait().is_leader()));
        let reads = futures::future::try_join_all((0..=2 * SLOTS).map(|_| read(all.clone())));
        assert!(reads.await.unwrap().contains(&true));
    }
}
