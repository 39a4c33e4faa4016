//! Databases, and the header that each key has in one.
//!
//! A header names the key's type and an object id, under which the type keeps its elements. So
//! deleting or renaming a key does not visit them.

mod database;
mod deadlines;
mod header;
mod postponed;
mod queues;
mod repair;
mod replace;
mod sweep;
mod transfer;

use bytes::Bytes;
use store::{Direction, Key, Txn, layout};

pub use self::database::{KeyCount, key_count, parse_database};
pub(crate) use self::database::{database_number, flush, swap};
pub(crate) use self::deadlines::{FieldDeadlines, set_deadline, set_deadlines, set_timer};
use self::deadlines::{destroy_expired, if_live, reschedule, schedule, unschedule};
pub(crate) use self::header::{Encoding, Header, Kind};
pub use self::postponed::Postponed;
pub(crate) use self::queues::queues_from;
use self::queues::{change_kind, register_key, unregister_key};
pub(crate) use self::repair::delete_in_any_state;
pub(crate) use self::replace::{delete, notify_overwritten, replace};
pub(crate) use self::sweep::{Due, sweep};
pub use self::transfer::{Cursor, Piece, read_piece};
pub(crate) use self::transfer::{delete_some, keys_in, store_piece};
use crate::command::{Context, Database, Events, check_effects};
use crate::error::{Error, Result};
use crate::sharding::slot_of;
use crate::time::Millis;

const COPY_STEP_BYTES: usize = 1 << 20;

/// The part of a header that belongs to one type: its counters and positions.
pub(crate) trait Meta: Encoding + Default {
    const KIND: Kind;

    /// False if nothing is stored under the object's prefix, so that deleting it need not look.
    fn has_elements(&self) -> bool {
        true
    }

    /// How many messages it holds, if its type can serve as a queue.
    fn queue_length(&self) -> u64 {
        0
    }
}

/// A key of a known type. Changes to `meta` are stored only when it is passed to [`save`].
#[derive(Debug)]
pub(crate) struct Object<'k, M> {
    pub(crate) name: &'k [u8],
    pub(crate) meta: M,
    /// Its own `meta` is left empty.
    header: Header,
    header_key: Key,
    database_id: u64,
    /// The current command has made it, so RocksDB has none of its elements.
    is_new: bool,
    opened_length: u64,
}

impl<'k, M: Meta> Object<'k, M> {
    fn decode(
        database: &Database,
        name: &'k [u8],
        header_key: Key,
        mut header: Header,
    ) -> store::Result<Self> {
        let meta = M::from_stored(std::mem::take(&mut header.meta))?;
        let (database_id, opened_length) = (database.id, meta.queue_length());
        Ok(Self { name, meta, header, header_key, database_id, is_new: false, opened_length })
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
        Self {
            name,
            meta: M::default(),
            header,
            header_key,
            database_id: database.id,
            is_new: true,
            opened_length: 0,
        }
    }
}

impl<M> Object<'_, M> {
    /// The prefix under which the type lays out its elements.
    pub(crate) fn elements(&self) -> Key {
        layout::elements(self.database_id, self.header.object_id)
    }

    /// Reads one of its elements' records.
    pub(crate) fn get(&self, txn: &Txn, key: &[u8]) -> store::Result<Option<Bytes>> {
        if self.is_new { Ok(txn.get_new(key)) } else { txn.get(key) }
    }

    /// Counts the messages by which a list or a sorted set has come to this `length`.
    pub(crate) fn count_change(&self, ctx: &mut Context, length: u64) {
        let before = self.opened_length;
        ctx.count_messages(self.name, length.saturating_sub(before), before.saturating_sub(length));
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

/// The key called `name`, or a `WRONGTYPE` error if it is not of this type.
pub(crate) fn open<'k, M: Meta>(
    ctx: &mut Context,
    name: &'k [u8],
) -> Result<Option<Object<'k, M>>> {
    let database = ctx.database()?;
    let header_key = database.header_key(name);
    let Some(header) = if_live(ctx, stored_header(ctx, &header_key)?) else { return Ok(None) };
    if header.kind != M::KIND {
        return Err(Error::wrong_type());
    }
    Ok(Some(Object::decode(&database, name, header_key, header)?))
}

