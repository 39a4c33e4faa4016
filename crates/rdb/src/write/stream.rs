//! Streams: nodes of entries, then counters, groups and idempotent messages.

use std::collections::BTreeMap;
use std::io::{Seek, Write};

use super::listpack::Listpack;
use super::output::{Count, Output};
use crate::codes;
use crate::error::{Error, Result};
use crate::value::{
    Consumer, Counters, Entry, Group, Idempotence, IdempotentMessage, Part, Pending, StreamId,
};

/// A node is closed at Redis's default limits.
const NODE_ENTRIES: i64 = 100;
const NODE_BYTES: usize = 4096;

#[derive(Clone, Copy, PartialEq)]
enum Stage {
    Entries,
    Groups,
    Messages,
}

/// A stream that is being written.
pub struct Stream {
    pub code: u8,
    /// See [`Listpack::has_disputed_size`].
    pub has_disputed_size: bool,
    stage: Stage,
    /// Of nodes, groups or producers, according to the stage.
    count: Count,
    node: Option<Node>,
    length: u64,
    first_id: StreamId,
    last_id: StreamId,
    members: Option<Members>,
    idempotence: Idempotence,
    producer: Option<(Vec<u8>, Count)>,
}

impl Stream {
    pub fn new(code: u8, nodes: Count) -> Self {
        Self {
            code,
            has_disputed_size: false,
            stage: Stage::Entries,
            count: nodes,
            node: None,
            length: 0,
            first_id: StreamId::default(),
            last_id: StreamId::default(),
            members: None,
            idempotence: Idempotence::default(),
            producer: None,
        }
    }

    pub fn part(&mut self, output: &mut Output<impl Write + Seek>, part: &Part) -> Result<()> {
        match (self.stage, part, &mut self.members) {
            (Stage::Entries, Part::Entry(entry), _) => self.entry(output, entry),
            (Stage::Entries, Part::Counters(counters), _) => self.counters(output, counters),
            (Stage::Groups, Part::Group(group), _) => self.group(output, group),
            (Stage::Groups, Part::Consumer(consumer), Some(members)) => members.add(consumer),
            (Stage::Groups, Part::Pending(pending), Some(members)) => members.add_pending(pending),
            (Stage::Groups | Stage::Messages, Part::Idempotence(state), _) => {
                self.idempotence = *state;
                self.end_groups(output)
            }
            (Stage::Messages, Part::IdempotentMessage(message), _) => self.message(output, message),
            _ => Err(Error::Unwritable("a stream's parts are out of order")),
        }
    }

    pub fn end(&mut self, output: &mut Output<impl Write + Seek>) -> Result<()> {
        require(self.stage != Stage::Entries, "a stream lacks its counters")?;
        self.end_groups(output)?;
        if self.code >= codes::STREAM_WITH_IDEMPOTENCE {
            self.end_producer(output)?;
            output.end_count(&self.count)?;
            output.number(self.idempotence.added);
            output.number(self.idempotence.duplicates);
        }
        Ok(())
    }

    fn entry(&mut self, output: &mut Output<impl Write + Seek>, entry: &Entry) -> Result<()> {
        require(entry.id > self.last_id, "a stream's ids do not ascend")?;
        let has_pairs = !entry.words.is_empty() && entry.words.len().is_multiple_of(2);
        require(has_pairs, "an entry does not consist of fields and values")?;
        if self.length == 0 {
            self.first_id = entry.id;
        }
        (self.length, self.last_id) = (self.length + 1, entry.id);
        let node = self.node.get_or_insert_with(|| Node::new(entry));
        node.push(entry);
        if node.count == NODE_ENTRIES || node.entries.size() >= NODE_BYTES {
            self.end_node(output)?;
        }
        Ok(())
    }

    fn end_node<W>(&mut self, output: &mut Output<W>) -> Result<()> {
        let Some(node) = self.node.take() else { return Ok(()) };
        let header = node.header();
        output.string(&node.master_id.to_bytes());
        output.string(&header.joined_with(&node.entries)?);
        self.has_disputed_size |= header.has_disputed_size || node.entries.has_disputed_size;
        self.count.value += 1;
        Ok(())
    }

    fn counters(
        &mut self,
        output: &mut Output<impl Write + Seek>,
        counters: &Counters,
    ) -> Result<()> {
        let agrees = counters.length == self.length && counters.last_id >= self.last_id;
        require(agrees, "a stream's counters do not match its entries")?;
        self.end_node(output)?;
        output.end_count(&self.count)?;
        output.number(self.length);
        output.id(counters.last_id);
        if self.code >= codes::STREAM_WITH_COUNTERS {
            output.id(self.first_id);
            output.id(counters.max_deleted_id);
            output.number(counters.entries_added);
        }
        (self.stage, self.count) = (Stage::Groups, output.begin_count());
        Ok(())
    }

    fn group<W>(&mut self, output: &mut Output<W>, group: &Group) -> Result<()> {
        if let Some(members) = self.members.replace(Members::default()) {
            members.write(output, self.code)?;
        }
        output.string(&group.name);
        output.id(group.last_delivered);
        output.number(group.entries_read.unwrap_or(u64::MAX));
        self.count.value += 1;
        Ok(())
    }

