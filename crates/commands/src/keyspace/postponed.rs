//! The deadlines that the sweep skips: those that it failed to process, until it retries them, and
//! those that an [import](crate::Import) or a move of slots holds, until that ends.
//!
//! Only the leader knows of them. A key's place in the index follows from its header, so moving it
//! would mean changing when the key expires, and the header may be just what cannot be read.

use store::Key;

use crate::command::DATABASES;
use crate::time::Millis;

const RETRY_AFTER_MS: u64 = 10_000;

/// The postponed deadlines of each database. The executor keeps this for one reign.
#[derive(Debug, Default)]
pub struct Postponed {
    failed: [Option<Skipped>; DATABASES as usize],
    held: [Option<Skipped>; DATABASES as usize],
    slots_version: u64,
}

/// The part of one database's index that is skipped. The sweep goes in order and removes what it
/// has processed, so every item before `end` has failed or is held.
#[derive(Debug)]
struct Skipped {
    database_id: u64,
    end: Key,
    since: Millis,
}

impl Postponed {
    /// Where the sweep goes on in the index of a database.
    pub(super) fn start(&self, db: u8, database_id: u64) -> &[u8] {
        let skipped = [&self.failed, &self.held].into_iter().flat_map(|all| &all[usize::from(db)]);
        let ends = skipped.filter(|it| it.database_id == database_id).map(|it| &*it.end);
        ends.max().unwrap_or_default()
    }

    /// Skips `place` and all before it.
    pub(super) fn add(&mut self, db: u8, database_id: u64, place: &[u8], now: Millis) {
        let skipped = &mut self.failed[usize::from(db)];
        let since = skipped.as_ref().map_or(now, |it| it.since);
        *skipped = Some(Skipped { database_id, end: Key::from(place).successor(), since });
    }

    /// Skips `place` and all before it, until [`Self::end_hold`].
    pub(super) fn hold(&mut self, db: u8, database_id: u64, place: &[u8], since: Millis) {
        let end = Key::from(place).successor();
        self.held[usize::from(db)] = Some(Skipped { database_id, end, since });
    }

    /// Returns whether the slots that are served have changed since the last call.
    pub(super) fn note_slots(&mut self, version: u64) -> bool {
        std::mem::replace(&mut self.slots_version, version) != version
    }

    pub(super) fn end_hold(&mut self) {
        self.held = Default::default();
    }

    /// Lets the sweep retry the items that have waited long enough, or whose wait began before the
    /// clock was set back. Returns whether there are any.
    pub(super) fn release(&mut self, now: Millis) -> bool {
        let is_over = |it: &mut Skipped| now < it.since || now.since(it.since) >= RETRY_AFTER_MS;
        self.failed.iter_mut().filter_map(|skipped| skipped.take_if(is_over)).count() > 0
    }

    /// When the next retry is due.
    pub(super) fn next_retry(&self) -> Option<Millis> {
        self.failed
            .iter()
            .flatten()
            .map(|it| Millis(it.since.0.saturating_add(RETRY_AFTER_MS)))
            .min()
    }
}
