//! Streams: nodes of entries, then counters, groups and idempotent messages.

use std::io::BufRead;

use super::groups::Members;
use super::input::{Input, take_one};
use super::packed::{Packed, Packing};
use crate::codes;
use crate::error::{Error, Result, ensure};
use crate::value::{Counters, Entry, Group, Idempotence, IdempotentMessage, Part, StreamId};

/// About what a field and its value take in memory beside their bytes. A listpack can hold them in
/// four.
const PAIR_BYTES: u64 = 96;

/// The rest of a stream that is being read.
pub struct Stream {
    code: u8,
    stage: Stage,
    /// Until the counters are read, the length and the last id of the entries so far.
    counters: Counters,
    first_id: StreamId,
}

enum Stage {
    Entries { nodes_left: u64, node: Option<Node> },
    Groups { left: u64, members: Option<Members> },
    Messages { state: Idempotence, producers_left: u64, producer: Vec<u8>, left: u64 },
    Finished,
}

impl Stream {
    pub fn open(input: &mut Input<impl BufRead>, code: u8) -> Result<Self> {
        let stage = Stage::Entries { nodes_left: input.number()?, node: None };
        Ok(Self { code, stage, counters: Counters::default(), first_id: StreamId::default() })
    }

    pub fn next(&mut self, input: &mut Input<impl BufRead>) -> Result<Option<Part>> {
        loop {
            match &mut self.stage {
                Stage::Entries { nodes_left, node } => {
                    if let Some(node) = node
                        && let Some(entry) = node.next(input)?
                    {
                        self.count(entry.id)?;
                        return Ok(Some(Part::Entry(entry)));
                    }
                    if take_one(nodes_left) {
                        *node = Some(Node::open(input)?);
                        continue;
                    }
                    self.read_counters(input)?;
                    self.stage = Stage::Groups { left: input.number()?, members: None };
                    return Ok(Some(Part::Counters(self.counters)));
                }
                Stage::Groups { left, members } => {
                    if let Some(members) = members
                        && let Some(part) = members.next(input)?
                    {
                        return Ok(Some(part));
                    }
                    if take_one(left) {
                        let group = read_group(input, self.code, &self.counters, self.first_id)?;
                        *members = Some(Members::open(input, self.code)?);
                        return Ok(Some(Part::Group(group)));
                    }
                    if self.code < codes::STREAM_WITH_IDEMPOTENCE {
                        self.stage = Stage::Finished;
                        continue;
                    }
                    let (seconds, max_messages) = (input.number()?, input.number()?);
                    let state = Idempotence { seconds, max_messages, ..Idempotence::default() };
                    let producers_left = input.number()?;
                    self.stage =
                        Stage::Messages { state, producers_left, producer: vec![], left: 0 };
                    if producers_left > 0 || state != Idempotence::default() {
                        return Ok(Some(Part::Idempotence(state)));
                    }
                }
                Stage::Messages { state, producers_left, producer, left } => {
                    if take_one(left) {
                        let (message, id) = (input.string()?, input.id()?);
                        let message = IdempotentMessage { producer: producer.clone(), message, id };
                        return Ok(Some(Part::IdempotentMessage(message)));
                    }
                    if take_one(producers_left) {
                        (*producer, *left) = (input.string()?, input.number()?);
                        continue;
                    }
                    let (added, duplicates) = (input.number()?, input.number()?);
                    let counted = Idempotence { added, duplicates, ..*state };
                    let part = (counted != *state).then_some(Part::Idempotence(counted));
                    self.stage = Stage::Finished;
                    return Ok(part);
                }
                Stage::Finished => return Ok(None),
            }
        }
    }

    fn count(&mut self, id: StreamId) -> Result<()> {
        ensure(id > self.counters.last_id, "a stream's ids do not ascend")?;
        if self.counters.length == 0 {
            self.first_id = id;
        }
        self.counters.length += 1;
        self.counters.last_id = id;
        Ok(())
    }

    fn read_counters(&mut self, input: &mut Input<impl BufRead>) -> Result<()> {
        let (length, last_id) = (input.number()?, input.id()?);
        ensure(length == self.counters.length, "a stream has the wrong length")?;
        ensure(last_id >= self.counters.last_id, "a stream has an entry past its last id")?;
        self.counters = Counters { length, last_id, entries_added: length, ..Counters::default() };
        if self.code >= codes::STREAM_WITH_COUNTERS {
            let _first_id = input.id()?;
            self.counters.max_deleted_id = input.id()?;
            self.counters.entries_added = input.number()?;
        }
        Ok(())
    }
}

fn read_group(
    input: &mut Input<impl BufRead>,
    code: u8,
    counters: &Counters,
    first_id: StreamId,
) -> Result<Group> {
    let (name, last_delivered) = (input.string()?, input.id()?);
    let entries_read = match last_delivered {
        _ if code >= codes::STREAM_WITH_COUNTERS => {
            Some(input.number()?).filter(|read| i64::try_from(*read).is_ok())
        }
        // Redis 6.2 does not count, but at either end of the stream the number is plain.
        id if counters.length == 0 || id == counters.last_id => Some(counters.length),
        id if id <= first_id => Some(u64::from(id == first_id)),
        _ => None,
    };
    Ok(Group { name, last_delivered, entries_read })
}

/// A listpack of entries. It begins with the *master* fields, which most entries share.
struct Node {
    packed: Packed,
    master_id: StreamId,
    master_fields: Vec<Vec<u8>>,
}

impl Node {
    fn open(input: &mut Input<impl BufRead>) -> Result<Self> {
        let key = input.string()?.try_into();
        let key = key.map_err(|_| Error::Damaged("a stream's node has a malformed id"))?;
        let mut packed = Packed::open(Packing::Listpack, input.string()?)?;
        let (_live, _deleted) = (packed.count()?, packed.count()?);
        let master_fields = (0..count_pairs(&mut packed, input)?)
            .map(|_| packed.string())
            .collect::<Result<_>>()?;
        ensure(packed.integer()? == 0, "a stream's node has a malformed header")?;
        Ok(Self { packed, master_id: StreamId::from_bytes(key), master_fields })
    }

    /// The next entry that has not been deleted.
    fn next(&mut self, input: &Input<impl BufRead>) -> Result<Option<Entry>> {
        let packed = &mut self.packed;
        while packed.has_more()? {
            let flags = packed.integer()?;
            let ms = self.master_id.ms.wrapping_add_signed(packed.integer()?);
            let seq = self.master_id.seq.wrapping_add_signed(packed.integer()?);
            let is_live = flags & codes::ENTRY_IS_DELETED == 0;
            let mut words = Vec::new();
            if flags & codes::ENTRY_HAS_MASTER_FIELDS == 0 {
                for _ in 0..count_pairs(packed, input)? {
                    words.extend([packed.string()?, packed.string()?]);
                }
            } else {
                for field in &self.master_fields {
                    let value = packed.string()?;
                    if is_live {
                        words.extend([field.clone(), value]);
                    }
                }
            }
            let _elements_in_entry = packed.count()?;
            if is_live {
                ensure(!words.is_empty(), "a stream's entry has no fields")?;
                return Ok(Some(Entry { id: StreamId { ms, seq }, words }));
            }
        }
        Ok(None)
    }
}

/// Reads how many fields an entry has, which the limit must have room for.
fn count_pairs(packed: &mut Packed, input: &Input<impl BufRead>) -> Result<u64> {
    let count = packed.count()?;
    input.check_length(count.saturating_mul(PAIR_BYTES)).map(|()| count)
}
