//! The leader's sweep: between commands, it processes the items that are due in the index of
//! deadlines.
//!
//! A step that fails leaves nothing behind and is [postponed](super::postponed), so that it stops
//! neither the node nor the deadlines after it. While an [import](Import) holds off expiry,
//! only timers are processed. Nothing is processed in a slot that is moving.

use bytes::Bytes;
use store::Key;

use super::deadlines::{destroy_expired, place, tree};
use super::{Header, Postponed, stored_header};
use crate::command::{Context, DATABASES, Import, Touched};
use crate::error::Result;
use crate::time::Millis;

/// A sweep ends once it has added this much to the batch, to leave room for clients.
const MAX_SWEEP_BYTES: usize = 1 << 20;

/// What is due in a key that has not itself expired. Only the key's type can handle that.
pub(crate) enum Due {
    /// A stream's timer has fired.
    Timer,
    /// Some fields of a hash have expired, and about `limit` of them may be deleted.
    Fields { limit: usize },
}

/// An item in a database's index of deadlines.
struct Item {
    deadline: Millis,
    database_id: u64,
    place: Bytes,
    name: Bytes,
}

/// What became of an item.
enum Outcome {
    Held,
    /// A key or some fields were deleted, in this many steps.
    Expired(usize),
    Handled(usize),
}

/// Deletes the keys that have expired and passes whatever else is due to `handle`, earliest first.
/// It takes about `limit` steps, and `handle` returns how many it took. Returns the earliest
/// deadline that remains.
pub(crate) fn sweep(
    ctx: &mut Context,
    mut limit: usize,
    postponed: &mut Postponed,
    handle: &impl Fn(&mut Context, &[u8], Due) -> Result<usize>,
) -> store::Result<Option<Millis>> {
    ctx.begin_command(0);
    let mut import = Import::load(ctx)?;
    let held_until = import.as_mut().and_then(|import| import.check_hold(ctx));
    let (version, is_moving) =
        ctx.own_slots()?.map_or((0, false), |it| (it.version, it.has_keys_in_transit));
    if postponed.note_slots(version) || (held_until.is_none() && !is_moving) {
        postponed.end_hold();
    }
    let mut firsts = first_items(ctx, postponed)?;
    let remaining = loop {
        let items = firsts.iter().zip(0..).filter_map(|(it, db)| Some((it.as_ref()?, db)));
        let earliest = items.min_by_key(|(item, _)| (item.deadline, &item.name));
        let Some((item, db)) = earliest.filter(|(item, _)| item.deadline < ctx.now) else {
            // Failed items are retried only when nothing else is due.
            if postponed.release(ctx.now) {
                firsts = first_items(ctx, postponed)?;
                continue;
            }
            break earliest.map(|(item, _)| item.deadline);
        };
        if limit == 0 || ctx.logged_bytes() >= MAX_SWEEP_BYTES {
            break Some(item.deadline);
        }
        ctx.select(db);
        let step = |ctx: &mut Context| process(ctx, item, limit, held_until.is_some(), handle);
        let steps = match ctx.attempt("sweep", &item.name, step)? {
            None => {
                postponed.add(db, item.database_id, &item.place, ctx.now);
                1
            }
            // A timer that is set now could still get a place before this one.
            Some(Outcome::Held) if ctx.now.since(item.deadline) == 1 => break Some(ctx.now),
            Some(Outcome::Held) => {
                postponed.hold(db, item.database_id, &item.place, ctx.now);
                1
            }
            Some(Outcome::Expired(steps)) => {
                import.iter_mut().for_each(|import| import.note_expiry(ctx));
                steps
            }
            Some(Outcome::Handled(steps)) => steps,
        };
        limit -= steps.clamp(1, limit);
        firsts[usize::from(db)] = first_item(ctx, postponed)?;
    };
    // The sweep shows nothing to a client, and its deletions make a batch anyway.
    ctx.ahead_of_log.set(false);
    Ok(remaining.into_iter().chain(postponed.next_retry()).chain(held_until).min())
}

fn first_items(ctx: &mut Context, postponed: &mut Postponed) -> store::Result<Vec<Option<Item>>> {
    (0..DATABASES).map(|db| ctx.in_database(db, |ctx| first_item(ctx, postponed))).collect()
}

/// The selected database's first item that can be read and is not postponed.
fn first_item(ctx: &mut Context, postponed: &mut Postponed) -> store::Result<Option<Item>> {
    let database = ctx.database();
    let database = ctx.tolerate("sweep", &[], database)?;
    let Some(database) = database.filter(|it| it.has_deadlines()) else { return Ok(None) };
    let (start, mut passed_any) = (postponed.start(ctx.db, database.id), false);
    let found = tree(database.id).first_readable_from(&ctx.txn, start, &mut passed_any)?;
    if passed_any {
        ctx.report("sweep", &[], "a page of the index of deadlines is missing or malformed");
    }
    Ok(found.map(|(place, name)| {
        // A place that is too short counts as due, and is then dropped for having no key.
        let deadline = Key::default().parts_of(&place).and_then(|mut parts| parts.number());
        Item { deadline: Millis(deadline.unwrap_or(0)), database_id: database.id, place, name }
    }))
}

/// Does what is due for one item.
fn process(
    ctx: &mut Context,
    item: &Item,
    limit: usize,
    is_held: bool,
    handle: &impl Fn(&mut Context, &[u8], Due) -> Result<usize>,
) -> Result<Outcome> {
    let name = &item.name;
    let header_key = ctx.database()?.header_key(name);
    let header = match stored_header(ctx, &header_key)? {
        Some(it) if it.due().is_some_and(|due| *place(due, &it) == *item.place) => it,
        other => return Ok(drop_orphan(ctx, item, other).map(|()| Outcome::Handled(1))?),
    };
    if !ctx.serves(name)? {
        return Ok(Outcome::Held);
    }
    let has_ended = ctx.has_passed(header.end());
    if is_held && (has_ended || header.field_deadlines.is_some()) {
        Ok(Outcome::Held)
    } else if has_ended {
        destroy_expired(ctx, name, &header)?;
        ctx.add_touched(Touched { db: ctx.db, key: Some(name.clone()), expired: true, author: 0 });
        Ok(Outcome::Expired(1))
    } else if header.field_deadlines.is_none() {
        handle(ctx, name, Due::Timer).map(Outcome::Handled)
    } else if header.timer.is_none() {
        handle(ctx, name, Due::Fields { limit }).map(Outcome::Expired)
    } else {
        Err(store::Error::inconsistent("a key has both a timer and fields that expire").into())
    }
}

/// Drops an item that does not match the `header` of its name, and inserts the right one if there
/// is any. The database's counts stay as they are, since too low a count would hide deadlines.
fn drop_orphan(ctx: &mut Context, item: &Item, header: Option<Header>) -> store::Result<()> {
    ctx.report("sweep", &[&item.name], "a deadline has no key, and is dropped");
    let index = tree(item.database_id);
    index.delete(&mut ctx.txn, &item.place)?;
    // In a page whose items are out of order, it is not found again.
    if index
        .first_from(&ctx.txn, &item.place)
        .is_ok_and(|it| it.is_some_and(|(place, _)| place == item.place))
    {
        return Err(store::Error::inconsistent("the index of deadlines is out of order"));
    }
    let right = header.and_then(|header| Some(place(header.due()?, &header)));
    right.map_or(Ok(()), |place| index.put(&mut ctx.txn, &place, &item.name))
}
