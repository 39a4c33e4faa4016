//! The numbered databases. A number maps to an id, under which all its contents lie, so emptying
//! or swapping one does not visit its keys.

use prost::Message;
use store::{Key, layout};

use crate::{Context, Error, Touched};

/// How many databases `SELECT` can choose from.
pub const DATABASES: u8 = 16;

/// An empty database needs no record. It reads as the default, whose id no other ever has.
#[derive(Clone, Copy, PartialEq, Message)]
pub(crate) struct Database {
    #[prost(uint64, tag = "1")]
    pub(super) id: u64,
    #[prost(fixed64, tag = "2")]
    hash_seed: u64,
    #[prost(uint64, tag = "3")]
    pub(super) keys: u64,
    #[prost(uint64, tag = "4")]
    pub(super) expiring: u64,
    /// How many keys are in the tree of deadlines only for the sake of their fields or timers.
    #[prost(uint64, tag = "5")]
    pub(super) expiring_in_part: u64,
    #[prost(uint64, tag = "6")]
    pub(super) queues: u64,
}

/// As in Redis, a key counts until it is deleted, which is a moment after it expires.
#[derive(Clone, Copy, Debug)]
pub struct KeyCount {
    pub keys: u64,
    /// How many of them have a deadline.
    pub expiring: u64,
}

impl Database {
    pub(super) fn has_deadlines(&self) -> bool {
        self.expiring > 0 || self.expiring_in_part > 0
    }

    pub(super) fn header_key(&self, name: &[u8]) -> Key {
        layout::header(self.id, self.hash_seed, name)
    }
}

/// Reads a database's number, as `SELECT` does.
pub fn parse_database(text: &[u8]) -> crate::Result<u8> {
    let number = resp::parse_integer(text).ok_or_else(Error::not_an_integer)?;
    if i32::try_from(number).is_err() {
        return Err(Error::new(
            "ERR value is out of range, value must between -2147483648 and 2147483647",
        ));
    }
    let db = u8::try_from(number).ok().filter(|db| *db < DATABASES);
    db.ok_or_else(|| Error::new("ERR DB index is out of range"))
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

    pub fn key_count(&self, db: u8) -> store::Result<KeyCount> {
        let Database { keys, expiring, .. } = self.read_database(db)?;
        Ok(KeyCount { keys, expiring })
    }

    /// The number that the database with this id has now, unless it has been flushed.
    pub(crate) fn database_number(&self, id: u64) -> store::Result<Option<u8>> {
        for db in 0..DATABASES {
            if self.read_database(db)?.id == id {
                return Ok(Some(db));
            }
        }
        Ok(None)
    }

    /// Empties database `db`. Its next key gives it a new id, away from the tombstones. One that
    /// has no keys left loses its id too, so that no pop is given back to it.
    pub(crate) fn flush(&mut self, db: u8) -> store::Result<()> {
        // It does not go by the count of keys, so that it also clears what a bug has left behind.
        let database = self.tolerate("flushdb", &[], self.read_database(db))?;
        if database != Some(Database::default()) {
            if let Some(Database { id, .. }) = database {
                self.txn.delete_range(layout::contents(id).prefix_range())?;
            }
            self.replace_database(db, Database::default());
        }
        Ok(())
    }

    pub(crate) fn swap(&mut self, a: u8, b: u8) -> store::Result<()> {
        let (was_a, was_b) = (self.read_database(a)?, self.read_database(b)?);
        if was_a != was_b {
            self.replace_database(a, was_b);
            self.replace_database(b, was_a);
        }
        Ok(())
    }

    /// The selected database.
    pub(super) fn database(&mut self) -> store::Result<Database> {
        let database = self.database.map_or_else(|| self.read_database(self.db), Ok)?;
        Ok(*self.database.insert(database))
    }

    pub(super) fn change_database(
        &mut self,
        change: impl FnOnce(&mut Database),
    ) -> store::Result<Database> {
        let mut database = self.database()?;
        if database == Database::default() {
            (database.id, database.hash_seed) = (self.next_id()?, self.random.u64(..));
        }
        change(&mut database);
        self.txn.put(&layout::database(self.db), database.encode_to_vec());
        Ok(*self.database.insert(database))
    }

    /// An id that no database, object or scheduled message has had before. The first is 1.
    pub(crate) fn next_id(&mut self) -> store::Result<u64> {
        let id = self.read::<u64>(&layout::last_id())? + 1;
        self.txn.put(&layout::last_id(), id.encode_to_vec());
        Ok(id)
    }

    fn replace_database(&mut self, db: u8, database: Database) {
        if database == Database::default() {
            self.txn.delete(&layout::database(db));
        } else {
            self.txn.put(&layout::database(db), database.encode_to_vec());
        }
        self.database = None;
        self.add_touched(Touched { db, key: None, expired: false });
    }

    fn read_database(&self, db: u8) -> store::Result<Database> {
        self.read(&layout::database(db))
    }

    fn read<M: Message + Default>(&self, key: &Key) -> store::Result<M> {
        M::decode(self.txn.get(key)?.unwrap_or_default()).map_err(store::Error::inconsistent)
    }
}
