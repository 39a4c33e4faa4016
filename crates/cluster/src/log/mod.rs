//! The Raft log, which is also the state's write-ahead log.
//!
//! A change goes to the index in memory at once, and to the files through one writing thread, so
//! a slow disk never holds up openraft's core and its heartbeats.

pub(crate) mod index;
pub(crate) mod proposal;
mod recovery;
mod segment;
#[cfg(test)]
mod tests;
pub(crate) mod types;
mod verify;
mod writer;

use std::fmt::Debug;
use std::io;
use std::ops::{Bound, RangeBounds};
use std::path::Path;
use std::sync::{Arc, mpsc};

use engine::NodeId;
use openraft::storage::{IOFlushed, RaftLogStorage};
use openraft::{EntryPayload, LogIdOptionExt, LogState, RaftLogReader};
use parking_lot::RwLock;
use prometheus_client::metrics::histogram::Histogram;
use tokio::sync::oneshot;

use self::index::{Index, content_bytes};
use self::types::{Entry, LogId, Membership, StoredMembership, Types, Vote};
use self::writer::{Change, Job};
use crate::error::Error;
use crate::host::health::Health;
use crate::host::wait_timer::WaitTimer;

/// A request to a follower takes no more entries once it is this large.
const REQUEST_BYTES: usize = 1 << 20;

/// A handle to the log. Clones share it.
#[derive(Clone)]
pub(crate) struct Log {
    index: Arc<RwLock<Index>>,
    /// The queue is bounded by its senders: the executor has at most two batches in flight, and a
    /// leader sends a follower at most sixteen requests that it has not answered.
    jobs: mpsc::Sender<Job>,
    pub(crate) fsyncs: Histogram,
    /// Times each disk operation of the writer thread.
    pub(crate) disk_waits: WaitTimer,
}

impl Log {
    /// Creates the log of a node that is still empty. On any other node, a missing log is damage.
    pub(crate) fn create(directory: &Path, node: NodeId, max_bytes: u64) -> Result<(), Error> {
        let created = recovery::create(directory, node, file_bytes(max_bytes));
        created.map_err(Error::while_trying(format!("make the Raft log in {directory:?}")))
    }

    pub(crate) fn open(
        directory: &Path,
        node: NodeId,
        max_bytes: u64,
        health: Health,
    ) -> Result<Self, Error> {
        let (index, writer) = recovery::recover(directory, node, file_bytes(max_bytes))?;
        let (jobs, queue) = mpsc::channel();
        let (fsyncs, disk_waits) = (writer.fsyncs.clone(), writer.disk_waits.clone());
        let thread = std::thread::Builder::new().name("log".into());
        thread
            .spawn(move || writer.run(&queue, &health))
            .map_err(Error::while_trying("start a thread"))?;
        Ok(Self { index: Arc::new(RwLock::new(index)), jobs, fsyncs, disk_waits })
    }

    pub(crate) fn bytes(&self) -> u64 {
        self.index.read().bytes()
    }

    /// Asks the writer for an fsync, unless it is already busy, so that a hung disk is detected.
    pub(crate) fn probe(&self) {
        if self.disk_waits.outstanding().is_zero() {
            // If the writer has stopped, it has already reported the error.
            self.submit(Change::Sync, drop).ok();
        }
    }

    /// The last entry to purge so that at most `bytes` remain.
    pub(crate) fn cut_leaving(&self, bytes: u64) -> Option<u64> {
        self.index.read().cut_leaving(bytes)
    }

    /// The latest membership, given the one that the state has applied.
    pub(crate) fn membership_after(&self, applied: &StoredMembership) -> Membership {
        let index = self.index.read();
        let in_log = index.range(0..u64::MAX).rev().find_map(|entry| match &entry.payload {
            EntryPayload::Membership(membership) => Some(membership),
            EntryPayload::Blank | EntryPayload::Normal(_) => None,
        });
        in_log.unwrap_or(applied.membership()).clone()
    }

