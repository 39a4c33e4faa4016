//! Counting, emptying and swapping whole databases.

use prost::Message;
use store::layout;

use crate::command::{Context, DATABASES, Database, Touched};
use crate::error::{Error, Result};

/// As in Redis, a key counts until it is deleted, which is a moment after it expires.
#[derive(Clone, Copy, Debug)]
pub struct KeyCount {
    pub keys: u64,
    /// How many of them have a deadline.
    pub expiring: u64,
    /// How many are streams, lists or sorted sets.
    pub queues: u64,
}

/// Reads a database's number, as `SELECT` does.
pub fn parse_database(text: &[u8]) -> Result<u8> {
    let number = resp::parse_integer(text).ok_or_else(Error::not_an_integer)?;
    if i32::try_from(number).is_err() {
        return Err(Error::new(
            "ERR value is out of range, value must between -2147483648 and 2147483647",
        ));
    }
    let db = u8::try_from(number).ok().filter(|db| *db < DATABASES);
    db.ok_or_else(|| Error::new("ERR DB index is out of range"))
}

pub fn key_count(ctx: &Context, db: u8) -> store::Result<KeyCount> {
    let Database { keys, expiring, queues, .. } = ctx.read_database(db)?;
    Ok(KeyCount { keys, expiring, queues })
}

/// The number that the database with this id has now, unless it has been flushed.
pub(crate) fn database_number(ctx: &Context, id: u64) -> store::Result<Option<u8>> {
    for db in 0..DATABASES {
        if ctx.read_database(db)?.id == id {
            return Ok(Some(db));
        }
    }
    Ok(None)
}

/// Empties database `db`. Its next key gives it a new id, away from the tombstones. A database that
/// has no keys loses its id too, so that no earlier pop is given back to it.
pub(crate) fn flush(ctx: &mut Context, db: u8) -> store::Result<()> {
    // The count of keys is not consulted, so that this also clears records that a bug has left
    // behind.
    let database = ctx.tolerate("flushdb", &[], ctx.read_database(db))?;
    if database != Some(Database::default()) {
        if let Some(Database { id, .. }) = database {
            ctx.txn.delete_range(layout::contents(id).prefix_range())?;
        }
        replace_database(ctx, db, Database::default());
    } else {
        // Clients that have cached the absence of a key are told all the same, as by Redis.
        ctx.add_touched(Touched { db, key: None, expired: false, author: 0 });
        ctx.overlay().require_batch();
    }
    Ok(())
}

pub(crate) fn swap(ctx: &mut Context, a: u8, b: u8) -> store::Result<()> {
    let (was_a, was_b) = (ctx.read_database(a)?, ctx.read_database(b)?);
    if was_a != was_b {
        replace_database(ctx, a, was_b);
        replace_database(ctx, b, was_a);
    }
    Ok(())
}

fn replace_database(ctx: &mut Context, db: u8, database: Database) {
    if database == Database::default() {
        ctx.txn.delete(&layout::database(db));
    } else {
        ctx.txn.put(&layout::database(db), database.encode_to_vec());
    }
    ctx.database = None;
    ctx.add_touched(Touched { db, key: None, expired: false, author: 0 });
}
