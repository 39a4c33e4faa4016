//! The log as it stands in memory, which may be ahead of its files.

use std::collections::VecDeque;
use std::ops::Range;

use openraft::EntryPayload;

use super::types::{Entry, LogId, Vote};

/// Added to each entry's size, so that a limit on the log's bytes also limits the memory that this
/// index takes.
const ENTRY_OVERHEAD: u64 = 1024;

#[derive(Debug, Default)]
pub(super) struct Index {
    pub(super) vote: Option<Vote>,
    pub(super) purged: Option<LogId>,
    /// Consecutive entries, each with the total weight of all before it.
    entries: VecDeque<(Entry, u64)>,
}

impl Index {
    pub(super) fn first(&self) -> Option<LogId> {
        self.entries.front().map(|(entry, _)| entry.log_id)
    }

    pub(super) fn last(&self) -> Option<LogId> {
        self.entries.back().map(|(entry, _)| entry.log_id).or(self.purged)
    }

    /// Whether an entry with this index would leave no gap.
    pub(super) fn is_next(&self, index: u64) -> bool {
        self.entries.back().is_none_or(|(last, _)| last.log_id.index + 1 == index)
    }

    pub(super) fn push(&mut self, entry: Entry) {
        let before = self.total_weight();
        self.entries.push_back((entry, before));
    }

    pub(super) fn truncate_from(&mut self, index: u64) {
        self.entries.truncate(self.position(index));
    }

    pub(super) fn purge(&mut self, through: LogId) {
        self.entries.drain(..self.position(through.index + 1));
        self.purged = self.purged.max(Some(through));
    }

    pub(super) fn range(&self, indexes: Range<u64>) -> impl DoubleEndedIterator<Item = &Entry> {
        let start = self.position(indexes.start);
        self.entries.range(start..self.position(indexes.end).max(start)).map(|(entry, _)| entry)
    }

    pub(super) fn bytes(&self) -> u64 {
        self.entries.front().map_or(0, |(_, before)| self.total_weight() - before)
    }

    /// The last entry to purge so that at most `bytes` remain.
    pub(super) fn cut_leaving(&self, bytes: u64) -> Option<u64> {
        let total = self.total_weight();
        let cut = self.entries.partition_point(|(_, before)| total - before > bytes);
        Some(self.entries.get(cut.checked_sub(1)?)?.0.log_id.index)
    }

    fn total_weight(&self) -> u64 {
        self.entries
            .back()
            .map_or(0, |(entry, before)| before + content_bytes(entry) as u64 + ENTRY_OVERHEAD)
    }

    /// How many of the entries come before `index`.
    fn position(&self, index: u64) -> usize {
        let after_first = self.first().map_or(0, |first| index.saturating_sub(first.index));
        after_first.min(self.entries.len() as u64) as usize
    }
}

pub(crate) fn content_bytes(entry: &Entry) -> usize {
    match &entry.payload {
        EntryPayload::Normal(proposal) => proposal.len(),
        EntryPayload::Blank | EntryPayload::Membership(_) => 0,
    }
}
