//! Keys that expire.
//!
//! A key is gone, for every command, from the millisecond after its deadline. The leader deletes it
//! soon afterwards, from each database's tree of deadline and object id to name.

use store::{Key, Tree, layout};

use super::{DATABASES, Header};
use crate::notify::Events;
use crate::{Context, Millis, Touched};

impl Context<'_> {
    /// Hides the header of a key that has expired.
    ///
    /// Until the log holds a later time than the deadline, a new leader with a slower clock could
    /// still find the key. So a command that sees such an expiry needs a batch.
    pub(super) fn live(&self, header: Option<Header>) -> Option<Header> {
        match header.as_ref()?.deadline {
            Some(deadline) if deadline < self.now => {
                self.ahead_of_log.update(|ahead| ahead || deadline >= self.logged_time);
                None
            }
            _ => header,
        }
    }

    pub(crate) fn set_deadline(
        &mut self,
        name: &[u8],
        header: Header,
        deadline: Option<Millis>,
    ) -> store::Result<()> {
        self.unschedule(&header)?;
        let (header, header_key) =
            (Header { deadline, ..header }, self.database()?.header_key(name));
        self.txn.put(&header_key, header.encode());
        self.touch(name);
        self.schedule(name, &header)
    }

    /// Deletes up to `limit` keys that have expired, as if that were a command. Returns the
    /// earliest deadline that remains.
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
                let header = self.stored(&header_key)?;
                let header = header.filter(|header| header.deadline == Some(deadline));
                self.destroy(
                    &name,
                    &header.ok_or_else(|| store::Error::damaged("a deadline has no key"))?,
                )?;
                self.notify(Events::EXPIRED, "expired", &name)?;
                self.touched.push(Touched { db, key: Some(name), expired: true });
                limit -= 1;
            }
        }
        Ok(remaining.into_iter().min())
    }

    /// The earliest deadline that has been given to any key through this context.
    pub fn earliest_new_deadline(&self) -> Option<Millis> {
        self.earliest_new_deadline
    }

    pub(super) fn schedule(&mut self, name: &[u8], header: &Header) -> store::Result<()> {
        let Some(deadline) = header.deadline else { return Ok(()) };
        self.earliest_new_deadline =
            Some(self.earliest_new_deadline.map_or(deadline, |it| it.min(deadline)));
        let database = self.change_database(|database| database.expiring += 1)?;
        tree(database.id).put(&mut self.txn, &place(deadline, header), name)
    }

    pub(super) fn unschedule(&mut self, header: &Header) -> store::Result<()> {
        let Some(deadline) = header.deadline else { return Ok(()) };
        let database = self.change_database(|it| it.expiring = it.expiring.saturating_sub(1))?;
        tree(database.id).delete(&mut self.txn, &place(deadline, header))
    }

    fn first_deadline(&mut self) -> store::Result<Option<(Millis, bytes::Bytes)>> {
        let database = self.database()?;
        if database.expiring == 0 {
            return Ok(None);
        }
        let Some((place, name)) = tree(database.id).first_from(&self.txn, &[])? else {
            return Ok(None);
        };
        Ok(Some((Millis(Key::default().parts_of(&place)?.number()?), name)))
    }
}

fn tree(database_id: u64) -> Tree {
    Tree::at(layout::deadlines(database_id))
}

fn place(deadline: Millis, header: &Header) -> Key {
    Key::default().number(deadline.0).number(header.object_id)
}
