//! The record of a numbered database, and which database is selected.
//!
//! A number maps to an id, under which all the database's contents lie, so emptying or swapping a
//! database does not visit its keys.

use prost::Message;
use store::{Key, layout};

use super::Context;
use crate::sharding::slot_of;

/// How many databases `SELECT` can choose from.
pub const DATABASES: u8 = 16;

/// An empty database has no stored record. It reads as the default, whose id is never assigned.
#[derive(Clone, Copy, PartialEq, Message)]
pub(crate) struct Database {
    #[prost(uint64, tag = "1")]
    pub(crate) id: u64,
    #[prost(fixed64, tag = "2")]
    hash_seed: u64,
    #[prost(uint64, tag = "3")]
    pub(crate) keys: u64,
    #[prost(uint64, tag = "4")]
    pub(crate) expiring: u64,
    /// How many keys are in the tree of deadlines only for the sake of their fields or timers.
    #[prost(uint64, tag = "5")]
    pub(crate) expiring_in_part: u64,
    #[prost(uint64, tag = "6")]
    pub(crate) queues: u64,
    /// A shard has made it, so its headers are in the order of their slots.
    #[prost(bool, tag = "7")]
    pub(crate) is_by_slot: bool,
}

impl Database {
    pub(crate) fn has_deadlines(&self) -> bool {
        self.expiring > 0 || self.expiring_in_part > 0
    }

    pub(crate) fn header_key(&self, name: &[u8]) -> Key {
        layout::header(self.id, self.hash_seed, self.is_by_slot.then(|| slot_of(name)), name)
    }
}

impl Context<'_> {
    pub fn select(&mut self, db: u8) {
        if db != self.db {
            (self.db, self.database) = (db, None);
        }
    }

    /// Does something with database `db` selected.
    pub(crate) fn in_database<T>(&mut self, db: u8, work: impl FnOnce(&mut Self) -> T) -> T {
        let selected = self.db;
        self.select(db);
        let outcome = work(self);
        self.select(selected);
        outcome
    }

    /// The selected database.
    pub(crate) fn database(&mut self) -> store::Result<Database> {
        let database = self.database.map_or_else(|| self.read_database(self.db), Ok)?;
        Ok(*self.database.insert(database))
    }

    pub(crate) fn change_database(
        &mut self,
        change: impl FnOnce(&mut Database),
    ) -> store::Result<Database> {
        let mut database = self.database()?;
        if database == Database::default() {
            (database.id, database.hash_seed) = (self.next_id()?, self.random.u64(..));
            database.is_by_slot = self.is_sharded()?;
        }
        change(&mut database);
        self.txn.put(&layout::database(self.db), database.encode_to_vec());
        Ok(*self.database.insert(database))
    }

    /// An id that no database, object or scheduled message has had before. The first is 1.
    pub(crate) fn next_id(&mut self) -> store::Result<u64> {
        let id = self.last_id()? + 1;
        self.txn.put(&layout::last_id(), id.encode_to_vec());
        Ok(id)
    }

    pub fn last_id(&self) -> store::Result<u64> {
        self.read(&layout::last_id())
    }

    /// Keeps later ids above `id`. Scheduled messages that come from another cluster bring its ids
    /// in their handles, which must stay unique in their streams.
    pub(crate) fn skip_ids_through(&mut self, id: u64) -> store::Result<()> {
        if id > self.last_id()? {
            self.txn.put(&layout::last_id(), id.encode_to_vec());
        }
        Ok(())
    }

    pub(crate) fn read_database(&self, db: u8) -> store::Result<Database> {
        self.read(&layout::database(db))
    }

    fn read<M: Message + Default>(&self, key: &Key) -> store::Result<M> {
        M::decode(self.txn.get(key)?.unwrap_or_default()).map_err(store::Error::inconsistent)
    }
}
