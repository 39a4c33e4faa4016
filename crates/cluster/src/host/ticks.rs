//! Aligns a node's periodic tasks, so that an idle node wakes once for all of them.

use std::sync::LazyLock;
use std::time::Duration;

use tokio::time::{Instant, Interval, MissedTickBehavior, interval_at};

/// The period of the most frequent tasks. The other tasks' periods are multiples of it.
pub(crate) const TICK: Duration = Duration::from_millis(250);

/// Ticks at once, and then at each multiple of `period` from a start that all callers share.
pub(crate) fn every(period: Duration) -> Interval {
    static START: LazyLock<Instant> = LazyLock::new(Instant::now);
    let mut ticks = interval_at(*START, period);
    ticks.set_missed_tick_behavior(MissedTickBehavior::Skip);
    ticks
}
