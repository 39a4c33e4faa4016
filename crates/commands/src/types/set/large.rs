//! A set with records of its own: an array of handles, and a map back to their positions.
//!
//! When a member is removed, the last member takes its position, so the array has no gaps. Picking
//! a random member is then one point read, is exactly uniform, and is not slowed by tombstones.

use store::{Direction, Result, Txn, varint};

use super::layout::{Layout, missing};
use crate::types::member::Handle;

pub(super) struct Large<'s> {
    pub layout: &'s Layout,
    pub len: u64,
}

impl<'s> Large<'s> {
    /// In order of position.
    pub fn iter(self, txn: &'s Txn) -> impl Iterator<Item = Result<Handle>> + 's {
        let range = self.layout.position(0)..self.layout.position(self.len);
        txn.scan(range, Direction::Forward).map(|record| Handle::from_stored(record?.1))
    }

    /// In order of hash, from `hash` on. This is the only read of a set that has to step over
    /// tombstones.
    pub fn iter_by_hash(
        self,
        txn: &'s Txn,
        hash: u64,
    ) -> impl Iterator<Item = Result<Handle>> + 's {
        let records = txn.scan(self.layout.members_from(hash), Direction::Forward);
        records.map(move |record| self.layout.handle_in(&record?.0))
    }

    pub fn get(&self, txn: &Txn, position: u64) -> Result<Handle> {
        Handle::from_stored(txn.get(&self.layout.position(position))?.ok_or_else(missing)?)
    }

    pub fn put(&self, txn: &mut Txn, position: u64, handle: &Handle) {
        let mut value = Vec::new();
        varint::put(&mut value, position);
        txn.put(&self.layout.member(handle), value);
        txn.put(&self.layout.position(position), handle.as_stored().to_vec());
    }

    /// Removes `handle`, which is at `position`.
    pub fn remove(&self, txn: &mut Txn, position: u64, handle: &Handle) -> Result<()> {
        let last = self.len - 1;
        if position != last {
            self.put(txn, position, &self.get(txn, last)?);
        }
        txn.delete(&self.layout.position(last));
        txn.delete(&self.layout.member(handle));
        Ok(())
    }
}
