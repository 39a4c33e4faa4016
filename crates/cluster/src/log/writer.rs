//! The thread that writes the log. Whatever queued up during one fsync shares the next.

use std::collections::VecDeque;
use std::os::unix::fs::FileExt;
use std::path::PathBuf;
use std::sync::{Arc, mpsc};
use std::time::Instant;
use std::{fs, io};

use engine::NodeId;
use openraft::EntryPayload;
use prometheus_client::metrics::histogram::Histogram;
use store::sync_directory;
use tokio::sync::oneshot;

use super::proposal::Proposal;
use super::segment::{Location, Segment};
use super::types::{Entry, LogId, Vote};
use super::verify::Listed;
use crate::error::Error;
use crate::host::health::Health;
use crate::host::page_cache;
use crate::host::wait_timer::WaitTimer;
use crate::proto;
use crate::proto::entry::Payload;
use crate::proto::log_record::{Kind, Start};

/// How much of the log's tail stays in memory, for replication and apply.
const CACHED_BYTES: usize = 16 << 20;
const BUFFER_BYTES: usize = 4 << 20;
/// The first write to a preallocated block changes the file's metadata, which doubles the latency
/// of the fsync. So a small write is followed by this many zeros, and the next small writes go to
/// blocks that are already initialised.
const ZEROS_AHEAD_BYTES: usize = 512 << 10;
const SMALL_WRITE_BYTES: usize = ZEROS_AHEAD_BYTES / 16;

pub(super) enum Change {
    Append(Vec<Entry>),
    Vote(Vote),
    TruncateFrom(u64),
    Purge(LogId),
    /// `Sync` and `List` add no record. They only cause the fsync that follows every change.
    Sync,
    List(oneshot::Sender<Vec<Listed>>),
}

pub(super) struct Job {
    pub(super) change: Change,
    /// Called once the change is durable, or has failed.
    pub(super) done: Box<dyn FnOnce(io::Result<()>) + Send>,
}

/// A file, and the index after the highest entry that was ever written to it.
pub(super) struct Written {
    pub(super) segment: Arc<Segment>,
    pub(super) end_index: u64,
}

pub(super) struct Writer {
    pub(super) directory: PathBuf,
    pub(super) node: NodeId,
    /// What the next file starts with.
    pub(super) start: Start,
    pub(super) full: VecDeque<Written>,
    pub(super) current: Written,
    /// How much of the current file is written, and how much of that is synced.
    pub(super) written: usize,
    pub(super) synced: usize,
    /// How much of the current file has been initialised, with records or with zeros.
    pub(super) prepared: usize,
    pub(super) buffer: Vec<u8>,
    pub(super) cached: VecDeque<(Proposal, Location)>,
    pub(super) cached_bytes: usize,
    pub(super) fsyncs: Histogram,
    pub(super) disk_waits: WaitTimer,
}

impl Writer {
    /// Serves jobs until their sender is dropped. After one failure nothing more is written,
    /// since a second fsync can succeed without the data of the first being on disk.
    pub(super) fn run(mut self, jobs: &mpsc::Receiver<Job>, health: &Health) {
        let mut outcome = Ok(());
        while let Ok(first) = jobs.recv() {
            let jobs = std::iter::once(first).chain(jobs.try_iter());
            let (changes, done): (Vec<_>, Vec<_>) = jobs.map(|job| (job.change, job.done)).unzip();
            outcome =
                outcome.and_then(|()| self.commit(changes).map_err(|error| health.fail(error)));
            done.into_iter().for_each(|done| done(outcome.clone().map_err(io::Error::from)));
        }
    }

    fn commit(&mut self, changes: Vec<Change>) -> Result<(), Error> {
        let failed = Error::while_trying("write the Raft log");
        changes
            .into_iter()
            .try_for_each(|change| self.stage(change))
            .and_then(|()| self.finish())
            .map_err(failed)
    }

    fn stage(&mut self, change: Change) -> io::Result<()> {
        let kind = match change {
            Change::Append(entries) => {
                return entries.iter().try_for_each(|it| self.stage_entry(it));
            }
            Change::Sync => return Ok(()),
            Change::List(sender) => {
                sender.send(self.list()).ok();
                return Ok(());
            }
            Change::TruncateFrom(index) => Kind::TruncateFrom(index),
            Change::Vote(vote) => Kind::Ballot(*self.start.ballot.insert(vote.into())),
            Change::Purge(through) => Kind::Purge(*self.start.purged.insert(through.into())),
        };
        self.record(Some(kind));
        Ok(())
    }

    fn list(&self) -> Vec<Listed> {
        let listed = |file: &Written, synced| Listed {
            directory: self.directory.clone(),
            node: self.node,
            number: file.segment.number,
            synced,
        };
        let full = self.full.iter().map(|file| listed(file, None));
        full.chain([listed(&self.current, Some(self.synced))]).collect()
    }

