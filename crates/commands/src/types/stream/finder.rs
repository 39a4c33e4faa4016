//! Looking up many entries by id.
//!
//! Pending ids mostly ascend and lie close together, so one scan serves a run of them.

use store::{Direction, Txn};

use super::chunk::{Entry, Slot};
use super::group::Group;
use super::header::Stream;
use super::id::StreamId;
use crate::error::Result;

/// Passing over about this many entries costs what starting a new scan does.
const MAX_STEPS: usize = 16;

/// Finds the entries that a group can see, in any order, and fastest in ascending order.
pub struct Finder<'a> {
    stream: &'a Stream<'a>,
    group: &'a Group,
    txn: &'a Txn<'a>,
    /// The id last asked for.
    asked: Option<StreamId>,
    /// The first entry from `asked` on, and then those after it.
    current: Option<Slot>,
    rest: Box<dyn Iterator<Item = Result<Slot>> + 'a>,
}

impl<'a> Finder<'a> {
    pub fn new(stream: &'a Stream<'a>, group: &'a Group, txn: &'a Txn<'a>) -> Self {
        Self { stream, group, txn, asked: None, current: None, rest: Box::new(std::iter::empty()) }
    }

    pub fn contains(&mut self, id: StreamId) -> Result<bool> {
        Ok(self.seek(id)? || self.group.replayed_entry(self.txn, id)?.is_some())
    }

    /// The group's copy of a replayed entry comes before the stream's, since it may be corrected.
    pub fn entry(&mut self, id: StreamId) -> Result<Option<Entry>> {
        if let Some(copy) = self.group.replayed_entry(self.txn, id)? {
            return Ok(Some(copy));
        }
        let slot = if self.seek(id)? { self.current.clone() } else { None };
        slot.map(|slot| self.stream.load(self.txn, slot)).transpose()
    }

    /// Returns whether the stream has the entry. Reads no large body.
    fn seek(&mut self, id: StreamId) -> Result<bool> {
        let is_ahead = self.asked.replace(id).is_some_and(|asked| asked <= id);
        if !(is_ahead && self.step_to(id)?) {
            self.rest =
                Box::new(self.stream.slots(self.txn, id..=StreamId::MAX, Direction::Forward));
            self.current = self.rest.next().transpose()?;
        }
        Ok(self.current.as_ref().is_some_and(|slot| slot.place.id == id))
    }

    /// Returns whether `id` was near enough to reach.
    fn step_to(&mut self, id: StreamId) -> Result<bool> {
        for _ in 0..MAX_STEPS {
            if self.current.as_ref().is_none_or(|slot| slot.place.id >= id) {
                return Ok(true);
            }
            self.current = self.rest.next().transpose()?;
        }
        Ok(false)
    }
}
