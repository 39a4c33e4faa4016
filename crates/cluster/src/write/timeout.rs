//! Tells a cluster that does not answer from one that is busy.
//!
//! A request times out only when its node has seen no *progress* for the request timeout. Two
//! things count as progress: applying an entry while the node has a link, and hearing that the
//! executor is at work. So load and long scripts make clients wait, and are never an error.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::{Instant, sleep_until};

/// A request that outlasts this many new links may be what breaks them, for example by exhausting
/// each leader's memory. Progress then no longer extends its time.
const MAX_NEW_LINKS: u64 = 2;

pub(crate) struct RequestTimeout {
    limit: Duration,
    last_progress: Mutex<Instant>,
    links: AtomicU64,
}

impl RequestTimeout {
    pub(crate) fn new(limit: Duration) -> Self {
        Self { limit, last_progress: Mutex::new(Instant::now()), links: AtomicU64::new(0) }
    }

    pub(super) fn note_progress(&self) {
        *self.last_progress.lock() = Instant::now();
    }

    pub(super) fn since_progress(&self) -> Duration {
        self.last_progress.lock().elapsed()
    }

    pub(super) fn note_new_link(&self) {
        self.links.fetch_add(1, Relaxed);
    }

    /// Resolves when a request that begins now has timed out.
    pub(crate) async fn expired(&self) {
        let (mut since, links_before) = (Instant::now(), self.links.load(Relaxed));
        loop {
            sleep_until(since + self.limit).await;
            let progress = *self.last_progress.lock();
            if progress <= since || self.links.load(Relaxed) > links_before + MAX_NEW_LINKS {
                return;
            }
            since = progress;
        }
    }

    /// The outcome of `request`, unless it times out.
    pub(crate) async fn limit<T>(&self, request: impl Future<Output = T>) -> Option<T> {
        tokio::select! {
            biased;
            outcome = request => Some(outcome),
            () = self.expired() => None,
        }
    }
}

#[cfg(test)]
mod tests {
    use tokio::time::sleep;

    use super::*;

    /// After how many seconds a request expires, if `event` happens each second for a minute.
    async fn seconds_to_expire(event: impl Fn(&RequestTimeout)) -> u64 {
        let (timeout, started) = (RequestTimeout::new(Duration::from_secs(4)), Instant::now());
        let events = async {
            for _ in 0..60 {
                sleep(Duration::from_secs(1)).await;
                event(&timeout);
            }
            std::future::pending::<()>().await
        };
        assert_eq!(timeout.limit(events).await, None);
        started.elapsed().as_secs()
    }

    #[tokio::test(start_paused = true)]
    async fn a_request_expires_only_after_a_whole_timeout_without_progress() {
        assert_eq!(seconds_to_expire(|_| {}).await, 4);
        assert_eq!(seconds_to_expire(RequestTimeout::note_progress).await, 64);
    }

    #[tokio::test(start_paused = true)]
    async fn progress_does_not_save_a_request_that_outlasts_link_after_link() {
        let relink = |timeout: &RequestTimeout| {
            timeout.note_new_link();
            timeout.note_progress();
        };
        assert_eq!(seconds_to_expire(relink).await, 4);
    }
}
