//! Deletes a key whatever is wrong with it, which is how an operator gets rid of an
//! [inconsistent](crate::inconsistency) one.

use super::Kind;
use crate::notify::Events;
use crate::{Context, Result};

impl Context<'_> {
    /// As [`Self::delete`], for a command that does not go on to use the name.
    pub(crate) fn delete_in_any_state(&mut self, name: &[u8]) -> Result<bool> {
        let header_key = self.database()?.header_key(name);
        let stored = self.stored(&header_key);
        match self.tolerate("del", &[name], stored)?.map(|stored| self.live(stored)) {
            Some(None) => return Ok(false),
            Some(Some(header)) => {
                // The sweep drops a deadline that outlasts its key.
                let unscheduled = self.unschedule(&header);
                self.tolerate("del", &[name], unscheduled)?;
                let database = self.strike_off(name, header.kind)?;
                self.delete_elements(&database, &header)?;
            }
            // Its elements stay until the database is flushed. An object id read from such a header
            // could be another key's.
            None => {
                let kind = self.listed_kind(name)?.unwrap_or(Kind::String);
                self.strike_off(name, kind)?;
            }
        }
        self.txn.delete(&header_key);
        self.touch(name);
        self.notify(Events::GENERIC, "del", name)?;
        Ok(true)
    }
}
