//! A group's `entries-read` and `lag`.
//!
//! Redis derives both from a few counters, and reports them as unknown where a deletion or a moved
//! cursor leaves those counters ambiguous. Monitoring depends on just when that is, so the same
//! rules apply here.

use store::Txn;

use super::group::{Group, GroupState};
use super::header::{Stream, increment};
use super::id::StreamId;
use crate::error::Result;

/// What the rules know of a stream.
#[derive(Clone, Copy, Debug)]
pub struct Extent {
    /// Zero if the stream is empty.
    pub first_id: StreamId,
    last_id: StreamId,
    max_deleted_id: StreamId,
    length: u64,
    added: u64,
}

impl Stream<'_> {
    pub(super) fn extent(&self, txn: &Txn) -> Result<Extent> {
        Ok(Extent {
            first_id: self.oldest_id(txn)?.unwrap_or_default(),
            last_id: self.meta.last_id,
            max_deleted_id: self.meta.max_deleted_id,
            length: self.meta.length,
            added: self.meta.entries_added,
        })
    }

    /// How many entries wait for a reader of the group. Under `ACKWAIT` that includes those that
    /// will come again, so that an autoscaler wakes a worker for them.
    pub(super) fn waiting(&self, txn: &Txn, extent: &Extent, group: &Group) -> Result<u64> {
        let state = &group.state;
        let count = || self.count(txn, state.last_delivered.onward(), u64::MAX);
        let unread = extent.lag(state).map_or_else(count, Ok)?;
        let again = state.held + group.policy().ack_wait.map_or(0, |_| state.retries());
        // Some of those may have been trimmed, or be unread too after `XGROUP SETID`.
        Ok(unread + again.min((self.meta.length + state.replayed).saturating_sub(unread)))
    }

    /// The `lag` of `XINFO`.
    pub(super) fn lag(&self, txn: &Txn, extent: &Extent, group: &Group) -> Result<Option<u64>> {
        if group.state.policy.is_none() && group.state.held == 0 {
            return Ok(extent.lag(&group.state));
        }
        self.waiting(txn, extent, group).map(Some)
    }
}

impl Extent {
    /// Moves a group's cursor on to the next entry, which has `id`.
    pub fn advance(&self, group: &mut GroupState, id: StreamId) {
        let cursor = std::mem::replace(&mut group.last_delivered, id);
        group.entries_read = match group.entries_read {
            Some(read) if cursor >= self.first_id && !self.has_gap_from(cursor) => {
                Some(increment(read))
            }
            _ => self.added_through(id),
        };
    }

    /// How many entries the group has yet to read.
    fn lag(&self, group: &GroupState) -> Option<u64> {
        let cursor = group.last_delivered;
        if self.length == 0 {
            return Some(0);
        }
        if cursor < self.first_id && self.max_deleted_id < self.first_id {
            return Some(self.length);
        }
        let counted = group.entries_read.filter(|_| !self.has_gap_from(cursor));
        counted.or_else(|| self.added_through(cursor)).map(|read| self.added.saturating_sub(read))
    }

    fn has_gap_from(&self, id: StreamId) -> bool {
        self.max_deleted_id != StreamId::ZERO && self.max_deleted_id >= id
    }

    /// How many entries were ever added up to `id`, which is known only at the stream's ends.
    fn added_through(&self, id: StreamId) -> Option<u64> {
        if id != StreamId::ZERO && id < self.max_deleted_id {
            return None;
        }
        if id == self.last_id {
            return Some(self.added);
        }
        (id <= self.first_id && self.max_deleted_id < self.first_id)
            .then(|| self.added.saturating_sub(self.length) + u64::from(id == self.first_id))
    }
}
