//! Limits the requests in flight to a follower, and how long they may go unanswered.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::{Semaphore, watch};
use tokio::time::sleep;

/// How many requests may be on their way to a follower, which holds them until they are synced.
const REQUESTS: usize = 16;
/// No further request is sent while this many bytes are on their way.
const BYTES: usize = 16 << 20;
/// How long a follower may take to answer, in addition to the request's transfer time. After that,
/// the stream fails and openraft retries.
const STALL_LIMIT: Duration = Duration::from_secs(30);
/// The lowest throughput at which a request of any size still arrives before its timeout.
const MIN_BYTES_PER_SECOND: u64 = 32 << 10;

/// The side that takes the replies. Dropping it ends the stream of requests.
pub(super) struct Window(Sender);

#[derive(Clone)]
pub(super) struct Sender(Arc<Shared>);

struct Shared {
    room: Semaphore,
    /// The sizes of the unanswered requests, oldest first.
    sizes: watch::Sender<VecDeque<usize>>,
}

impl Window {
    pub(super) fn new() -> Self {
        Self(Sender(Arc::new(Shared { room: Semaphore::new(REQUESTS), sizes: Default::default() })))
    }

    pub(super) fn sender(&self) -> Sender {
        self.0.clone()
    }

    pub(super) fn note_answered(&self) {
        self.0.0.sizes.send_modify(|sizes| _ = sizes.pop_front());
        self.0.0.room.add_permits(1);
    }

    /// Resolves if the oldest request goes unanswered for too long. Drop the future at each answer.
    pub(super) async fn stalled(&self) {
        loop {
            let oldest = self.0.0.sizes.borrow().front().copied();
            sleep(STALL_LIMIT / 2).await;
            if let Some(bytes) = oldest {
                let transfer = Duration::from_secs(bytes as u64 / MIN_BYTES_PER_SECOND);
                return sleep(STALL_LIMIT / 2 + transfer).await;
            }
        }
    }
}

impl Drop for Window {
    fn drop(&mut self) {
        self.0.0.room.close();
        self.0.0.sizes.send_modify(VecDeque::clear);
    }
}

impl Sender {
    /// Waits for a free place in the window, and takes it. `None` once the window has been dropped.
    pub(super) async fn wait_for_room(&self) -> Option<()> {
        let has_room = |sizes: &VecDeque<usize>| sizes.iter().sum::<usize>() < BYTES;
        self.0.sizes.subscribe().wait_for(has_room).await.ok()?;
        self.0.room.acquire().await.ok().map(|place| place.forget())
    }

    pub(super) fn note_sent(&self, bytes: usize) {
        self.0.sizes.send_modify(|sizes| sizes.push_back(bytes));
    }
}

#[cfg(test)]
mod tests {
    use tokio::time::timeout;

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn nothing_follows_a_large_request_until_it_is_answered() {
        let window = Window::new();
        let has_room = async || timeout(STALL_LIMIT, window.sender().wait_for_room()).await.is_ok();
        assert!(has_room().await);
        window.sender().note_sent(BYTES);
        assert!(!has_room().await);
        window.note_answered();
        assert!(has_room().await);
    }

    #[tokio::test(start_paused = true)]
    async fn a_large_request_is_given_the_time_that_a_slow_link_needs() {
        let window = Window::new();
        let stalls = async || timeout(4 * STALL_LIMIT, window.stalled()).await.is_ok();
        assert!(!stalls().await);
        [100 << 20, 100].into_iter().for_each(|bytes| window.sender().note_sent(bytes));
        assert!(!stalls().await);
        window.note_answered();
        assert!(stalls().await);
    }
}