    fn stage_entry(&mut self, entry: &Entry) -> io::Result<()> {
        if (self.written + self.buffer.len()) as u64 >= self.start.file_bytes {
            self.next_file()?;
        }
        let location = match entry.try_into()? {
            proto::Entry { id, payload: Some(Payload::Proposal(long)) }
                if long.len() >= BUFFER_BYTES =>
            {
                self.write_unbuffered(id, &long)?
            }
            entry => self.record(Some(Kind::Entry(entry))),
        };
        self.current.end_index = self.current.end_index.max(entry.log_id.index + 1);
        if let EntryPayload::Normal(proposal) = &entry.payload {
            self.cached_bytes += cached_weight(proposal);
            self.cached.push_back((proposal.clone(), location));
        }
        if self.buffer.len() >= BUFFER_BYTES { self.write() } else { Ok(()) }
    }

    fn finish(&mut self) -> io::Result<()> {
        self.sync()?;
        // This empty record marks the previous ones as synced. Without it, damage to those records
        // would be mistaken for a torn write.
        self.record(None);
        self.write()?;

        while self.cached_bytes > CACHED_BYTES
            && let Some((proposal, location)) = self.cached.pop_front()
        {
            self.cached_bytes -= cached_weight(&proposal);
            proposal.evict(location);
        }
        let kept_from = self.start.purged.map_or(0, |purged| purged.index + 1);
        while let Some(purged) = self.full.pop_front_if(|file| file.end_index <= kept_from) {
            let _timing = self.disk_waits.start();
            fs::remove_file(&purged.segment.path)?;
            // One at a time, so that a crash leaves no gap in the numbers.
            sync_directory(&self.directory)?;
            // Closing the file is what frees its blocks.
            drop(purged);
        }
        Ok(())
    }

    /// Switches to a new file. The order matters for recovery: create the new file, then sync a
    /// `Continued` record in the current file, and only then write to the new one.
    fn next_file(&mut self) -> io::Result<()> {
        self.sync()?;
        let number = self.current.segment.number + 1;
        let create = || Segment::create(&self.directory, number, self.node, self.start);
        let (segment, used) = self.disk_waits.time(create)?;
        self.record(Some(Kind::Continued(proto::Empty {})));
        self.sync()?;
        // A full file is seldom read again, so free its cache for the next file and for the state.
        self.disk_waits.time(|| page_cache::evict(&self.current.segment.file))?;
        let next = Written { segment: Arc::new(segment), end_index: 0 };
        self.full.push_back(std::mem::replace(&mut self.current, next));
        (self.written, self.synced, self.prepared) = (used, used, used);
        Ok(())
    }

    fn record(&mut self, kind: Option<Kind>) -> Location {
        let segment = self.current.segment.clone();
        let before = self.buffer.len();
        let offset = self.written + before;
        segment.encode(kind, offset, self.synced, &mut self.buffer);
        Location { segment, offset: offset as u32, len: (self.buffer.len() - before) as u32 }
    }

    /// Writes an entry without copying its proposal.
    fn write_unbuffered(
        &mut self,
        id: Option<proto::LogId>,
        proposal: &[u8],
    ) -> io::Result<Location> {
        let (segment, offset) = (self.current.segment.clone(), self.written + self.buffer.len());
        let padding = segment.encode_up_to(id, proposal, offset, self.synced, &mut self.buffer);
        self.write()?;
        self.disk_waits.time(|| segment.file.write_all_at(proposal, self.written as u64))?;
        self.written += proposal.len();
        self.buffer.resize(padding, 0);
        let len = self.written + padding - offset;
        Ok(Location { segment, offset: offset as u32, len: len as u32 })
    }

    fn write(&mut self) -> io::Result<()> {
        let end = self.written + self.buffer.len();
        if end > self.prepared && self.buffer.len() <= SMALL_WRITE_BYTES {
            self.prepared = (end + ZEROS_AHEAD_BYTES).min(self.start.file_bytes as usize).max(end);
            self.buffer.resize(self.prepared - self.written, 0);
        }
        let file = &self.current.segment.file;
        self.disk_waits.time(|| file.write_all_at(&self.buffer, self.written as u64))?;
        self.written = end;
        self.buffer.clear();
        self.buffer.shrink_to(2 * BUFFER_BYTES);
        Ok(())
    }

    fn sync(&mut self) -> io::Result<()> {
        self.write()?;
        let started = Instant::now();
        self.disk_waits.time(|| self.current.segment.file.sync_data())?;
        self.fsyncs.observe(started.elapsed().as_secs_f64());
        self.synced = self.written;
        Ok(())
    }
}

/// A small proposal counts as 4 KiB, since it may be a slice that keeps a larger buffer alive.
fn cached_weight(proposal: &Proposal) -> usize {
    proposal.len().max(4 << 10)
}
