//! Databases, and the header that each key has in one.
//!
//! A header names the key's type and an object id, under which the type keeps its elements. So
//! deleting or renaming a key does not visit them.

mod announce;
mod database;
mod deadlines;
mod header;
mod postponed;
mod queues;
mod repair;
mod sweep;

use bytes::Bytes;
use prost::Message;
use store::{Direction, Key, layout};

pub(crate) use self::database::Database;
pub use self::database::{DATABASES, KeyCount, parse_database};
pub(crate) use self::deadlines::FieldDeadlines;
pub(crate) use self::header::{Header, Kind};
pub use self::postponed::Postponed;
use crate::limits::check_effects;
use crate::notify::Events;
use crate::{Context, Error, Millis, Result, Touched};

const COPY_STEP_BYTES: usize = 1 << 20;

/// The part of a header that belongs to one type: its counters and positions.
pub(crate) trait Meta: Message + Default {
    const KIND: Kind;

    /// False if nothing is stored under the object's prefix, so that deleting it need not look.
    fn has_elements(&self) -> bool {
        true
    }
}

/// A key of a known type. Changes to `meta` last once it is passed to [`Context::save`].
#[derive(Debug)]
pub(crate) struct Object<'k, M> {
    pub(crate) name: &'k [u8],
    pub(crate) meta: M,
    /// Its own `meta` is left empty.
    header: Header,
    header_key: Key,
    database_id: u64,
}

impl<'k, M: Meta> Object<'k, M> {
    fn decode(
        database: &Database,
        name: &'k [u8],
        header_key: Key,
        mut header: Header,
    ) -> store::Result<Self> {
        let meta =
            M::decode(std::mem::take(&mut header.meta)).map_err(store::Error::inconsistent)?;
        Ok(Self { name, meta, header, header_key, database_id: database.id })
    }

    fn empty(database: &Database, name: &'k [u8], object_id: u64) -> Self {
        let header = Header {
            kind: M::KIND,
            object_id,
            deadline: None,
            field_deadlines: None,
            timer: None,
            has_elements: false,
            meta: Bytes::new(),
        };
        let header_key = database.header_key(name);
        Self { name, meta: M::default(), header, header_key, database_id: database.id }
    }
}

impl<M> Object<'_, M> {
    /// The prefix under which the type lays out its elements.
    pub(crate) fn elements(&self) -> Key {
        layout::elements(self.database_id, self.header.object_id)
    }

    pub(crate) fn database_id(&self) -> u64 {
        self.database_id
    }

    pub(crate) fn deadline(&self) -> Option<Millis> {
        self.header.deadline
    }

    pub(crate) fn timer(&self) -> Option<Millis> {
        self.header.timer
    }
}

