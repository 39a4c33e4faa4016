//! Times what one thread waits for, so that others can see a wait that has not ended.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::Instant;

/// A timer for one thread's waits. Clones share the same timer.
#[derive(Clone, Debug, Default)]
pub(crate) struct WaitTimer(Arc<Mutex<Waits>>);

#[derive(Debug, Default)]
struct Waits {
    started: Option<Instant>,
    /// After a wait ends, it is remembered for as long as it lasted.
    remembered_until: Option<Instant>,
}

impl WaitTimer {
    pub(crate) fn start(&self) -> Timing {
        self.0.lock().started = Some(Instant::now());
        Timing(self.clone())
    }

    pub(crate) fn time<T>(&self, wait: impl FnOnce() -> T) -> T {
        let _timing = self.start();
        wait()
    }

    /// How long the wait that is under way has lasted.
    pub(crate) fn outstanding(&self) -> Duration {
        self.0.lock().started.map_or(Duration::ZERO, |started| started.elapsed())
    }

    /// The larger of [`Self::outstanding`] and the time for which an earlier wait is still
    /// remembered. While waits of equal length follow each other, this is always at least half that
    /// length.
    pub(crate) fn recent(&self) -> Duration {
        let until = self.0.lock().remembered_until;
        let left = until.map(|until| until.saturating_duration_since(Instant::now()));
        self.outstanding().max(left.unwrap_or_default())
    }
}

#[must_use = "the wait ends when this is dropped"]
pub(crate) struct Timing(WaitTimer);

impl Drop for Timing {
    fn drop(&mut self) {
        let (mut waits, now) = (self.0.0.lock(), Instant::now());
        let until = waits.started.take().map(|started| now + (now - started));
        waits.remembered_until = waits.remembered_until.max(until);
    }
}

#[cfg(test)]
mod tests {
    use tokio::time::advance;

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_long_wait_is_remembered_through_the_start_of_the_next_and_then_forgotten() {
        let (timer, seconds) = (WaitTimer::default(), Duration::from_secs);
        let first = timer.start();
        advance(seconds(4)).await;
        assert_eq!(timer.outstanding(), seconds(4));
        drop(first);

        let second = timer.start();
        advance(seconds(1)).await;
        assert_eq!((timer.outstanding(), timer.recent()), (seconds(1), seconds(3)));
        drop(second);
        advance(seconds(3)).await;
        assert_eq!(timer.recent(), Duration::ZERO);
    }
}
