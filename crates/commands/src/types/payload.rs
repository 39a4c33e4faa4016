//! What each type uses to make the payload of `DUMP`, and to take that of `RESTORE` apart.

use std::iter;

use prost::Message;
use rdb::{Part, PayloadWriter, Version};
use resp::MAX_REQUEST_BYTES;
use store::{Purpose, Txn};

use crate::command::check_effects;
use crate::error::{Error, Result};
use crate::limits::MAX_OUTPUT_BYTES;

/// The most that a part takes in a payload beside its bytes, unless it is a pending entry.
const ENCODING_BYTES: usize = 16;
/// About what a part takes in memory, or as an effect, beside its bytes.
const MEMORY_BYTES: usize = 64;
/// Begins a payload's trailer, which has what Redis's format cannot hold, as delimited messages.
const TRAILER_TAG: &[u8] = b"raftmq\0";

/// A payload that is being made.
pub(crate) struct Dump {
    writer: PayloadWriter,
    trailer: Vec<u8>,
    bytes: usize,
}

impl Dump {
    /// `version` is the oldest that holds all the parts, so that as many servers as possible load it.
    pub fn new(kind: rdb::Kind, version: Version) -> Result<Self> {
        let writer = PayloadWriter::new(&kind, version).map_err(unwritable)?;
        Ok(Self { writer, trailer: Vec::new(), bytes: 0 })
    }

    pub fn add(&mut self, txn: &Txn, part: Part) -> Result<()> {
        let beside = if matches!(part, Part::Pending(_)) { MEMORY_BYTES } else { ENCODING_BYTES };
        self.count(txn, bytes_in(&part), beside)?;
        self.writer.part(&part).map_err(unwritable)
    }

    pub fn add_to_trailer(&mut self, txn: &Txn, message: &impl Message) -> Result<()> {
        self.count(txn, message.encoded_len(), ENCODING_BYTES)?;
        if self.trailer.is_empty() {
            self.trailer.extend(TRAILER_TAG);
        }
        self.trailer.extend(message.encode_length_delimited_to_vec());
        Ok(())
    }

    fn count(&mut self, txn: &Txn, bytes: usize, beside: usize) -> Result<()> {
        self.bytes += bytes + beside;
        if self.bytes > MAX_OUTPUT_BYTES {
            return Err(Error::output_too_large());
        }
        // What is being added is a copy too, and the trailer will be copied.
        Ok(txn.reserve(Purpose::Gathered, self.bytes + bytes + self.trailer.len())?)
    }

    pub fn finish(self) -> Result<Vec<u8>> {
        self.writer.finish_with(&self.trailer).map_err(unwritable)
    }
}

fn unwritable(error: rdb::Error) -> Error {
    store::Error::inconsistent(error).into()
}

/// The rest of a payload that is being restored. It may decompress to far more than its size, so its
/// parts are counted as they come.
pub(crate) struct Parts<'a> {
    payload: rdb::Payload<'a>,
    bytes: usize,
}

impl<'a> Parts<'a> {
    pub fn open(payload: &'a [u8]) -> Result<Self> {
        let payload = rdb::Payload::open(payload, MAX_OUTPUT_BYTES).map_err(unreadable)?;
        Ok(Self { payload, bytes: 0 })
    }

    pub fn kind(&self) -> &rdb::Kind {
        self.payload.kind()
    }

    pub fn next(&mut self, txn: &Txn) -> Result<Option<Part>> {
        check_effects(txn)?;
        let Some(part) = self.payload.next_part().map_err(unreadable)? else { return Ok(None) };
        // No other command could have stored it.
        if bytes_in(&part) > MAX_REQUEST_BYTES {
            return Err(Error::new("ERR the payload has an element or an entry of over 64 MiB"));
        }
        self.bytes += bytes_in(&part) + MEMORY_BYTES;
        if self.bytes > MAX_OUTPUT_BYTES { Err(Error::output_too_large()) } else { Ok(Some(part)) }
    }

    /// The messages after the last part. Other bytes there are ignored, as in Redis.
    pub fn trailer<M: Message + Default>(self) -> impl Iterator<Item = Result<M>> {
        let mut rest = self.payload.trailer().strip_prefix(TRAILER_TAG).unwrap_or_default();
        iter::from_fn(move || {
            (!rest.is_empty()).then(|| M::decode_length_delimited(&mut rest).or(Err(bad_data())))
        })
    }

    /// What `convert` makes of all the parts, of which there must be some.
    pub fn collect<T>(&mut self, txn: &Txn, convert: fn(Part) -> Option<T>) -> Result<Vec<T>> {
        let mut all = Vec::new();
        while let Some(part) = self.next(txn)? {
            all.push(convert(part).ok_or_else(bad_data)?);
        }
        require(!all.is_empty()).map(|()| all)
    }

    /// The elements of a list, or the members of a set.
    pub fn elements(&mut self, txn: &Txn) -> Result<Vec<bytes::Bytes>> {
        self.collect(txn, |part| if let Part::Element(it) = part { Some(it.into()) } else { None })
    }
}

pub(crate) fn unreadable(error: rdb::Error) -> Error {
    match error {
        rdb::Error::NotADump | rdb::Error::Checksum | rdb::Error::UnknownVersion(_) => {
            Error::new("ERR DUMP payload version or checksum are wrong")
        }
        rdb::Error::TooLong { length, .. } if length < 1 << 32 => Error::output_too_large(),
        _ => bad_data(),
    }
}

pub(crate) fn bad_data() -> Error {
    Error::new("ERR Bad data format")
}

/// Refuses a payload unless the condition holds.
pub(crate) fn require(condition: bool) -> Result<()> {
    if condition { Ok(()) } else { Err(bad_data()) }
}

pub(crate) fn require_distinct<'a>(names: impl Iterator<Item = &'a [u8]>) -> Result<()> {
    let mut names = Vec::from_iter(names);
    names.sort_unstable();
    require(names.is_sorted_by(|one, next| one < next))
}

fn bytes_in(part: &Part) -> usize {
    match part {
        Part::Bytes(bytes) | Part::Element(bytes) | Part::Scored { member: bytes, .. } => {
            bytes.len()
        }
        Part::Field(field) => field.name.len() + field.value.len(),
        // Each word has a length before it, and in a listpack another after it.
        Part::Entry(entry) => entry.words.iter().map(|word| word.len() + 4).sum(),
        Part::Group(group) => group.name.len(),
        Part::Consumer(consumer) => consumer.name.len(),
        Part::Pending(pending) => pending.owner.as_ref().map_or(0, Vec::len),
        Part::IdempotentMessage(it) => it.producer.len() + it.message.len(),
        Part::Counters(_) | Part::Idempotence(_) => 0,
    }
}