impl Context<'_> {
    /// The key called `name`, or a `WRONGTYPE` error if it is not of this type.
    pub(crate) fn open<'k, M: Meta>(&mut self, name: &'k [u8]) -> Result<Option<Object<'k, M>>> {
        let database = self.database()?;
        let header_key = database.header_key(name);
        let Some(header) = self.live(self.stored(&header_key)?) else { return Ok(None) };
        if header.kind != M::KIND {
            return Err(Error::wrong_type());
        }
        Ok(Some(Object::decode(&database, name, header_key, header)?))
    }

    /// As [`Self::open`], but a key of another type counts as missing.
    pub(crate) fn open_if_of_kind<'k, M: Meta>(
        &mut self,
        name: &'k [u8],
    ) -> store::Result<Option<Object<'k, M>>> {
        let database = self.database()?;
        let header_key = database.header_key(name);
        let header = self.live(self.stored(&header_key)?).filter(|it| it.kind == M::KIND);
        header.map(|header| Object::decode(&database, name, header_key, header)).transpose()
    }

    /// Makes a key that does not exist. The caller must save it.
    pub(crate) fn create<'k, M: Meta>(&mut self, name: &'k [u8]) -> Result<Object<'k, M>> {
        let database = self.admit(name, M::KIND)?;
        Ok(Object::empty(&database, name, self.next_id()?))
    }

    /// Makes an empty key in place of one of any type, whose header is `old`. It keeps that key's
    /// deadline. The caller must save it.
    pub(crate) fn overwrite<'k, M: Meta>(
        &mut self,
        name: &'k [u8],
        old: &Header,
    ) -> Result<Object<'k, M>> {
        let database = self.database()?;
        self.delete_elements(&database, old)?;
        // A new id keeps the new elements away from the tombstones of the old.
        let object_id = if old.has_elements { self.next_id()? } else { old.object_id };
        let mut object = Object::empty(&database, name, object_id);
        object.header.deadline = old.deadline;
        self.reschedule(name, old, &object.header)?;
        self.change_kind(name, old.kind, M::KIND)?;
        self.notify_overwritten(name, old.kind, M::KIND)?;
        Ok(object)
    }

    pub(crate) fn save<M: Meta>(&mut self, object: &Object<M>) {
        self.save_unnoticed(object);
        self.touch(object.name);
    }

    /// For a change that no command can see, which so wakes no waiter and fails no watch.
    pub(crate) fn save_unnoticed<M: Meta>(&mut self, object: &Object<M>) {
        let header = Header { has_elements: object.meta.has_elements(), ..object.header.clone() };
        let mut bytes = header.begin(object.meta.encoded_len());
        object.meta.encode_raw(&mut bytes);
        self.txn.put(&object.header_key, bytes);
    }

    /// Wakes whoever waits on a key, and fails whoever watches it. [`Self::save`] and
    /// [`Self::remove`] do this themselves.
    pub(crate) fn touch(&mut self, name: &[u8]) {
        let key = Some(Bytes::copy_from_slice(name));
        self.add_touched(Touched { db: self.db, key, expired: false });
    }

    pub(crate) fn kind_of(&mut self, name: &[u8]) -> Result<Option<Kind>> {
        Ok(self.header(name)?.map(|header| header.kind))
    }

    /// Tells the key that is called `name` now from any that was or will be. One whose header
    /// cannot be read has an id that no other has, so a transaction may watch it and delete it.
    pub fn identity(&mut self, name: &[u8]) -> store::Result<Option<u64>> {
        let identity = self.header(name).map(|header| header.map(|it| it.object_id));
        Ok(self.tolerate("watch", &[name], identity)?.unwrap_or(Some(0)))
    }

    /// Deletes a key of any type, and returns whether it existed.
    pub(crate) fn remove(&mut self, name: &[u8]) -> Result<bool> {
        let Some(header) = self.header(name)? else { return Ok(false) };
        self.destroy(name, &header)?;
        self.touch(name);
        Ok(true)
    }

    /// The header of a key of any type.
    pub(crate) fn header(&mut self, name: &[u8]) -> store::Result<Option<Header>> {
        let header_key = self.database()?.header_key(name);
        Ok(self.live(self.stored(&header_key)?))
    }

    /// The selected database's keys from a hash on, each with its hash and type. A key whose header
    /// cannot be read has no type, but is listed so that it can be found and deleted.
    pub(crate) fn keys_from(
        &mut self,
        hash: u64,
    ) -> Result<impl Iterator<Item = Result<(u64, Bytes, Option<Kind>)>>> {
        let headers = layout::headers(self.database()?.id);
        let range = headers.clone().number(hash)..headers.clone().prefix_end();
        let ctx = &*self;
        let read = move |record: store::Result<(Bytes, Bytes)>| {
            let (key, value) = record?;
            let mut parts = headers.parts_of(&key)?;
            let (hash, name) = (parts.number()?, key.slice_ref(parts.tail()));
            let header = ctx.tolerate("scan", &[&name], Header::decode(value))?;
            let is_live = header.as_ref().is_none_or(|it| !ctx.has_passed(it.end()));
            Ok(is_live.then(|| (hash, name, header.map(|it| it.kind))))
        };
        Ok(ctx.txn.scan(range, Direction::Forward).map(read).filter_map(Result::transpose))
    }

    /// Gives a key a name that is free. Its elements stay where they are.
    pub(crate) fn rename(&mut self, from: &[u8], header: &Header, to: &[u8]) -> Result<()> {
        self.delete_header(from, header)?;
        self.touch(from);
        self.add_header(to, header)
    }

    /// Copies a key to a name that is free in database `db`.
    pub(crate) fn copy(&mut self, header: &Header, db: u8, to: &[u8]) -> Result<()> {
        let source = layout::elements(self.database()?.id, header.object_id);
        self.in_database(db, |ctx| {
            let copy = Header { object_id: ctx.next_id()?, ..header.clone() };
            ctx.add_header(to, &copy)?;
            let target = layout::elements(ctx.database()?.id, copy.object_id);
            let mut rest = source.clone().prefix_range();
            loop {
                let mut bytes = 0;
                let some = ctx.txn.scan(rest.clone(), Direction::Forward).take_while(|record| {
                    let room = bytes < COPY_STEP_BYTES;
                    bytes += record.as_ref().map_or(0, |(key, value)| key.len() + value.len());
                    room
                });
                let records = some.collect::<store::Result<Vec<_>>>()?;
                let Some((last, _)) = records.last() else { return Ok(()) };
                rest.start = Key::from(&**last).successor();
                for (key, value) in records {
                    ctx.txn.put(&target.clone().tail(source.parts_of(&key)?.tail()), value);
                }
                check_effects(&ctx.txn)?;
            }
        })
    }

    /// Counts a new key, after clearing away an expired one that has its name.
    fn admit(&mut self, name: &[u8], kind: Kind) -> Result<Database> {
        let database = self.database()?;
        if database.has_deadlines()
            && let Some(expired) = self.stored(&database.header_key(name))?
        {
            self.destroy_expired(name, &expired)?;
        }
        self.notify(Events::NEW, "new", name)?;
        Ok(self.enrol(name, kind)?)
    }

    fn add_header(&mut self, name: &[u8], header: &Header) -> Result<()> {
        let database = self.admit(name, header.kind)?;
        self.txn.put(&database.header_key(name), header.encode());
        self.touch(name);
        Ok(self.schedule(name, header)?)
    }

    fn delete_header(&mut self, name: &[u8], header: &Header) -> store::Result<Database> {
        self.unschedule(header)?;
        let database = self.strike_off(name, header.kind)?;
        self.txn.delete(&database.header_key(name));
        Ok(database)
    }

    fn destroy(&mut self, name: &[u8], header: &Header) -> store::Result<()> {
        let database = self.delete_header(name, header)?;
        self.delete_elements(&database, header)
    }

    fn delete_elements(&mut self, database: &Database, header: &Header) -> store::Result<()> {
        if !header.has_elements {
            return Ok(());
        }
        self.txn.delete_range(layout::elements(database.id, header.object_id).prefix_range())
    }

    /// A header, even if its key has expired.
    fn stored(&self, header_key: &Key) -> store::Result<Option<Header>> {
        self.txn.get(header_key)?.map(Header::decode).transpose()
    }
}
