//! When keys last changed, for `WATCH`.
//!
//! Every node records changes as it applies batches, so a watch survives a failover. Only the most
//! recently changed keys are remembered, and a watch that is older than the remembered changes
//! counts as broken.

use std::hash::BuildHasher;

use commands::{Context, DATABASES, Touched};
use foldhash::HashMap;

use crate::proto::{KeysRead, Progress, Watch};

/// At least this many keys are remembered, and at most twice as many.
const GENERATION_KEYS: usize = 200_000;
/// Changes go into the map this many at a time, so that the processor waits for the memory of
/// several at once.
const PENDING_KEYS: usize = 1024;

/// The position of a batch in the log. Later batches compare greater.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Position {
    pub reign: u64,
    pub sequence: u64,
}

impl Position {
    pub fn of(progress: &Progress) -> Self {
        Self { reign: progress.reign, sequence: progress.sequence }
    }

    /// The keys that `ctx` has tracked, which were read after this batch.
    pub(crate) fn keys_read(self, ctx: &mut Context) -> Option<KeysRead> {
        let (keys, Self { reign, sequence }) = (ctx.take_keys_read(), self);
        (!keys.is_empty()).then_some(KeysRead { keys, reign, sequence })
    }
}

#[derive(Debug, Default)]
pub(crate) struct Changes {
    hasher: foldhash::quality::RandomState,
    /// By the hash of database and name.
    recent: HashMap<u64, Position>,
    older: HashMap<u64, Position>,
    pending: Vec<(u64, Position)>,
    /// When each database was last emptied or swapped.
    databases: [Position; DATABASES as usize],
    /// Every change after this position is remembered. Earlier changes may have been forgotten.
    horizon: Position,
    /// The last reign of this node's executor, which records its changes as it makes them.
    own_reign: Option<u64>,
}

impl Changes {
    pub(crate) fn since(horizon: Position) -> Self {
        Self { horizon, ..Self::default() }
    }

    pub(crate) fn record_executed(&mut self, touched: &Touched, at: Position) {
        self.own_reign = Some(at.reign);
        self.record(touched, at);
    }

    pub(crate) fn record_applied(&mut self, touched: &Touched, at: Position) {
        if self.own_reign != Some(at.reign) {
            self.record(touched, at);
        }
    }

    fn record(&mut self, touched: &Touched, at: Position) {
        match &touched.key {
            _ if touched.expired => {}
            None => {
                let last = &mut self.databases[usize::from(touched.db % DATABASES)];
                *last = at.max(*last);
            }
            Some(key) => self.pending.push((self.hasher.hash_one((touched.db, key)), at)),
        }
        if self.pending.len() >= PENDING_KEYS {
            self.index_pending();
        }
    }

    fn index_pending(&mut self) {
        for (hash, at) in self.pending.drain(..) {
            if self.recent.len() >= GENERATION_KEYS {
                self.horizon = self.older.values().copied().fold(self.horizon, Position::max);
                std::mem::swap(&mut self.recent, &mut self.older);
                self.recent.clear();
            }
            let last = self.recent.entry(hash).or_default();
            *last = at.max(*last);
        }
    }

    /// Whether a watched key may have been written to. Expiry is for the caller to check.
    pub(crate) fn break_watch(&mut self, watch: &Watch) -> bool {
        self.index_pending();
        let db = watch.db as u8 % DATABASES;
        let hash = self.hasher.hash_one((db, &watch.key));
        let key = self.recent.get(&hash).max(self.older.get(&hash)).copied();
        let database = watch.identity.map(|_| self.databases[usize::from(db)]);
        let watched = Position { reign: watch.reign, sequence: watch.sequence };
        key.max(database).max(Some(self.horizon)) > Some(watched)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_watch_holds_until_its_key_changes_or_too_many_others_have() {
        let touch =
            |key: String| Touched { db: 0, key: Some(key.into()), expired: false, author: 0 };
        let watch = |key: &'static str| Watch {
            key: key.into(),
            reign: 1,
            sequence: 5,
            ..Watch::default()
        };
        let at = |sequence| Position { reign: 1, sequence };
        let mut changes = Changes::since(at(0));
        changes.record(&touch("before".into()), at(5));
        changes.record(&touch("after".into()), at(6));
        assert!(!changes.break_watch(&watch("before")) && changes.break_watch(&watch("after")));

        (0..GENERATION_KEYS).for_each(|key| changes.record(&touch(key.to_string()), at(7)));
        assert!(!changes.break_watch(&watch("before")) && changes.break_watch(&watch("after")));
        (0..GENERATION_KEYS).for_each(|key| changes.record(&touch(format!("more{key}")), at(8)));
        assert!(changes.break_watch(&watch("before")) && changes.break_watch(&watch("after")));
    }
}
