//! The index of deadlines: keys and hash fields that expire, and streams' timers.
//!
//! A key or a field is gone, for every command, from the millisecond after its deadline. The leader's
//! [sweep](super::sweep) deletes it soon afterwards. Each database has a tree of deadline and object
//! id to name, which holds a key once: under the earliest of its own deadline, those of its fields
//! and its timer. All three are in its header, so they follow it when it is renamed or copied.

use store::{Key, Tree, layout};

use super::{Database, Header, Object};
use crate::notify::Events;
use crate::{Context, Millis};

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

    /// The deadline after which the leader next has something to do for it.
    pub(super) fn due(&self) -> Option<Millis> {
        let timer = self.timer.map(|at| Millis(at.0.saturating_sub(1)));
        earliest(earliest(self.deadline, timer), self.field_deadlines.map(|fields| fields.first))
    }

    /// The count that includes this key, if it is in the tree.
    fn tally<'a>(&self, database: &'a mut Database) -> &'a mut u64 {
        match self.deadline {
            Some(_) => &mut database.expiring,
            None => &mut database.expiring_in_part,
        }
    }
}

impl Context<'_> {
    /// Whether whatever has this deadline must be hidden.
    ///
    /// Until the log holds a later time than the deadline, a new leader with a slower clock could
    /// still find it. So a command that sees such an expiry needs a batch.
    pub(crate) fn has_passed(&self, deadline: Option<Millis>) -> bool {
        let Some(deadline) = deadline.filter(|deadline| *deadline < self.now) else { return false };
        self.ahead_of_log.update(|ahead| ahead || deadline >= self.logged_time);
        true
    }

    /// Hides the header of a key that has expired.
    pub(super) fn live(&self, header: Option<Header>) -> Option<Header> {
        header.filter(|header| !self.has_passed(header.end()))
    }

    pub(crate) fn set_deadline(
        &mut self,
        name: &[u8],
        header: Header,
        deadline: Option<Millis>,
    ) -> store::Result<()> {
        let changed = Header { deadline, ..header.clone() };
        let header_key = self.database()?.header_key(name);
        self.txn.put(&header_key, changed.encode());
        self.touch(name);
        self.reschedule(name, &header, &changed)
    }

    /// Changes the deadlines of a key that is open. The caller must save it.
    pub(crate) fn set_deadlines<M>(
        &mut self,
        object: &mut Object<M>,
        deadline: Option<Millis>,
        field_deadlines: Option<FieldDeadlines>,
    ) -> store::Result<()> {
        let changed = Header { deadline, field_deadlines, ..object.header.clone() };
        self.reschedule(object.name, &object.header, &changed)?;
        object.header = changed;
        Ok(())
    }

    /// Sets when the sweep next gives a stream a turn. The caller must save it.
    pub(crate) fn set_timer<M>(
        &mut self,
        object: &mut Object<M>,
        timer: Option<Millis>,
    ) -> store::Result<()> {
        // One that is overdue goes behind those that wait already, so that no backlog starves them.
        let changed = Header { timer: timer.map(|at| at.max(self.now)), ..object.header.clone() };
        self.reschedule(object.name, &object.header, &changed)?;
        object.header = changed;
        Ok(())
    }

    /// The earliest deadline that has been given to anything through this context.
    pub fn earliest_new_deadline(&self) -> Option<Millis> {
        self.earliest_new_deadline
    }

    pub(super) fn destroy_expired(&mut self, name: &[u8], header: &Header) -> store::Result<()> {
        self.destroy(name, header)?;
        if header.end() == header.deadline {
            return self.notify(Events::EXPIRED, "expired", name);
        }
        self.notify(Events::HASH, "hexpired", name)?;
        self.notify(Events::GENERIC, "del", name)
    }

    pub(super) fn reschedule(
        &mut self,
        name: &[u8],
        old: &Header,
        new: &Header,
    ) -> store::Result<()> {
        let entry = |it: &Header| (it.due(), it.object_id, it.deadline.is_some());
        if entry(old) != entry(new) {
            self.unschedule(old)?;
            self.schedule(name, new)?;
        }
        Ok(())
    }

    pub(super) fn schedule(&mut self, name: &[u8], header: &Header) -> store::Result<()> {
        let Some(due) = header.due() else { return Ok(()) };
        self.earliest_new_deadline = earliest(self.earliest_new_deadline, Some(due));
        let database = self.change_database(|database| *header.tally(database) += 1)?;
        tree(database.id).put(&mut self.txn, &place(due, header), name)
    }

    pub(super) fn unschedule(&mut self, header: &Header) -> store::Result<()> {
        let Some(due) = header.due() else { return Ok(()) };
        let database = self.change_database(|database| {
            let tally = header.tally(database);
            *tally = tally.saturating_sub(1);
        })?;
        tree(database.id).delete(&mut self.txn, &place(due, header))
    }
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
