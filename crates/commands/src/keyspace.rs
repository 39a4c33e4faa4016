//! Databases, and the header that each key has in one.
//!
//! A header names the key's type and an object id, under which the type keeps its elements. So
//! deleting or renaming a key does not visit them.

use bytes::{Buf, BufMut, Bytes};
use prost::Message;
use store::{Key, layout};

use crate::{Context, Error, Result, Touched};

/// How many databases `SELECT` can choose from.
pub const DATABASES: u8 = 16;

/// A key's type. The numbers are stored.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Kind {
    Stream = 1,
    List = 2,
    SortedSet = 3,
}

impl Kind {
    const ALL: [Kind; 3] = [Kind::Stream, Kind::List, Kind::SortedSet];

    /// As `TYPE` gives it.
    pub(crate) fn name(self) -> &'static str {
        match self {
            Kind::Stream => "stream",
            Kind::List => "list",
            Kind::SortedSet => "zset",
        }
    }
}

/// The part of a header that belongs to one type: its counters and positions.
pub(crate) trait Meta: Message + Default {
    const KIND: Kind;
}

/// A key of a known type. Changes to `meta` last once it is passed to [`Context::save`].
#[derive(Debug)]
pub(crate) struct Object<'k, M> {
    pub(crate) name: &'k [u8],
    pub(crate) meta: M,
    header_key: Key,
    database_id: u64,
    id: u64,
}

impl<M> Object<'_, M> {
    /// The prefix under which the type lays out its elements.
    pub(crate) fn elements(&self) -> Key {
        layout::elements(self.database_id, self.id)
    }
}

/// A database's record. An empty database needs none, and reads as the default, whose id no
/// other database ever has.
#[derive(Clone, Copy, PartialEq, Message)]
pub(crate) struct Database {
    #[prost(uint64, tag = "1")]
    id: u64,
    #[prost(fixed64, tag = "2")]
    hash_seed: u64,
    #[prost(uint64, tag = "3")]
    keys: u64,
}

impl Database {
    fn header_key(&self, name: &[u8]) -> Key {
        layout::header(self.id, self.hash_seed, name)
    }
}

/// Stored as the kind, the object id, the expiry (zero for none), and then the type's meta.
struct Header {
    kind: Kind,
    object_id: u64,
    meta: Bytes,
}

impl Header {
    const FIXED_BYTES: usize = 17;
    const NO_EXPIRY: u64 = 0;

    fn decode(mut bytes: Bytes) -> Option<Self> {
        let code = bytes.try_get_u8().ok()?;
        let kind = Kind::ALL.into_iter().find(|kind| *kind as u8 == code)?;
        let object_id = bytes.try_get_u64().ok()?;
        (bytes.try_get_u64() == Ok(Self::NO_EXPIRY)).then_some(Self {
            kind,
            object_id,
            meta: bytes,
        })
    }

    fn encode<M: Meta>(object: &Object<M>) -> Vec<u8> {
        let mut bytes = Vec::with_capacity(Self::FIXED_BYTES + object.meta.encoded_len());
        bytes.put_u8(M::KIND as u8);
        bytes.put_u64(object.id);
        bytes.put_u64(Self::NO_EXPIRY);
        object.meta.encode_raw(&mut bytes);
        bytes
    }
}

impl Context<'_> {
    /// The key called `name`, or a `WRONGTYPE` error if it is not of this type.
    pub(crate) fn open<'k, M: Meta>(&mut self, name: &'k [u8]) -> Result<Option<Object<'k, M>>> {
        let database = self.database()?;
        let header_key = database.header_key(name);
        let Some(header) = self.header(&header_key)? else { return Ok(None) };
        if header.kind != M::KIND {
            return Err(Error::wrong_type());
        }
        let meta = M::decode(header.meta)?;
        Ok(Some(Object { name, meta, header_key, database_id: database.id, id: header.object_id }))
    }

    /// Makes a key that does not exist. The caller must save it.
    pub(crate) fn create<'k, M: Meta>(&mut self, name: &'k [u8]) -> Result<Object<'k, M>> {
        let mut database = self.database()?;
        if database == Database::default() {
            database = Database { id: self.next_id()?, hash_seed: self.random.u64(..), keys: 0 };
        }
        database.keys += 1;
        self.save_database(database);
        Ok(Object {
            name,
            meta: M::default(),
            header_key: database.header_key(name),
            database_id: database.id,
            id: self.next_id()?,
        })
    }

    pub(crate) fn save<M: Meta>(&mut self, object: &Object<M>) {
        self.txn.put(&object.header_key, Header::encode(object));
        self.touch(object.name);
    }

    /// Wakes whoever waits on a key. [`Self::save`] and [`Self::remove`] do this themselves.
    pub(crate) fn touch(&mut self, name: &[u8]) {
        self.touched.push(Touched { db: self.db, key: Some(Bytes::copy_from_slice(name)) });
    }

    pub(crate) fn kind_of(&mut self, name: &[u8]) -> Result<Option<Kind>> {
        let header_key = self.database()?.header_key(name);
        Ok(self.header(&header_key)?.map(|header| header.kind))
    }

    /// Deletes a key of any type, and returns whether it existed.
    pub(crate) fn remove(&mut self, name: &[u8]) -> Result<bool> {
        let mut database = self.database()?;
        let header_key = database.header_key(name);
        let Some(header) = self.header(&header_key)? else { return Ok(false) };
        self.txn.delete(&header_key);
        self.txn.delete_range(layout::elements(database.id, header.object_id).prefix_range())?;
        database.keys = database.keys.saturating_sub(1);
        self.save_database(database);
        self.touch(name);
        Ok(true)
    }

    /// How many keys database `db` holds.
    pub fn key_count(&self, db: u8) -> Result<u64> {
        Ok(self.read_database(db)?.keys)
    }

    /// Empties database `db`. Its next key gives it a new id, away from the tombstones.
    pub(crate) fn flush(&mut self, db: u8) -> Result<()> {
        let database = self.read_database(db)?;
        if database.keys > 0 {
            self.txn.delete_range(layout::contents(database.id).prefix_range())?;
            self.txn.delete(&layout::database(db));
            self.database = None;
            self.touched.push(Touched { db, key: None });
        }
        Ok(())
    }

    fn header(&self, header_key: &Key) -> Result<Option<Header>> {
        let Some(bytes) = self.txn.get(header_key)? else { return Ok(None) };
        Ok(Some(Header::decode(bytes).ok_or_else(|| store::Error::damaged("a key's header"))?))
    }

    fn database(&mut self) -> Result<Database> {
        let database = self.database.map_or_else(|| self.read_database(self.db), Ok)?;
        Ok(*self.database.insert(database))
    }

    fn read_database(&self, db: u8) -> Result<Database> {
        Ok(Database::decode(self.txn.get(&layout::database(db))?.unwrap_or_default())?)
    }

    fn save_database(&mut self, database: Database) {
        self.txn.put(&layout::database(self.db), database.encode_to_vec());
        self.database = Some(database);
    }

    /// An id that nothing has had before. The first is 1.
    fn next_id(&mut self) -> Result<u64> {
        let id = u64::decode(self.txn.get(&layout::last_id())?.unwrap_or_default())? + 1;
        self.txn.put(&layout::last_id(), id.encode_to_vec());
        Ok(id)
    }
}
