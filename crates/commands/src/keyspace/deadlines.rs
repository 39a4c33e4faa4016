//! The index of deadlines: keys and hash fields that expire, and streams' timers.
//!
//! A key or a field is gone, for every command, from the millisecond after its deadline. The
//! leader's [sweep](super::sweep) deletes it soon afterwards. Each database has a tree of deadline
//! and object id to name, which holds a key once: under the earliest of its own deadline, those of
//! its fields and its timer. All three are in its header, so they follow it when it is renamed or
//! copied.

use store::{Key, Tree, layout};

use super::{Header, Object, destroy};
use crate::command::{Context, Database, Events};
use crate::time::Millis;

/// What a header says of a hash in which some fields expire.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct FieldDeadlines {
    pub(crate) first: Millis,
    /// `None` if some field never expires. Otherwise the key goes with its last field.
    pub(crate) last: Option<Millis>,
}

impl Header {
    /// The last millisecond in which the key has anything in it.
    pub(super) fn end(&self) -> Option<Millis> {
        earliest(self.deadline, self.field_deadlines.and_then(|fields| fields.last))
    }

    /// The deadline after which the sweep next has work to do on this key.
    pub(super) fn due(&self) -> Option<Millis> {
        let timer = self.timer.map(|at| Millis(at.0.saturating_sub(1)));
        earliest(earliest(self.deadline, timer), self.field_deadlines.map(|fields| fields.first))
    }

    /// The same, unless its timer is overdue. A key that takes a new place in the index must not get
    /// one that the sweep has [passed over](super::postponed) for the sake of its timer.
    pub(super) fn with_timer_from(&self, now: Millis) -> Self {
        Self { timer: self.timer.map(|at| at.max(now)), ..self.clone() }
    }

    /// The count that includes this key, if it is in the tree.
    fn counter<'a>(&self, database: &'a mut Database) -> &'a mut u64 {
        match self.deadline {
            Some(_) => &mut database.expiring,
            None => &mut database.expiring_in_part,
        }
    }
}

/// Hides the header of a key that has expired.
pub(super) fn if_live(ctx: &Context, header: Option<Header>) -> Option<Header> {
    header.filter(|header| !ctx.has_passed(header.end()))
}

pub(crate) fn set_deadline(
    ctx: &mut Context,
    name: &[u8],
    header: Header,
    deadline: Option<Millis>,
) -> store::Result<()> {
    let changed = Header { deadline, ..header.with_timer_from(ctx.now) };
    let header_key = ctx.database()?.header_key(name);
    ctx.txn.put(&header_key, changed.encode());
    ctx.touch(name);
    reschedule(ctx, name, &header, &changed)
}

/// Changes the deadlines of a key that is open. The caller must save it.
pub(crate) fn set_deadlines<M>(
    ctx: &mut Context,
    object: &mut Object<M>,
    deadline: Option<Millis>,
    field_deadlines: Option<FieldDeadlines>,
) -> store::Result<()> {
    let changed = Header { deadline, field_deadlines, ..object.header.clone() };
    reschedule(ctx, object.name, &object.header, &changed)?;
    object.header = changed;
    Ok(())
}

/// Sets when a stream's timer next fires. The caller must save it.
pub(crate) fn set_timer<M>(
    ctx: &mut Context,
    object: &mut Object<M>,
    timer: Option<Millis>,
) -> store::Result<()> {
    // An overdue timer goes behind the others that are due, so that one stream cannot starve them.
    let changed = Header { timer: timer.map(|at| at.max(ctx.now)), ..object.header.clone() };
    reschedule(ctx, object.name, &object.header, &changed)?;
    object.header = changed;
    Ok(())
}

pub(super) fn destroy_expired(
    ctx: &mut Context,
    name: &[u8],
    header: &Header,
) -> store::Result<()> {
    destroy(ctx, name, header)?;
    if header.end() == header.deadline {
        return ctx.notify(Events::EXPIRED, "expired", name);
    }
    ctx.notify(Events::HASH, "hexpired", name)?;
    ctx.notify(Events::GENERIC, "del", name)
}

pub(super) fn reschedule(
    ctx: &mut Context,
    name: &[u8],
    old: &Header,
    new: &Header,
) -> store::Result<()> {
    let entry = |it: &Header| (it.due(), it.object_id, it.deadline.is_some());
    if entry(old) != entry(new) {
        unschedule(ctx, old)?;
        schedule(ctx, name, new)?;
    }
    Ok(())
}

pub(super) fn schedule(ctx: &mut Context, name: &[u8], header: &Header) -> store::Result<()> {
    let Some(due) = header.due() else { return Ok(()) };
    ctx.sweep_by(due);
    let database = ctx.change_database(|database| *header.counter(database) += 1)?;
    tree(database.id).put(&mut ctx.txn, &place(due, header), name)
}

pub(super) fn unschedule(ctx: &mut Context, header: &Header) -> store::Result<()> {
    let Some(due) = header.due() else { return Ok(()) };
    let database = ctx.change_database(|database| {
        let count = header.counter(database);
        *count = count.saturating_sub(1);
    })?;
    tree(database.id).delete(&mut ctx.txn, &place(due, header))
}

fn earliest(a: Option<Millis>, b: Option<Millis>) -> Option<Millis> {
    a.into_iter().chain(b).min()
}

pub(super) fn tree(database_id: u64) -> Tree {
    Tree::at(layout::deadlines(database_id))
}

pub(super) fn place(deadline: Millis, header: &Header) -> Key {
    Key::default().number(deadline.0).number(header.object_id)
}
