//! Counts a database's keys, and lists those that can serve as queues, so that monitoring finds
//! them without passing the others.

use bytes::Bytes;
use store::{Direction, Key, layout};

use super::Kind;
use crate::command::{Context, Database};

impl Kind {
    pub(crate) const QUEUES: [Kind; 3] = [Kind::Stream, Kind::List, Kind::SortedSet];

    pub(super) fn is_queue(self) -> bool {
        Self::QUEUES.contains(&self)
    }
}

/// The prefix under which a database lists its queues of one kind.
fn queues_of(database: &Database, kind: Kind) -> Key {
    layout::queues(database.id, kind as u8)
}

/// The names from `start` on, until they have `max_bytes`, among the selected database's queues of
/// one kind. Some of the queues may have expired.
pub(crate) fn queues_from(
    ctx: &mut Context,
    kind: Kind,
    start: &[u8],
    max_bytes: usize,
) -> store::Result<Vec<Bytes>> {
    let prefix = queues_of(&ctx.database()?, kind);
    let range = prefix.clone().tail(start)..prefix.clone().prefix_end();
    let (mut names, mut bytes) = (Vec::new(), 0);
    for record in ctx.txn.scan(range, Direction::Forward) {
        let (key, _) = record?;
        names.push(Bytes::copy_from_slice(&key[prefix.len()..]));
        bytes += key.len();
        if bytes >= max_bytes {
            break;
        }
    }
    Ok(names)
}

/// The kind of queue that `name` is listed as, if any.
pub(super) fn listed_kind(ctx: &mut Context, name: &[u8]) -> store::Result<Option<Kind>> {
    let database = ctx.database()?;
    for kind in Kind::QUEUES {
        if ctx.txn.get(&queues_of(&database, kind).tail(name))?.is_some() {
            return Ok(Some(kind));
        }
    }
    Ok(None)
}

pub(super) fn register_key(ctx: &mut Context, name: &[u8], kind: Kind) -> store::Result<Database> {
    let database = ctx.change_database(|database| {
        database.keys += 1;
        database.queues += u64::from(kind.is_queue());
    })?;
    if kind.is_queue() {
        ctx.txn.put(&queues_of(&database, kind).tail(name), Bytes::new());
    }
    Ok(database)
}

pub(super) fn unregister_key(
    ctx: &mut Context,
    name: &[u8],
    kind: Kind,
) -> store::Result<Database> {
    let database = ctx.change_database(|database| {
        database.keys = database.keys.saturating_sub(1);
        database.queues = database.queues.saturating_sub(kind.is_queue().into());
    })?;
    if kind.is_queue() {
        ctx.txn.delete(&queues_of(&database, kind).tail(name));
    }
    Ok(database)
}

pub(super) fn change_kind(
    ctx: &mut Context,
    name: &[u8],
    old: Kind,
    new: Kind,
) -> store::Result<()> {
    if old != new {
        unregister_key(ctx, name, old)?;
        register_key(ctx, name, new)?;
    }
    Ok(())
}
