//! Keeps a bug from stopping the cluster.
//!
//! A record that breaks an invariant is the same on every node, and so is a panic that it causes.
//! If either stopped the leader, it would stop each later leader too. So the work that meets one
//! is undone, and is counted and logged here.

use std::fmt::Display;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Mutex, PoisonError};

use crate::limits::MAX_LOGGED_BYTES;
use crate::notify::Events;
use crate::{Context, Error, Millis, Result, printable};

/// A client may retry in a loop, and that must not fill the log.
const MAX_LINES_PER_PERIOD: u32 = 10;
const PERIOD_MS: u64 = 10_000;
const MAX_KEYS_IN_LINE: usize = 8;

/// One tally serves the process, since readers, the executor and monitoring all add to it.
static TALLY: Mutex<Tally> = Mutex::new(Tally { count: 0, period_began: Millis(0), lines: 0 });

struct Tally {
    count: u64,
    period_began: Millis,
    lines: u32,
}

impl Tally {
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
    TALLY.lock().unwrap_or_else(PoisonError::into_inner).count
}

/// Checks that as many elements were found as were counted. A reply that announces one number and
/// holds another would hang its client, or be taken for part of the next reply.
pub(crate) fn check_count(counted: u64, found: u64) -> Result<()> {
    if counted == found {
        return Ok(());
    }
    Err(store::Error::inconsistent(format_args!("{found} of {counted} elements were found")).into())
}

/// Runs `work`, and takes a panic for a broken invariant.
pub(crate) fn catch_panic<T>(work: impl FnOnce() -> Result<T>) -> Result<T> {
    catch_unwind(AssertUnwindSafe(work))
        .unwrap_or_else(|_| Err(store::Error::inconsistent("the code panicked").into()))
}

impl Context<'_> {
    /// Counts and logs that `during` met an inconsistency in one of `keys`, which are in the
    /// selected database.
    pub(crate) fn report(&self, during: &str, keys: &[&[u8]], cause: impl Display) {
        if TALLY.lock().unwrap_or_else(PoisonError::into_inner).add(self.now) {
            let keys: Vec<_> = keys.iter().take(MAX_KEYS_IN_LINE).map(|it| printable(it)).collect();
            let (db, keys) = (self.db, keys.join(" "));
            tracing::error!(during, db, %keys, "a stored record is inconsistent: {cause}");
        }
    }

    /// Reports an inconsistency, and gives `None` in its place.
    pub(crate) fn tolerate<T>(
        &self,
        during: &str,
        keys: &[&[u8]],
        outcome: store::Result<T>,
    ) -> store::Result<Option<T>> {
        match outcome {
            Err(store::Error::Inconsistent(cause)) => {
                self.report(during, keys, cause);
                Ok(None)
            }
            other => other.map(Some),
        }
    }

    /// Does work on `key` that no client waits for. Like a command, it happens whole or not at all.
    /// Returns `None` if it failed.
    pub(crate) fn attempt<T>(
        &mut self,
        during: &str,
        key: &[u8],
        mut work: impl FnMut(&mut Self) -> Result<T>,
    ) -> store::Result<Option<T>> {
        let mut outcome = self.whole_or_nothing(&mut work);
        if let Ok(None) = outcome {
            // No client can ask for less, and the key must not stay stuck for its notifications.
            tracing::warn!(during, key = %printable(key), "dropping notifications that are too large");
            self.notifications = Some(Events::empty());
            outcome = self.whole_or_nothing(&mut work);
            self.notifications = None;
        }
        let outcome = match outcome.and_then(|done| done.ok_or_else(Error::entry_too_large)) {
            Ok(done) => Ok(done),
            Err(Error::Store(error)) => Err(error),
            Err(Error::Reply(cause)) => Err(store::Error::inconsistent(cause.escape_ascii())),
        };
        self.tolerate(during, &[key], outcome)
    }

    /// Returns `None` if the work was undone for making the log entry too large.
    fn whole_or_nothing<T>(
        &mut self,
        work: impl FnOnce(&mut Self) -> Result<T>,
    ) -> Result<Option<T>> {
        self.overlay().savepoint();
        let (db, notice_bytes) = (self.db, self.notice_bytes);
        let (touched, published) = (self.touched.len(), self.published.len());
        let outcome = catch_panic(|| work(self))
            .map(|done| (self.logged_bytes() <= MAX_LOGGED_BYTES).then_some(done));
        if !matches!(outcome, Ok(Some(_))) {
            self.overlay().rollback();
            self.touched.truncate(touched);
            self.published.truncate(published);
            (self.db, self.database, self.notice_bytes) = (db, None, notice_bytes);
        }
        outcome
    }
}

#[cfg(test)]
mod tests {
    use store::{Overlay, Store, Txn};

    use super::*;

    #[test]
    fn an_attempt_that_panics_leaves_nothing_and_only_damage_stops_the_node() {
        let directory = tempfile::tempdir().unwrap();
        let state = Store::open(directory.path(), 16 << 20).unwrap().state();
        let (view, mut overlay) = (state.view(), Overlay::default());
        let mut ctx = Context::new(Txn::new(&view, &mut overlay), Millis(1), 0);
        let panicked = ctx.attempt("test", b"k", |ctx| -> Result<()> {
            ctx.txn.put(b"record", "value");
            ctx.touch(b"k");
            panic!("a bug");
        });
        assert!(matches!(panicked, Ok(None)));
        assert_eq!((ctx.logged_bytes(), ctx.touched().len()), (0, 0));

        let damaged =
            ctx.attempt::<()>("test", b"k", |_| Err(store::Error::damaged("a file").into()));
        assert!(matches!(damaged, Err(store::Error::Damaged(_))));
    }

    #[test]
    fn every_one_is_counted_but_only_a_few_in_each_period_are_logged() {
        let mut tally = Tally { count: 0, period_began: Millis(0), lines: 0 };
        for now in [50_000, 60_000, 20_000] {
            let lines = (now..now + 100).filter(|now| tally.add(Millis(*now))).count();
            assert_eq!(lines, MAX_LINES_PER_PERIOD as usize);
        }
        assert_eq!(tally.count, 300);
    }
}
