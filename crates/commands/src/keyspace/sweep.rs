//! The leader's sweep: between commands, it sees to whatever in the index of deadlines is due.
//!
//! A step that fails leaves nothing behind and is [postponed](super::postponed), so that it stops
//! neither the node nor the deadlines after it.

use bytes::Bytes;
use store::Key;

use super::deadlines::{place, tree};
use super::{DATABASES, Header, Postponed};
use crate::{Attendance, Context, Millis, Result, Touched, hash, stream};

/// A sweep ends once it has added this much to the batch, to leave room for clients.
const MAX_SWEEP_BYTES: usize = 1 << 20;

/// An item in a database's index of deadlines.
struct Item {
    deadline: Millis,
    database_id: u64,
    place: Bytes,
    name: Bytes,
}

impl Context<'_> {
    /// Deletes what has expired and runs the timers that are due, earliest first, as if that were
    /// a command. It takes about `limit` steps: one for each key, field or message. Returns the
    /// earliest deadline that remains.
    pub fn sweep(
        &mut self,
        mut limit: usize,
        attendance: &Attendance,
        postponed: &mut Postponed,
    ) -> store::Result<Option<Millis>> {
        self.begin_command(0);
        let mut firsts = self.first_items(postponed)?;
        let remaining = loop {
            let items = firsts.iter().zip(0..).filter_map(|(it, db)| Some((it.as_ref()?, db)));
            let earliest = items.min_by_key(|(item, _)| (item.deadline, &item.name));
            let Some((item, db)) = earliest.filter(|(item, _)| item.deadline < self.now) else {
                // What has failed is tried again only when nothing else is due.
                if postponed.release(self.now) {
                    firsts = self.first_items(postponed)?;
                    continue;
                }
                break earliest.map(|(item, _)| item.deadline);
            };
            if limit == 0 || self.logged_bytes() >= MAX_SWEEP_BYTES {
                break Some(item.deadline);
            }
            self.select(db);
            let steps =
                self.attempt("sweep", &item.name, |ctx| ctx.see_to(item, limit, attendance))?;
            if steps.is_none() {
                postponed.add(db, item.database_id, &item.place, self.now);
            }
            limit -= steps.unwrap_or(1).clamp(1, limit);
            firsts[usize::from(db)] = self.first_item(postponed)?;
        };
        // What it has deleted makes a batch by itself.
        self.ahead_of_log.set(false);
        Ok(remaining.into_iter().chain(postponed.next_retry()).min())
    }

    fn first_items(&mut self, postponed: &mut Postponed) -> store::Result<Vec<Option<Item>>> {
        (0..DATABASES).map(|db| self.in_database(db, |ctx| ctx.first_item(postponed))).collect()
    }

    /// The selected database's first item that can be read and is not postponed.
    fn first_item(&mut self, postponed: &mut Postponed) -> store::Result<Option<Item>> {
        let database = self.database();
        let database = self.tolerate("sweep", &[], database)?;
        let Some(database) = database.filter(|it| it.has_deadlines()) else { return Ok(None) };
        let (start, mut passed_any) = (postponed.start(self.db, database.id), false);
        let found = tree(database.id).first_readable_from(&self.txn, start, &mut passed_any)?;
        if passed_any {
            self.report("sweep", &[], "a page of the index of deadlines is missing or malformed");
        }
        Ok(found.map(|(place, name)| {
            // A place that is too short counts as due, and is then dropped for having no key.
            let deadline = Key::default().parts_of(&place).and_then(|mut parts| parts.number());
            Item { deadline: Millis(deadline.unwrap_or(0)), database_id: database.id, place, name }
        }))
    }

    /// Returns how many steps that took.
    fn see_to(&mut self, item: &Item, limit: usize, attendance: &Attendance) -> Result<usize> {
        let name = &item.name;
        let header_key = self.database()?.header_key(name);
        let header = match self.stored(&header_key)? {
            Some(it) if it.due().is_some_and(|due| *place(due, &it) == *item.place) => it,
            other => return Ok(self.drop_orphan(item, other).map(|()| 1)?),
        };
        if self.has_passed(header.end()) {
            self.destroy_expired(name, &header)?;
            self.add_touched(Touched { db: self.db, key: Some(name.clone()), expired: true });
            Ok(1)
        } else if header.field_deadlines.is_none() {
            stream::take_turn(self, name, attendance)
        } else if header.timer.is_none() {
            Ok(hash::delete_expired_fields(self, name, limit)?)
        } else {
            Err(store::Error::inconsistent("a key has both a timer and fields that expire").into())
        }
    }

    /// Drops an item that does not match the `header` of its name, and sees that the right one is
    /// there. The database's counts stay as they are, since too low a count would hide deadlines.
    fn drop_orphan(&mut self, item: &Item, header: Option<Header>) -> store::Result<()> {
        self.report("sweep", &[&item.name], "a deadline has no key, and is dropped");
        let index = tree(item.database_id);
        index.delete(&mut self.txn, &item.place)?;
        // In a page whose items are out of order, it is not found again.
        if index
            .first_from(&self.txn, &item.place)
            .is_ok_and(|it| it.is_some_and(|(place, _)| place == item.place))
        {
            return Err(store::Error::inconsistent("the index of deadlines is out of order"));
        }
        let right = header.and_then(|header| Some(place(header.due()?, &header)));
        right.map_or(Ok(()), |place| index.put(&mut self.txn, &place, &item.name))
    }
}