/// As [`open`], but a key of another type counts as missing.
pub(crate) fn open_if_of_kind<'k, M: Meta>(
    ctx: &mut Context,
    name: &'k [u8],
) -> store::Result<Option<Object<'k, M>>> {
    let database = ctx.database()?;
    let header_key = database.header_key(name);
    let header = if_live(ctx, stored_header(ctx, &header_key)?).filter(|it| it.kind == M::KIND);
    header.map(|header| Object::decode(&database, name, header_key, header)).transpose()
}

/// Makes a key that does not exist. The caller must save it.
pub(crate) fn create<'k, M: Meta>(ctx: &mut Context, name: &'k [u8]) -> Result<Object<'k, M>> {
    let database = claim_name(ctx, name, M::KIND)?;
    Ok(Object::empty(&database, name, ctx.next_id()?))
}

/// Makes an empty key in place of one of any type, whose header is `old`. It keeps that key's
/// deadline. The caller must save it.
pub(crate) fn overwrite<'k, M: Meta>(
    ctx: &mut Context,
    name: &'k [u8],
    old: &Header,
) -> Result<Object<'k, M>> {
    let database = ctx.database()?;
    delete_elements(ctx, &database, old)?;
    // A new id keeps the new elements away from the tombstones of the old.
    let object_id = if old.has_elements { ctx.next_id()? } else { old.object_id };
    let mut object = Object::empty(&database, name, object_id);
    object.header.deadline = old.deadline;
    reschedule(ctx, name, old, &object.header)?;
    change_kind(ctx, name, old.kind, M::KIND)?;
    notify_overwritten(ctx, name, old.kind, M::KIND)?;
    Ok(object)
}

pub(crate) fn save<M: Meta>(ctx: &mut Context, object: &Object<M>) {
    if object.meta.queue_length() < object.opened_length {
        ctx.note_removal();
    }
    save_unnoticed(ctx, object);
    ctx.touch(object.name);
}

/// Saves a change that no command can see. It wakes no waiter and fails no watch.
pub(crate) fn save_unnoticed<M: Meta>(ctx: &mut Context, object: &Object<M>) {
    let header = Header { has_elements: object.meta.has_elements(), ..object.header.clone() };
    let mut bytes = header.begin(object.meta.size_hint());
    object.meta.store(&mut bytes);
    ctx.txn.put(&object.header_key, bytes);
}

pub(crate) fn kind_of(ctx: &mut Context, name: &[u8]) -> Result<Option<Kind>> {
    Ok(header_of(ctx, name)?.map(|header| header.kind))
}

/// An id that distinguishes the key called `name` from one that had its name before it was deleted
/// or expired, for `WATCH`. A key whose header cannot be read gets 0, so a transaction may watch it and delete it.
pub fn key_identity(ctx: &mut Context, name: &[u8]) -> store::Result<Option<u64>> {
    let identity = header_of(ctx, name).map(|header| header.map(|it| it.object_id));
    Ok(ctx.tolerate("watch", &[name], identity)?.unwrap_or(Some(0)))
}

/// Deletes a key of any type, and returns whether it existed.
pub(crate) fn remove(ctx: &mut Context, name: &[u8]) -> Result<bool> {
    let Some(header) = header_of(ctx, name)? else { return Ok(false) };
    destroy(ctx, name, &header)?;
    ctx.touch(name);
    Ok(true)
}

/// The header of a key of any type.
pub(crate) fn header_of(ctx: &mut Context, name: &[u8]) -> store::Result<Option<Header>> {
    let header_key = ctx.database()?.header_key(name);
    Ok(if_live(ctx, stored_header(ctx, &header_key)?))
}

