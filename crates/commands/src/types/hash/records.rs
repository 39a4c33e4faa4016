//! The fields of a large hash, as they are stored: expired ones too.

use sha2::{Digest, Sha256};
use store::{Direction, Key, Result, Tree, Txn};

use super::layout::{self, Field, Large};
use crate::keyspace::FieldDeadlines;
use crate::time::Millis;

const SLOT_BYTES: usize = 16;

/// Where a field is stored.
#[derive(Clone, Copy, Debug)]
pub(super) struct Slot([u8; SLOT_BYTES]);

pub(super) struct Records {
    pub meta: Large,
    fields: Key,
    deadlines: Tree,
}

impl Records {
    pub fn at(elements: Key, meta: Large) -> Self {
        Self { meta, fields: elements.clone().byte(b'f'), deadlines: Tree::at(elements.byte(b'x')) }
    }

    pub fn slot(&self, name: &[u8]) -> Slot {
        let digest =
            Sha256::new_with_prefix(self.meta.seed.to_be_bytes()).chain_update(name).finalize();
        Slot(std::array::from_fn(|index| digest[index]))
    }

    pub fn get(&self, txn: &Txn, slot: Slot) -> Result<Option<Field>> {
        txn.get(&self.key(slot))?.map(|mut record| Field::take(&mut record)).transpose()
    }

    /// Returns the field that it replaces.
    pub fn put(&mut self, txn: &mut Txn, field: Field) -> Result<Option<Field>> {
        let slot = self.slot(&field.name);
        let old = self.get(txn, slot)?;
        self.meta.len += u64::from(old.is_none());
        self.reschedule(txn, slot, old.as_ref().and_then(|old| old.deadline), field.deadline)?;
        txn.put(&self.key(slot), layout::encode(&[field]));
        Ok(old)
    }

    /// Deletes a field that exists, and has this deadline.
    pub fn delete(&mut self, txn: &mut Txn, slot: Slot, deadline: Option<Millis>) -> Result<()> {
        self.meta.len -= 1;
        txn.delete(&self.key(slot));
        self.reschedule(txn, slot, deadline, None)
    }

    /// The fields whose cursor is at least `cursor`, in order, each paired with its own cursor.
    pub fn scan<'a>(
        &'a self,
        txn: &'a Txn<'a>,
        cursor: u64,
    ) -> impl Iterator<Item = Result<(u64, Field)>> + 'a {
        let range = self.fields.clone().number(cursor)..self.fields.clone().prefix_end();
        txn.scan(range, Direction::Forward).map(|record| {
            let (key, mut stored) = record?;
            Ok((self.fields.parts_of(&key)?.number()?, Field::take(&mut stored)?))
        })
    }

    /// The fields that expire, earliest first.
    pub fn by_deadline<'a>(
        &self,
        txn: &'a Txn<'a>,
    ) -> impl Iterator<Item = Result<(Millis, Slot)>> + use<'a> {
        let items = self.deadlines.items_from(txn, &[]).take(self.meta.expiring as usize);
        items.map(|item| read_place(&item?.0))
    }

    pub fn deadlines(&self, txn: &Txn) -> Result<Option<FieldDeadlines>> {
        let Some((first, _)) = self.by_deadline(txn).next().transpose()? else { return Ok(None) };
        if self.meta.expiring < self.meta.len {
            return Ok(Some(FieldDeadlines { first, last: None }));
        }
        let last = self.deadlines.last_through(txn, &u64::MAX.to_be_bytes())?;
        let last = last.map(|(place, _)| read_place(&place)).transpose()?;
        Ok(Some(FieldDeadlines { first, last: last.map(|(deadline, _)| deadline) }))
    }

    fn reschedule(
        &mut self,
        txn: &mut Txn,
        slot: Slot,
        old: Option<Millis>,
        new: Option<Millis>,
    ) -> Result<()> {
        if old == new {
            return Ok(());
        }
        if let Some(old) = old {
            self.meta.expiring -= 1;
            self.deadlines.delete(txn, &place(old, slot))?;
        }
        if let Some(new) = new {
            self.meta.expiring += 1;
            self.deadlines.put(txn, &place(new, slot), &[])?;
        }
        Ok(())
    }

    fn key(&self, slot: Slot) -> Key {
        self.fields.clone().tail(&slot.0)
    }
}

fn place(deadline: Millis, slot: Slot) -> Key {
    Key::default().number(deadline.0).tail(&slot.0)
}

fn read_place(place: &[u8]) -> Result<(Millis, Slot)> {
    let mut parts = Key::default().parts_of(place)?;
    let deadline = Millis(parts.number()?);
    Ok((deadline, Slot(parts.tail().try_into().map_err(store::Error::inconsistent)?)))
}
