//! Counts a database's keys, and lists those that can serve as queues, so that monitoring finds
//! them without passing the others.

use bytes::Bytes;
use store::{Direction, Key, layout};

use super::{Database, Kind};
use crate::Context;

impl Kind {
    pub(crate) const QUEUES: [Kind; 3] = [Kind::Stream, Kind::List, Kind::SortedSet];

    fn is_queue(self) -> bool {
        Self::QUEUES.contains(&self)
    }
}

impl Database {
    fn queues_of(&self, kind: Kind) -> Key {
        layout::queues(self.id, kind as u8)
    }
}

impl Context<'_> {
    /// How many queues the selected database has.
    pub(crate) fn queue_count(&mut self) -> store::Result<u64> {
        Ok(self.database()?.queues)
    }

    /// The first name from `start` on among the selected database's queues of one kind. The queue
    /// may have expired.
    pub(crate) fn queue_from(&mut self, kind: Kind, start: &[u8]) -> store::Result<Option<Bytes>> {
        let prefix = self.database()?.queues_of(kind);
        let range = prefix.clone().tail(start)..prefix.clone().prefix_end();
        let record = self.txn.scan(range, Direction::Forward).next().transpose()?;
        Ok(record.map(|(key, _)| key.slice(prefix.len()..)))
    }

    /// The kind of queue that `name` is listed as, if any.
    pub(super) fn listed_kind(&mut self, name: &[u8]) -> store::Result<Option<Kind>> {
        let database = self.database()?;
        for kind in Kind::QUEUES {
            if self.txn.get(&database.queues_of(kind).tail(name))?.is_some() {
                return Ok(Some(kind));
            }
        }
        Ok(None)
    }

    pub(super) fn enrol(&mut self, name: &[u8], kind: Kind) -> store::Result<Database> {
        let database = self.change_database(|database| {
            database.keys += 1;
            database.queues += u64::from(kind.is_queue());
        })?;
        if kind.is_queue() {
            self.txn.put(&database.queues_of(kind).tail(name), Bytes::new());
        }
        Ok(database)
    }

    pub(super) fn strike_off(&mut self, name: &[u8], kind: Kind) -> store::Result<Database> {
        let database = self.change_database(|database| {
            database.keys = database.keys.saturating_sub(1);
            database.queues = database.queues.saturating_sub(kind.is_queue().into());
        })?;
        if kind.is_queue() {
            self.txn.delete(&database.queues_of(kind).tail(name));
        }
        Ok(database)
    }

    pub(super) fn change_kind(&mut self, name: &[u8], old: Kind, new: Kind) -> store::Result<()> {
        if old != new {
            self.strike_off(name, old)?;
            self.enrol(name, new)?;
        }
        Ok(())
    }
}
