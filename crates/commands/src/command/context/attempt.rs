//! Contains the effect of an [inconsistent](crate::inconsistency) record: the work that meets one
//! is reported and rolled back, and the node goes on.

use std::fmt::Display;

use super::Context;
use crate::error::{Error, Result};
use crate::inconsistency::{self, catch_panic};
use crate::limits::MAX_LOGGED_BYTES;
use crate::printable::printable;

impl Context<'_> {
    /// Counts and logs that `during` met an inconsistency in one of `keys`, which are in the
    /// selected database.
    pub(crate) fn report(&self, during: &str, keys: &[&[u8]], cause: impl Display) {
        inconsistency::report(self.now, during, self.db, keys, cause);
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
            // No client can retry this with less, so it is retried without keyspace notifications.
            tracing::warn!(during, key = %printable(key), "dropping notifications that are too large");
            outcome = self.without_notifications(|ctx| ctx.whole_or_nothing(&mut work));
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
        let (db, notice_bytes, counts) = (self.db, self.notice_bytes, self.counts.0.len());
        let (touched, published) = (self.touched.len(), self.published.len());
        let outcome = catch_panic(|| work(self))
            .map(|done| (self.logged_bytes() <= MAX_LOGGED_BYTES).then_some(done));
        if !matches!(outcome, Ok(Some(_))) {
            self.overlay().rollback();
            self.touched.truncate(touched);
            self.published.truncate(published);
            self.counts.0.truncate(counts);
            (self.db, self.database, self.notice_bytes) = (db, None, notice_bytes);
        }
        outcome
    }
}

#[cfg(test)]
mod tests {
    use store::{Overlay, Store, Txn};

    use super::*;
    use crate::command::Table;
    use crate::time::Millis;

    #[test]
    fn an_attempt_that_panics_leaves_nothing_and_only_damage_stops_the_node() {
        let directory = tempfile::tempdir().unwrap();
        let state = Store::open(directory.path(), 16 << 20).unwrap().state();
        let (view, mut overlay) = (state.view(), Overlay::default());
        let table = Box::leak(Box::new(Table::new([])));
        let mut ctx = Context::new(table, Txn::new(&view, &mut overlay), Millis(1), 0);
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
}
