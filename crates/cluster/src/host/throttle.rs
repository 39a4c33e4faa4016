//! Keeps a repeating event from filling the log.

use std::fmt::Display;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

const INTERVAL: Duration = Duration::from_secs(10);
const GRACE: Duration = Duration::from_secs(2);

/// Holds the time from which the next line may be logged.
#[derive(Debug, Default)]
pub struct Throttle(Mutex<Option<Instant>>);

impl Throttle {
    /// For a condition that is worth logging only once it has lasted for [`GRACE`].
    pub(crate) fn after_grace() -> Self {
        Self(Mutex::new(Some(Instant::now() + GRACE)))
    }

    /// True the first time, and then at most every ten seconds.
    pub fn is_due(&self) -> bool {
        let (mut next, now) = (self.0.lock(), Instant::now());
        let is_due = next.is_none_or(|next| now >= next);
        if is_due {
            *next = Some(now + INTERVAL);
        }
        is_due
    }

    /// Logs why the node is waiting, if a line is due.
    pub(crate) fn log_waiting(&self, reason: impl Display) {
        if self.is_due() {
            tracing::warn!("waiting: {reason}");
        }
    }
}
