//! The deadlines that the sweep has failed to see to, and passes over for a while.
//!
//! Only the leader knows of them. A key's place in the index follows from its header, so moving it
//! would mean changing when the key expires, and the header may be just what cannot be read.

use store::Key;

use super::DATABASES;
use crate::Millis;

const RETRY_AFTER_MS: u64 = 10_000;

/// It lasts for one reign.
#[derive(Debug, Default)]
pub struct Postponed([Option<Passed>; DATABASES as usize]);

/// The start of one database's index. The sweep goes in order, so all that it has left there failed.
#[derive(Debug)]
struct Passed {
    database_id: u64,
    end: Key,
    since: Millis,
}

impl Postponed {
    /// Where the sweep goes on in the index of a database.
    pub(super) fn start(&self, db: u8, database_id: u64) -> &[u8] {
        let passed = self.0[usize::from(db)].as_ref();
        passed.filter(|it| it.database_id == database_id).map_or(&[], |it| &it.end)
    }

    /// Passes over `place` and all before it.
    pub(super) fn add(&mut self, db: u8, database_id: u64, place: &[u8], now: Millis) {
        let passed = &mut self.0[usize::from(db)];
        let since = passed.as_ref().map_or(now, |it| it.since);
        *passed = Some(Passed { database_id, end: Key::from(place).successor(), since });
    }

    /// Has the next sweep try again those that have waited long enough, or whose wait began before
    /// the time went back. Returns whether there are any.
    pub(super) fn release(&mut self, now: Millis) -> bool {
        let is_over = |it: &mut Passed| now < it.since || now.since(it.since) >= RETRY_AFTER_MS;
        self.0.iter_mut().filter_map(|passed| passed.take_if(is_over)).count() > 0
    }

    /// When one is next to be tried again.
    pub(super) fn next_retry(&self) -> Option<Millis> {
        self.0.iter().flatten().map(|it| Millis(it.since.0.saturating_add(RETRY_AFTER_MS))).min()
    }
}