/// A database's keys from a hash on, each with its hash and type. A key whose header
/// cannot be read has no type, but is listed so that it can be found and deleted.
pub(crate) fn keys_from<'a>(
    ctx: &'a Context<'a>,
    database: &Database,
    hash: u64,
) -> impl Iterator<Item = Result<(u64, Bytes, Option<Kind>)>> + use<'a> {
    let headers = layout::headers(database.id);
    let range = headers.clone().number(hash)..headers.clone().prefix_end();
    let read = move |record: store::Result<(Bytes, Bytes)>| {
        let (key, value) = record?;
        let mut parts = headers.parts_of(&key)?;
        let (hash, name) = (parts.number()?, key.slice_ref(parts.tail()));
        let header = ctx.tolerate("scan", &[&name], Header::decode(value))?;
        let is_live = header.as_ref().is_none_or(|it| !ctx.has_passed(it.end()));
        // The command's check of its slot has read these.
        let is_own = ctx.shard.own_slots.iter().flatten().all(|own| own.owns(slot_of(&name)));
        Ok((is_live && is_own).then(|| (hash, name, header.map(|it| it.kind))))
    };
    ctx.txn.scan(range, Direction::Forward).map(read).filter_map(Result::transpose)
}

/// Gives a key a name that is free. Its elements stay where they are.
pub(crate) fn rename(ctx: &mut Context, from: &[u8], header: &Header, to: &[u8]) -> Result<()> {
    delete_header(ctx, from, header)?;
    ctx.touch(from);
    add_header(ctx, to, header)
}

/// Copies a key to a name that is free in database `db`.
pub(crate) fn copy(ctx: &mut Context, header: &Header, db: u8, to: &[u8]) -> Result<()> {
    let source = layout::elements(ctx.database()?.id, header.object_id);
    ctx.in_database(db, |ctx| {
        let copy = Header { object_id: ctx.next_id()?, ..header.clone() };
        add_header(ctx, to, &copy)?;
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

/// Clears away what is left under a name that no live key has.
pub(crate) fn discard_expired(ctx: &mut Context, name: &[u8]) -> Result<()> {
    let database = ctx.database()?;
    if database.has_deadlines()
        && let Some(expired) = stored_header(ctx, &database.header_key(name))?
    {
        destroy_expired(ctx, name, &expired)?;
    }
    Ok(())
}

/// Counts a new key, after clearing away an expired one that has its name.
fn claim_name(ctx: &mut Context, name: &[u8], kind: Kind) -> Result<Database> {
    discard_expired(ctx, name)?;
    ctx.notify(Events::NEW, "new", name)?;
    Ok(register_key(ctx, name, kind)?)
}

fn add_header(ctx: &mut Context, name: &[u8], header: &Header) -> Result<()> {
    let database = claim_name(ctx, name, header.kind)?;
    let header = &header.with_timer_from(ctx.now);
    ctx.txn.put(&database.header_key(name), header.encode());
    ctx.touch(name);
    Ok(schedule(ctx, name, header)?)
}

fn delete_header(ctx: &mut Context, name: &[u8], header: &Header) -> store::Result<Database> {
    unschedule(ctx, header)?;
    let database = unregister_key(ctx, name, header.kind)?;
    ctx.txn.delete(&database.header_key(name));
    Ok(database)
}

fn destroy(ctx: &mut Context, name: &[u8], header: &Header) -> store::Result<()> {
    let database = delete_header(ctx, name, header)?;
    delete_elements(ctx, &database, header)
}

fn delete_elements(ctx: &mut Context, database: &Database, header: &Header) -> store::Result<()> {
    if header.kind.is_queue() {
        ctx.note_removal();
    }
    if !header.has_elements {
        return Ok(());
    }
    ctx.txn.delete_range(layout::elements(database.id, header.object_id).prefix_range())
}

/// A header, even if its key has expired.
fn stored_header(ctx: &Context, header_key: &Key) -> store::Result<Option<Header>> {
    ctx.txn.get(header_key)?.map(Header::decode).transpose()
}
