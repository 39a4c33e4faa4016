//! One file of the log, and the records in it.
//!
//! A file is preallocated, and holds records end to end, each padded to eight bytes:
//!
//! ```text
//! length | checksum of the body | synced | checksum of the header | body: a LogRecord
//! ```
//!
//! The header's fields are four bytes each, little-endian. `synced` is how much of the file was
//! known to be on disk when the record was written. It distinguishes damage from a torn write: a
//! bad record is damage if a later record says that the bad one had been synced. The header's
//! checksum also covers the node's id, the file's number and the record's offset, so that stale or
//! misplaced bytes cannot be mistaken for a record.

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use bytes::{Buf, BufMut, Bytes};
use engine::NodeId;
use prost::Message;
use prost::encoding::{WireType, encode_key, encode_varint};
use store::sync_directory;

use crate::error::Error;
use crate::host::damage::UNREADABLE;
use crate::proto::log_record::{Kind, Start};
use crate::proto::{Entry, LogId, LogRecord};

const HEADER_BYTES: usize = 16;
const ALIGNMENT: usize = 8;
// The numbers of two fields in `cluster.proto`.
const RECORD_ENTRY: u32 = 2;
const ENTRY_PROPOSAL: u32 = 2;

#[derive(Debug)]
pub(super) struct Segment {
    pub(super) number: u64,
    pub(super) path: PathBuf,
    pub(super) file: File,
    node: NodeId,
}

/// Where a record is. The record stays readable after its file is deleted, as the file stays open.
#[derive(Clone, Debug)]
pub(super) struct Location {
    pub(super) segment: Arc<Segment>,
    pub(super) offset: u32,
    pub(super) len: u32,
}

struct Header {
    body_bytes: usize,
    body_checksum: u32,
    synced: usize,
}

impl Segment {
    pub(super) fn number_of(path: &Path) -> Option<u64> {
        path.file_name()?.to_str()?.strip_suffix(".log")?.parse().ok()
    }

    pub(super) fn open(directory: &Path, number: u64, node: NodeId) -> io::Result<Self> {
        let path = directory.join(format!("{number:012}.log"));
        let file = File::options().read(true).write(true).open(&path)?;
        Ok(Self { number, path, file, node })
    }

    /// Creates a file atomically. Returns the segment, and the number of bytes used by its first
    /// record.
    pub(super) fn create(
        directory: &Path,
        number: u64,
        node: NodeId,
        start: Start,
    ) -> io::Result<(Self, usize)> {
        let unfinished = directory.join("new");
        let file =
            File::options().read(true).write(true).create(true).truncate(true).open(&unfinished)?;
        rustix::fs::fallocate(&file, rustix::fs::FallocateFlags::empty(), 0, start.file_bytes)?;
        let segment =
            Self { number, path: directory.join(format!("{number:012}.log")), file, node };
        let mut record = Vec::new();
        segment.encode(Some(Kind::Start(start)), 0, 0, &mut record);
        segment.file.write_all_at(&record, 0)?;
        segment.file.sync_all()?;
        fs::rename(unfinished, &segment.path)?;
        sync_directory(directory)?;
        Ok((segment, record.len()))
    }

    /// Appends to `buffer` a record that will lie at `offset`.
    pub(super) fn encode(
        &self,
        kind: Option<Kind>,
        offset: usize,
        synced: usize,
        buffer: &mut Vec<u8>,
    ) {
        let record = LogRecord { kind };
        let start = buffer.len();
        buffer.reserve(HEADER_BYTES + record.encoded_len() + ALIGNMENT);
        buffer.put_bytes(0, HEADER_BYTES);
        record.encode_raw(buffer);

        self.fill_header(&mut buffer[start..], &[], offset, synced);
        buffer.resize(start + (buffer.len() - start).next_multiple_of(ALIGNMENT), 0);
    }

