//! Keeps a bug from stopping the cluster.
//!
//! A record that breaks an invariant is the same on every node, and so is a panic that it causes.
//! If either stopped the leader, it would stop each later leader too. So the work that meets one
//! is undone, and is counted and logged here.

use std::fmt::Display;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Mutex, PoisonError};

use crate::error::Result;
use crate::printable::printable;
use crate::time::Millis;

/// A client may retry in a loop, and that must not fill the log.
const MAX_LINES_PER_PERIOD: u32 = 10;
const PERIOD_MS: u64 = 10_000;
const MAX_KEYS_IN_LINE: usize = 8;

/// One count serves the process, since readers, the executor and monitoring all add to it.
static REPORTS: Mutex<Reports> =
    Mutex::new(Reports { count: 0, period_began: Millis(0), lines: 0 });

struct Reports {
    count: u64,
    period_began: Millis,
    lines: u32,
}

impl Reports {
    /// Returns whether to log it.
    fn add(&mut self, now: Millis) -> bool {
        self.count += 1;
        if now.0.abs_diff(self.period_began.0) >= PERIOD_MS {
            (self.period_began, self.lines) = (now, 0);
        }
        self.lines = self.lines.saturating_add(1);
        self.lines <= MAX_LINES_PER_PERIOD
    }
}

/// How often work in this process has met an inconsistent record, or has panicked.
pub fn count() -> u64 {
    REPORTS.lock().unwrap_or_else(PoisonError::into_inner).count
}

/// Checks that as many elements were found as were counted. A reply that announces one number and
/// holds another would hang its client, or be taken for part of the next reply.
pub(crate) fn check_count(counted: u64, found: u64) -> Result<()> {
    if counted == found {
        return Ok(());
    }
    Err(store::Error::inconsistent(format_args!("{found} of {counted} elements were found")).into())
}

/// Runs `work`, and turns a panic into an inconsistency error.
pub(crate) fn catch_panic<T>(work: impl FnOnce() -> Result<T>) -> Result<T> {
    catch_unwind(AssertUnwindSafe(work))
        .unwrap_or_else(|_| Err(store::Error::inconsistent("the code panicked").into()))
}

/// Counts and logs that `during` met an inconsistency in one of `keys`, which are in database `db`.
pub(crate) fn report(now: Millis, during: &str, db: u8, keys: &[&[u8]], cause: impl Display) {
    if REPORTS.lock().unwrap_or_else(PoisonError::into_inner).add(now) {
        let keys: Vec<_> = keys.iter().take(MAX_KEYS_IN_LINE).map(|it| printable(it)).collect();
        let keys = keys.join(" ");
        tracing::error!(during, db, %keys, "a stored record is inconsistent: {cause}");
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_one_is_counted_but_only_a_few_in_each_period_are_logged() {
        let mut reports = Reports { count: 0, period_began: Millis(0), lines: 0 };
        for now in [50_000, 60_000, 20_000] {
            let lines = (now..now + 100).filter(|now| reports.add(Millis(*now))).count();
            assert_eq!(lines, MAX_LINES_PER_PERIOD as usize);
        }
        assert_eq!(reports.count, 300);
    }
}