    /// Makes the log consistent with a state that has applied up to `applied`.
    ///
    /// An entry is applied once a majority has stored it, and that majority need not include this
    /// node. So after a power cut the log may lack an applied entry, or still hold older entries
    /// that the applied one replaced.
    pub(crate) async fn align_with(&mut self, applied: Option<LogId>) -> Result<(), Error> {
        let purged = self.index.read().purged;
        if applied < purged {
            return Err(Error::Damaged("the state is older than the start of the Raft log".into()));
        }
        let Some(applied) = applied.filter(|applied| Some(*applied) != purged) else {
            return Ok(());
        };
        let found = self.index.read().range(applied.index..u64::MAX).next().map(|it| it.log_id);
        if found != Some(applied) {
            self.truncate_after(purged).await.map_err(Error::failed)?;
            self.purge(applied).await.map_err(Error::failed)?;
        }
        Ok(())
    }

    fn submit(
        &self,
        change: Change,
        done: impl FnOnce(io::Result<()>) + Send + 'static,
    ) -> io::Result<()> {
        self.jobs.send(Job { change, done: Box::new(done) }).map_err(|_| writer_stopped())
    }

    async fn commit(&self, change: Change) -> io::Result<()> {
        let (sender, receiver) = oneshot::channel();
        self.submit(change, |result| drop(sender.send(result)))?;
        receiver.await.map_err(|_| writer_stopped())?
    }
}

fn file_bytes(max_log_bytes: u64) -> u64 {
    (max_log_bytes / 8).clamp(4 << 10, 16 << 20)
}

fn writer_stopped() -> io::Error {
    io::Error::other("the log's writer has stopped")
}

impl RaftLogReader<Types> for Log {
    async fn try_get_log_entries<R>(&mut self, range: R) -> io::Result<Vec<Entry>>
    where
        R: RangeBounds<u64> + Clone + Debug + Send,
    {
        let start = match range.start_bound() {
            Bound::Included(&start) => start,
            Bound::Excluded(&before) => before.saturating_add(1),
            Bound::Unbounded => 0,
        };
        let end = match range.end_bound() {
            Bound::Included(&last) => last.saturating_add(1),
            Bound::Excluded(&end) => end,
            Bound::Unbounded => u64::MAX,
        };
        Ok(self.index.read().range(start..end).cloned().collect())
    }

    async fn limited_get_log_entries(&mut self, start: u64, end: u64) -> io::Result<Vec<Entry>> {
        let mut bytes = 0;
        let fits = |entry: &&Entry| {
            let room = bytes < REQUEST_BYTES;
            bytes += content_bytes(entry);
            room
        };
        Ok(self.index.read().range(start..end).take_while(fits).cloned().collect())
    }

    async fn read_vote(&mut self) -> io::Result<Option<Vote>> {
        Ok(self.index.read().vote)
    }
}

/// Truncating and purging do not wait for the disk. The writer keeps changes in order, so a
/// truncation or purge is durable before any later change is, and losing one in a crash is
/// harmless.
impl RaftLogStorage<Types> for Log {
    type LogReader = Self;

    async fn get_log_state(&mut self) -> io::Result<LogState<Types>> {
        let index = self.index.read();
        Ok(LogState { last_purged_log_id: index.purged, last_log_id: index.last() })
    }

    async fn get_log_reader(&mut self) -> Self {
        self.clone()
    }

    async fn save_vote(&mut self, vote: &Vote) -> io::Result<()> {
        self.commit(Change::Vote(*vote)).await?;
        self.index.write().vote = Some(*vote);
        Ok(())
    }

    async fn append<I>(&mut self, entries: I, flushed: IOFlushed<Types>) -> io::Result<()>
    where
        I: IntoIterator<Item = Entry> + Send,
    {
        let entries: Vec<Entry> = entries.into_iter().collect();
        let mut index = self.index.write();
        entries.iter().for_each(|entry| index.push(entry.clone()));
        drop(index);
        self.submit(Change::Append(entries), |result| flushed.io_completed(result))
    }

    async fn truncate_after(&mut self, last_kept: Option<LogId>) -> io::Result<()> {
        self.index.write().truncate_from(last_kept.next_index());
        self.submit(Change::TruncateFrom(last_kept.next_index()), drop)
    }

    async fn purge(&mut self, through: LogId) -> io::Result<()> {
        self.index.write().purge(through);
        self.submit(Change::Purge(through), drop)
    }
}
