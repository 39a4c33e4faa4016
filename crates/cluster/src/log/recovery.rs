//! Reads the log's files at start. A torn last write is dropped, and any other fault is damage.

use std::collections::VecDeque;
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::sync::Arc;
use std::{fs, io};

use bytes::Bytes;
use engine::NodeId;
use openraft::{EntryPayload, LogIdOptionExt};
use store::sync_directory;

use super::index::Index;
use super::segment::{Location, Segment};
use super::types::Entry;
use super::writer::{Writer, Written};
use crate::error::Error;
use crate::host::duration_histogram;
use crate::proto::log_record::{Kind, Start};

/// What one file turned out to hold.
struct Replayed {
    file: Written,
    records: usize,
    /// Where the file's valid records end, and where the non-zero bytes after them end.
    good_bytes: usize,
    dirty_bytes: usize,
    continued: bool,
}

/// Makes a log's first file, unless it has one.
pub(super) fn create(directory: &Path, node: NodeId, file_bytes: u64) -> io::Result<()> {
    fs::create_dir_all(directory)?;
    if numbers(directory)?.is_empty() {
        Segment::create(directory, 0, node, Start { file_bytes, ..Start::default() })?;
    }
    Ok(())
}

pub(super) fn recover(
    directory: &Path,
    node: NodeId,
    file_bytes: u64,
) -> Result<(Index, Writer), Error> {
    let failed = || Error::while_trying(format!("open the Raft log in {directory:?}"));
    let mut index = Index::default();
    let mut files = VecDeque::<Replayed>::new();
    let exists = directory.try_exists().map_err(failed())?;
    let numbers = if exists { numbers(directory).map_err(failed())? } else { Vec::new() };
    for &number in &numbers {
        let segment = Segment::open(directory, number, node).map_err(failed())?;
        let content = fs::read(&segment.path).map_err(failed())?;
        let replayed = replay(Arc::new(segment), content.into(), &mut index)?;
        let Some(previous) = files.back() else {
            files.push_back(replayed);
            continue;
        };
        if previous.file.segment.number + 1 != number {
            return Err(replayed.file.segment.damaged("follows a missing file"));
        } else if previous.continued {
            files.push_back(replayed);
        } else if replayed.records == 1 && numbers.last() == Some(&number) {
            // The node stopped after creating this file, but before it began to use the file.
            fs::remove_file(&replayed.file.segment.path).map_err(failed())?;
            sync_directory(directory).map_err(failed())?;
        } else {
            return Err(previous.file.segment.damaged("ends early"));
        }
    }

    let Some(last) = files.pop_back() else {
        return Err(Error::Damaged(format!("the Raft log in {directory:?} is missing")));
    };
    let segment = &last.file.segment;
    if last.continued {
        return Err(segment.damaged("is continued in a missing file"));
    }
    if index.first().is_some_and(|first| first.index > index.purged.next_index()) {
        return Err(segment.damaged("belongs to a log whose first files are missing"));
    }
    // Data that a killed process had not synced is readable now, but a later power cut could still
    // lose it. So sync that data before relying on it.
    sync_directory(directory).map_err(failed())?;
    if let Some(previous) = files.back().filter(|_| last.records == 1) {
        rewrite_and_sync(previous).map_err(failed())?;
    }
    rewrite_and_sync(&last).map_err(failed())?;

    let (ballot, purged) = (index.vote.map(Into::into), index.purged.map(Into::into));
    let writer = Writer {
        directory: directory.to_owned(),
        node,
        start: Start { file_bytes, ballot, purged },
        full: files.into_iter().map(|replayed| replayed.file).collect(),
        current: last.file,
        written: last.good_bytes,
        synced: last.good_bytes,
        prepared: 0,
        buffer: Vec::new(),
        cached: VecDeque::new(),
        cached_bytes: 0,
        fsyncs: duration_histogram(),
        disk_waits: Default::default(),
    };
    Ok((index, writer))
}

/// Makes a file's good records durable, and erases what follows them.
///
/// The records are written again, because after a failed fsync the kernel may keep serving data
/// that it will never write to disk, and report success for the next fsync.
fn rewrite_and_sync(replayed: &Replayed) -> io::Result<()> {
    let file = &replayed.file.segment.file;
    let mut content = vec![0; replayed.dirty_bytes];
    file.read_exact_at(&mut content[..replayed.good_bytes], 0)?;
    file.write_all_at(&content, 0)?;
    file.sync_all()
}

fn numbers(directory: &Path) -> io::Result<Vec<u64>> {
    let mut numbers = Vec::new();
    for entry in fs::read_dir(directory)? {
        numbers.extend(Segment::number_of(&entry?.path()));
    }
    numbers.sort_unstable();
    Ok(numbers)
}

fn replay(segment: Arc<Segment>, content: Bytes, index: &mut Index) -> Result<Replayed, Error> {
    let (mut offset, mut records, mut end_index, mut continued) = (0, 0, 0, false);
    while let Some((kind, len)) = segment.decode(&content.slice(offset..), offset) {
        match kind {
            Some(Kind::Start(start)) if (content.len() as u64) < start.file_bytes => {
                return Err(segment.damaged("has been cut short"));
            }
            Some(Kind::Start(start)) => {
                index.vote = start.ballot.map(Into::into);
                start.purged.into_iter().for_each(|through| index.purge(through.into()));
            }
            Some(Kind::Entry(entry)) => {
                let entry = Entry::from(entry);
                if !index.is_next(entry.log_id.index) {
                    return Err(segment.damaged(format!("skips entries at byte {offset}")));
                }
                if let EntryPayload::Normal(proposal) = &entry.payload {
                    let (offset, len) = (offset as u32, len as u32);
                    proposal.evict(Location { segment: segment.clone(), offset, len });
                }
                end_index = end_index.max(entry.log_id.index + 1);
                index.push(entry);
            }
            Some(Kind::Ballot(ballot)) => index.vote = Some(ballot.into()),
            Some(Kind::TruncateFrom(from)) => index.truncate_from(from),
            Some(Kind::Purge(through)) => index.purge(through.into()),
            Some(Kind::Continued(_)) => continued = true,
            None => {}
        }
        offset += len;
        records += 1;
    }
    if records == 0 || segment.was_synced(&content, offset) {
        return Err(segment.damaged(format!("has a bad record at byte {offset}")));
    }
    let trailing_bytes =
        content[offset..].iter().rposition(|&byte| byte != 0).map_or(0, |last| last + 1);
    let file = Written { segment, end_index };
    Ok(Replayed {
        file,
        records,
        good_bytes: offset,
        dirty_bytes: offset + trailing_bytes,
        continued,
    })
}