    /// Moves on to the idempotent messages, unless that has been done.
    fn end_groups(&mut self, output: &mut Output<impl Write + Seek>) -> Result<()> {
        if std::mem::replace(&mut self.stage, Stage::Messages) == Stage::Messages {
            return Ok(());
        }
        if let Some(members) = self.members.take() {
            members.write(output, self.code)?;
        }
        output.end_count(&self.count)?;
        if self.code >= codes::STREAM_WITH_IDEMPOTENCE {
            output.number(self.idempotence.seconds);
            output.number(self.idempotence.max_messages);
            self.count = output.begin_count();
        }
        Ok(())
    }

    fn message(
        &mut self,
        output: &mut Output<impl Write + Seek>,
        message: &IdempotentMessage,
    ) -> Result<()> {
        if self.producer.as_ref().is_some_and(|(name, _)| *name != message.producer) {
            self.end_producer(output)?;
        }
        let (_, messages) = self.producer.get_or_insert_with(|| {
            self.count.value += 1;
            output.string(&message.producer);
            (message.producer.clone(), output.begin_count())
        });
        messages.value += 1;
        output.string(&message.message);
        output.id(message.id);
        Ok(())
    }

    fn end_producer(&mut self, output: &mut Output<impl Write + Seek>) -> Result<()> {
        self.producer.take().map_or(Ok(()), |(_, messages)| output.end_count(&messages))
    }
}

/// A listpack of entries. Those that have the fields of the first, the *master*, omit them.
struct Node {
    master_id: StreamId,
    master_fields: Vec<Vec<u8>>,
    entries: Listpack,
    count: i64,
}

impl Node {
    fn new(master: &Entry) -> Self {
        let master_fields = master.words.iter().step_by(2).cloned().collect();
        Self { master_id: master.id, master_fields, entries: Listpack::default(), count: 0 }
    }

    fn header(&self) -> Listpack {
        let mut header = Listpack::default();
        let deleted = 0;
        for number in [self.count, deleted, self.master_fields.len() as i64] {
            header.integer(number);
        }
        self.master_fields.iter().for_each(|field| header.string(field));
        header.integer(0);
        header
    }

    fn push(&mut self, Entry { id, words }: &Entry) {
        let has_master_fields = words.iter().step_by(2).eq(&self.master_fields);
        let (entries, pairs) = (&mut self.entries, words.len() as i64 / 2);
        entries.integer(if has_master_fields { codes::ENTRY_HAS_MASTER_FIELDS } else { 0 });
        entries.integer(id.ms.wrapping_sub(self.master_id.ms) as i64);
        entries.integer(id.seq.wrapping_sub(self.master_id.seq) as i64);
        // An entry ends with the number of its other elements.
        if has_master_fields {
            words.iter().skip(1).step_by(2).for_each(|value| entries.string(value));
            entries.integer(3 + pairs);
        } else {
            entries.integer(pairs);
            words.iter().for_each(|word| entries.string(word));
            entries.integer(4 + 2 * pairs);
        }
        self.count += 1;
    }
}

/// A group's consumers and pending entries, which are written once all are known.
#[derive(Default)]
struct Members {
    /// Each pending entry's id, with the time and the count of its deliveries.
    deliveries: Vec<(StreamId, u64, u64)>,
    consumers: BTreeMap<Vec<u8>, (Consumer, Vec<StreamId>)>,
    released: Vec<StreamId>,
}

impl Members {
    fn add(&mut self, consumer: &Consumer) -> Result<()> {
        let earlier = self.consumers.insert(consumer.name.clone(), (consumer.clone(), Vec::new()));
        require(earlier.is_none(), "a consumer comes twice")
    }

    fn add_pending(&mut self, pending: &Pending) -> Result<()> {
        let ids = match pending.owner.as_ref().map(|owner| self.consumers.get_mut(owner)) {
            None => &mut self.released,
            Some(Some((_, ids))) => ids,
            Some(None) => return Err(Error::Unwritable("a pending entry comes before its owner")),
        };
        ids.push(pending.id);
        self.deliveries.push((pending.id, pending.delivered_at, pending.deliveries));
        Ok(())
    }

    fn write<W>(mut self, output: &mut Output<W>, code: u8) -> Result<()> {
        self.deliveries.sort_unstable();
        let are_distinct = self.deliveries.is_sorted_by(|one, next| one.0 < next.0);
        require(are_distinct, "an entry is pending twice")?;
        output.number(self.deliveries.len() as u64);
        for (id, delivered_at, count) in self.deliveries {
            output.bytes(&id.to_bytes());
            output.time(Some(delivered_at));
            output.number(count);
        }
        output.number(self.consumers.len() as u64);
        for (consumer, ids) in self.consumers.into_values() {
            output.string(&consumer.name);
            output.time(Some(consumer.seen_at));
            if code >= codes::STREAM_WITH_ACTIVE_TIMES {
                output.time(consumer.active_at);
            }
            write_ids(output, &ids);
        }
        if code >= codes::STREAM_WITH_RELEASES {
            write_ids(output, &self.released);
        }
        Ok(())
    }
}

fn write_ids<W>(output: &mut Output<W>, ids: &[StreamId]) {
    output.number(ids.len() as u64);
    ids.iter().for_each(|id| output.bytes(&id.to_bytes()));
}

fn require(condition: bool, complaint: &'static str) -> Result<()> {
    if condition { Ok(()) } else { Err(Error::Unwritable(complaint)) }
}
