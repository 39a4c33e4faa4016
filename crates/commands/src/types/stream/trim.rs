//! Trimming and deleting entries, with regard to the groups that refer to them.

use store::{Direction, Txn};

use super::failed_or;
use super::group::Group;
use super::header::Stream;
use super::id::{IdRange, StreamId};
use crate::error::Result;

/// Approximate trimming waits until this much can be removed, which is when Redis would free a
/// node.
const WORTHWHILE_ENTRIES: u64 = 100;
const WORTHWHILE_BYTES: u64 = 4096;
/// Trimming with `ACKED` stops once it has passed this many held entries, which may be a whole backlog.
const MAX_PASSED_HELD_ENTRIES: usize = 1000;

/// What deleting an entry means for the groups that refer to it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum References {
    /// `KEEPREF`: its id stays in their pending lists.
    #[default]
    Keep,
    /// `DELREF`: it leaves their pending lists too.
    Delete,
    /// `ACKED`: it stays unless every group has read and acknowledged it.
    Respect,
}

#[derive(Clone, Copy, Debug)]
pub enum Threshold {
    MaxLen(u64),
    MinId(StreamId),
}

#[derive(Clone, Copy, Debug)]
pub struct Trim {
    pub threshold: Threshold,
    pub approximate: bool,
    /// The most entries to remove.
    pub limit: u64,
    pub references: References,
}

/// What came of deleting one entry.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Deletion {
    NotFound,
    Deleted,
    StillReferenced,
}

impl Stream<'_> {
    /// Removes old entries, and returns how many.
    pub(super) fn trim(&mut self, txn: &mut Txn, trim: Trim) -> Result<u64> {
        let (end, excess) = match trim.threshold {
            Threshold::MaxLen(max) => (StreamId::MAX, self.meta.length.saturating_sub(max)),
            Threshold::MinId(min) => (min.previous().unwrap_or_default(), self.meta.length),
        };
        let (range, limit) = (StreamId::ZERO..=end, excess.min(trim.limit));
        if limit == 0 || trim.approximate && !self.is_worth_trimming(txn, &range, excess, limit)? {
            return Ok(0);
        }
        let limit = match trim.threshold {
            Threshold::MaxLen(1..) if trim.approximate => limit.min(self.round_down(excess)),
            _ => limit,
        };
        let needs_groups = trim.references != References::Keep;
        let mut groups = if needs_groups { self.groups(txn)? } else { Vec::new() };
        if trim.references == References::Respect {
            self.remove_unreferenced(txn, &groups, end, limit)
        } else {
            self.remove(txn, &mut groups, &range, limit)
        }
    }

    /// Deletes entries by id.
    pub(super) fn delete(
        &mut self,
        txn: &mut Txn,
        ids: &[StreamId],
        references: References,
    ) -> Result<Vec<Deletion>> {
        let needs_groups = references != References::Keep || self.meta.has_limited_groups;
        let mut groups = if needs_groups { self.groups(txn)? } else { Vec::new() };
        if references == References::Delete {
            let mut sorted = ids.to_vec();
            sorted.sort_unstable();
            for group in &mut groups {
                group.acknowledge(txn, &sorted)?;
                sorted.iter().try_for_each(|id| group.drop_held(txn, *id))?;
                group.save(txn);
            }
        }
        let delete_one = |&id: &StreamId| {
            if references == References::Respect && is_referenced(txn, &groups, id)? {
                return Ok(Deletion::StillReferenced);
            }
            if self.remove_oldest(txn, &(id..=id), 1)?.is_none() {
                return Ok(Deletion::NotFound);
            }
            self.meta.max_deleted_id = self.meta.max_deleted_id.max(id);
            for group in &mut groups {
                group.note_deleted(txn, id)?;
                group.save(txn);
            }
            Ok(Deletion::Deleted)
        };
        ids.iter().map(delete_one).collect()
    }

    /// `excess` entries of `range` are past the threshold, and `limit` of them may be removed at
    /// once.
    fn is_worth_trimming(
        &self,
        txn: &Txn,
        range: &IdRange,
        excess: u64,
        limit: u64,
    ) -> Result<bool> {
        let enough =
            WORTHWHILE_ENTRIES.min(WORTHWHILE_BYTES.div_ceil(self.meta.entry_bytes.max(1)));
        let enough = if limit == self.meta.length { enough.min(limit) } else { enough };
        Ok(excess >= enough && self.count(txn, range.clone(), enough)? == enough)
    }

    /// Stops a long trim at a whole hundred of the entries ever added. That is where Redis's nodes
    /// end when entries are small, so the same length remains.
    fn round_down(&self, excess: u64) -> u64 {
        let gone = self.meta.entries_added.saturating_sub(self.meta.length) + excess;
        if excess < WORTHWHILE_ENTRIES { excess } else { excess - gone % WORTHWHILE_ENTRIES }
    }

    /// Removes up to `limit` of the oldest entries in `range`, also from the lists of `groups`.
    fn remove(
        &mut self,
        txn: &mut Txn,
        groups: &mut [Group],
        range: &IdRange,
        limit: u64,
    ) -> Result<u64> {
        let mut removed = 0;
        while let Some(span) = self.remove_oldest(txn, range, limit - removed)? {
            removed += span.len();
            for group in &mut *groups {
                group.forget(txn, &span.ids())?;
                group.save(txn);
            }
        }
        Ok(removed)
    }

    /// Removes up to `limit` entries through `end`, passing over those that a group still needs.
    fn remove_unreferenced(
        &mut self,
        txn: &mut Txn,
        groups: &[Group],
        end: StreamId,
        limit: u64,
    ) -> Result<u64> {
        let mut end = groups.iter().map(|group| group.state.last_delivered).fold(end, Ord::min);
        for group in groups {
            let far = group.held(txn, StreamId::ZERO..=end).nth(MAX_PASSED_HELD_ENTRIES);
            end = far.transpose()?.unwrap_or(end);
        }
        let (mut start, mut removed) = (Some(StreamId::ZERO), 0);
        while let Some(from) = start.filter(|_| removed < limit)
            && let Some(free) = self.next_unreferenced(txn, groups, from..=end)?
        {
            removed += self.remove(txn, &mut [], &free, limit - removed)?;
            start = free.end().next();
        }
        Ok(removed)
    }

    /// The first stretch of `range` that starts with an entry and has no pending or held one.
    fn next_unreferenced(
        &self,
        txn: &Txn,
        groups: &[Group],
        range: IdRange,
    ) -> Result<Option<IdRange>> {
        let mut lists: Vec<_> =
            groups.iter().map(|group| group.unfinished(txn, range.clone()).peekable()).collect();
        for slot in self.slots(txn, range.clone(), Direction::Forward) {
            let id = slot?.place.id;
            let mut end = *range.end();
            for list in &mut lists {
                let behind = failed_or(|unfinished: &StreamId| *unfinished < id);
                while list.next_if(&behind).transpose()?.is_some() {}
                if let Some(Ok(next)) = list.peek() {
                    end = end.min(next.previous().unwrap_or_default());
                }
            }
            if id <= end {
                return Ok(Some(id..=end));
            }
        }
        Ok(None)
    }
}

/// Whether any group has yet to read or to acknowledge `id`.
fn is_referenced(txn: &Txn, groups: &[Group], id: StreamId) -> Result<bool> {
    for group in groups {
        if id > group.state.last_delivered || group.is_unfinished(txn, id)? {
            return Ok(true);
        }
    }
    Ok(false)
}
