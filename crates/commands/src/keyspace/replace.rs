//! Deleting and replacing keys, with the notifications that are the same for every type.

use super::{Kind, Meta, Object};
use crate::notify::Events;
use crate::{Context, Result};

impl Context<'_> {
    /// As [`Self::remove`], and announces `del` if the key existed.
    pub(crate) fn delete(&mut self, name: &[u8]) -> Result<bool> {
        let existed = self.remove(name)?;
        if existed {
            self.notify(Events::GENERIC, "del", name)?;
        }
        Ok(existed)
    }

    /// Makes a key in place of any that has its name, and with no deadline. The caller must save it.
    pub(crate) fn replace<'k, M: Meta>(&mut self, name: &'k [u8]) -> Result<Object<'k, M>> {
        let Some(old) = self.header(name)? else { return self.create(name) };
        let mut object = self.overwrite(name, &old)?;
        self.set_deadlines(&mut object, None, None)?;
        Ok(object)
    }

    pub(crate) fn notify_overwritten(&mut self, name: &[u8], old: Kind, new: Kind) -> Result<()> {
        self.notify(Events::OVERWRITTEN, "overwritten", name)?;
        if old != new {
            self.notify(Events::TYPE_CHANGED, "type_changed", name)?;
        }
        Ok(())
    }
}
