//! Keys and hash fields that expire.
//!
//! Either is gone, for every command, from the millisecond after its deadline. The leader deletes it
//! soon afterwards. Each database has a tree of deadline and object id to name, which holds a key
//! once: under the earliest of its own deadline and those of its fields.

use store::{Key, Tree, layout};

use super::{DATABASES, Database, Header, Object};
use crate::notify::Events;
use crate::{Context, Millis, Touched, hash};

/// What a header says of a hash in which some fields expire.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct FieldDeadlines {
    pub(crate) first: Millis,
    /// `None` if some field never expires. Otherwise the key goes with its last field.
    pub(crate) last: Option<Millis>,
}

impl Header {
    /// The last millisecond in which the key has anything in it.
    fn end(&self) -> Option<Millis> {
        earliest(self.deadline, self.field_deadlines.and_then(|fields| fields.last))
    }

    /// The deadline after which the leader next has something of it to delete.
    fn due(&self) -> Option<Millis> {
        earliest(self.deadline, self.field_deadlines.map(|fields| fields.first))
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

    /// Deletes up to `limit` keys and fields that have expired, as if that were a command. Returns
    /// the earliest deadline that remains.
    pub fn delete_expired(&mut self, mut limit: usize) -> store::Result<Option<Millis>> {
        self.begin_command(0);
        let mut remaining = Vec::new();
        for db in 0..DATABASES {
            self.select(db);
            while let Some((deadline, name)) = self.first_deadline()? {
                if deadline >= self.now || limit == 0 {
                    remaining.push(deadline);
                    break;
                }
                let header_key = self.database()?.header_key(&name);
                let header = self.stored(&header_key)?.filter(|it| it.due() == Some(deadline));
                let header =
                    header.ok_or_else(|| store::Error::damaged("a deadline has no key"))?;
                if self.has_passed(header.end()) {
                    self.destroy_expired(&name, &header)?;
                    self.touched.push(Touched { db, key: Some(name), expired: true });
                    limit -= 1;
                } else {
                    limit -= hash::delete_expired_fields(self, &name, limit)?.clamp(1, limit);
                }
            }
        }
        // The sweep's own effects make a batch.
        self.ahead_of_log.set(false);
        Ok(remaining.into_iter().min())
    }

    /// The earliest deadline that has been given to any key or field through this context.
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

    fn first_deadline(&mut self) -> store::Result<Option<(Millis, bytes::Bytes)>> {
        let database = self.database()?;
        if !database.has_deadlines() {
            return Ok(None);
        }
        let Some((place, name)) = tree(database.id).first_from(&self.txn, &[])? else {
            return Ok(None);
        };
        Ok(Some((Millis(Key::default().parts_of(&place)?.number()?), name)))
    }
}

fn earliest(a: Option<Millis>, b: Option<Millis>) -> Option<Millis> {
    a.into_iter().chain(b).min()
}

fn tree(database_id: u64) -> Tree {
    Tree::at(layout::deadlines(database_id))
}

fn place(deadline: Millis, header: &Header) -> Key {
    Key::default().number(deadline.0).number(header.object_id)
}