    /// As [`Self::encode`], for an entry, but stops before its `proposal`. That must be written
    /// next, and then as many zeros as this returns.
    pub(super) fn encode_up_to(
        &self,
        id: Option<LogId>,
        proposal: &[u8],
        offset: usize,
        synced: usize,
        buffer: &mut Vec<u8>,
    ) -> usize {
        let begin_field = |number, len, buffer: &mut Vec<u8>| {
            encode_key(number, WireType::LengthDelimited, buffer);
            encode_varint(len as u64, buffer);
        };
        let mut entry = Entry { id, payload: None }.encode_to_vec();
        begin_field(ENTRY_PROPOSAL, proposal.len(), &mut entry);
        let start = buffer.len();
        buffer.put_bytes(0, HEADER_BYTES);
        begin_field(RECORD_ENTRY, entry.len() + proposal.len(), buffer);
        buffer.extend(entry);
        self.fill_header(&mut buffer[start..], proposal, offset, synced);
        let len = buffer.len() - start + proposal.len();
        len.next_multiple_of(ALIGNMENT) - len
    }

    /// The body is what follows the header in `record`, and then `rest`.
    fn fill_header(&self, record: &mut [u8], rest: &[u8], offset: usize, synced: usize) {
        let (header, body) = record.split_at_mut(HEADER_BYTES);
        let (fields, checksum) = header.split_at_mut(HEADER_BYTES - 4);
        let mut hasher = crc32fast::Hasher::new();
        [&*body, rest].into_iter().for_each(|part| hasher.update(part));
        let values = [(body.len() + rest.len()) as u32, hasher.finalize(), synced as u32];
        fields.copy_from_slice(values.map(u32::to_le_bytes).as_flattened());
        checksum.copy_from_slice(&self.header_checksum(fields, offset).to_le_bytes());
    }

    /// Decodes the record at the front of `bytes`, which start at `offset` in the file. Returns the
    /// record and its padded length.
    pub(super) fn decode(&self, bytes: &Bytes, offset: usize) -> Option<(Option<Kind>, usize)> {
        let header = self.header(bytes, offset)?;
        let end = HEADER_BYTES + header.body_bytes;
        let body = bytes.get(HEADER_BYTES..end)?;
        if crc32fast::hash(body) != header.body_checksum {
            return None;
        }
        let record = LogRecord::decode(bytes.slice_ref(body)).ok()?;
        Some((record.kind, end.next_multiple_of(ALIGNMENT).min(bytes.len())))
    }

    /// Whether any record in the file's `content` says that the one at `offset` had been synced.
    pub(super) fn was_synced(&self, content: &[u8], offset: usize) -> bool {
        (offset..content.len()).step_by(ALIGNMENT).any(|later| {
            self.header(&content[later..], later).is_some_and(|header| header.synced > offset)
        })
    }

    pub(super) fn damaged(&self, problem: impl std::fmt::Display) -> Error {
        Error::Damaged(format!("the Raft log is damaged: {:?} {problem}", self.path))
    }

    fn header(&self, bytes: &[u8], offset: usize) -> Option<Header> {
        let header = bytes.first_chunk::<HEADER_BYTES>().filter(|it| **it != [0; HEADER_BYTES])?;
        let (mut fields, mut checksum) = header.split_at(HEADER_BYTES - 4);
        (checksum.get_u32_le() == self.header_checksum(fields, offset)).then(|| Header {
            body_bytes: fields.get_u32_le() as usize,
            body_checksum: fields.get_u32_le(),
            synced: fields.get_u32_le() as usize,
        })
    }

    fn header_checksum(&self, fields: &[u8], offset: usize) -> u32 {
        let mut hasher = crc32fast::Hasher::new();
        hasher.update([self.node, self.number, offset as u64].map(u64::to_le_bytes).as_flattened());
        hasher.update(fields);
        hasher.finalize()
    }
}

impl Location {
    pub(super) fn read(&self) -> Result<Option<Kind>, Error> {
        let Self { segment, offset, len } = self;
        let mut bytes = vec![0; *len as usize];
        let read = segment.file.read_exact_at(&mut bytes, u64::from(*offset));
        read.map_err(|error| segment.damaged(format!("{UNREADABLE}: {error}")))?;
        let record = segment.decode(&bytes.into(), *offset as usize).map(|(kind, _)| kind);
        record.ok_or_else(|| segment.damaged(format!("has a bad record at byte {offset}")))
    }
}
