//! Reads keys from a dump file, or from the snapshot that a replica is sent.

use std::collections::{BTreeMap, HashSet};
use std::fs::File;
use std::io::{BufReader, Seek};

use anyhow::{Context, Result, bail};
use commands::glob;
use rdb::{Item, Kind};

use crate::client::{Refused, words};
use crate::names::Names;
use crate::part::{Expiry, IDEMPOTENT_IDS, Id, PENDING_PAST_LAST_ID, Part, Pending, Roughly, Sink};
use crate::stash::Stash;

const DIGEST_BYTES: usize = 16;
const BUFFER_BYTES: usize = 256 << 10;

/// One pass over a file.
pub struct Dump<'a> {
    reader: rdb::Reader<BufReader<&'a File>>,
    pattern: Option<&'a [u8]>,
}

/// What a file holds, apart from the content of its keys.
#[derive(Default)]
pub struct Contents {
    pub names: Names,
    /// How many keys each database has.
    pub sizes: BTreeMap<u32, u64>,
    pub libraries: Vec<Vec<u8>>,
    /// Redis 6.2 sends its cached scripts to a replica.
    pub scripts: Vec<Vec<u8>>,
    /// The modules that keep data outside their keys.
    pub modules: Vec<String>,
    /// The database that the commands after a snapshot start in.
    pub stream_db: u32,
    /// It is only the beginning of an append-only file.
    pub is_aof: bool,
}

/// The keys of one database, which a file has together.
pub struct DatabaseKeys<'a> {
    pub db: u32,
    dump: Dump<'a>,
    next: Option<(u32, rdb::Key)>,
}

impl DatabaseKeys<'_> {
    /// Returns whether there was another key.
    pub fn read_next(&mut self, sink: &mut dyn Sink) -> Result<bool> {
        let Some((_, key)) = self.next.take_if(|(db, _)| *db == self.db) else { return Ok(false) };
        self.dump.read(&key, sink)?;
        self.next = self.dump.next_key()?;
        Ok(true)
    }
}

impl<'a> Dump<'a> {
    /// Starts from the beginning, and passes over keys that do not match `pattern`.
    pub fn open(mut file: &'a File, pattern: Option<&'a [u8]>) -> Result<Self> {
        file.rewind().context("it is read more than once, so it must be a file and not a pipe")?;
        let reader = rdb::Reader::new(BufReader::with_capacity(BUFFER_BYTES, file))?;
        Ok(Self { reader, pattern })
    }

    /// Reads the whole file, and so fails if any of it is damaged.
    pub fn contents(mut self) -> Result<Contents> {
        let mut contents = Contents::default();
        while let Some(item) = self.reader.next_item()? {
            match item {
                Item::Key(key) if self.matches(&key) => {
                    contents.names.insert(database(&key), &key.name);
                    *contents.sizes.entry(database(&key)).or_default() += 1;
                }
                Item::Library(code) => contents.libraries.push(code),
                Item::ModuleData(module) => contents.modules.push(module),
                Item::Aux { name, value } if name == b"lua" => contents.scripts.push(value),
                Item::Aux { name, value } if name == b"repl-stream-db" => {
                    contents.stream_db = String::from_utf8_lossy(&value).parse().unwrap_or(0);
                }
                Item::Aux { name, value } if name == b"aof-preamble" || name == b"aof-base" => {
                    contents.is_aof |= value == b"1";
                }
                Item::Key(_) | Item::Aux { .. } => {}
            }
        }
        Ok(contents)
    }

    /// Passes over the keys that `visit` does not read.
    pub fn each_database(
        mut self,
        mut visit: impl FnMut(&mut DatabaseKeys) -> Result<()>,
    ) -> Result<()> {
        let mut keys = DatabaseKeys { next: self.next_key()?, dump: self, db: 0 };
        while let Some((db, _)) = keys.next {
            keys.db = db;
            visit(&mut keys)?;
            while keys.next.as_ref().is_some_and(|(next, _)| *next == db) {
                keys.next = keys.dump.next_key()?;
            }
        }
        Ok(())
    }

    /// The next key, with its database. Its content is skipped unless [`Self::read`] is called.
    pub fn next_key(&mut self) -> Result<Option<(u32, rdb::Key)>> {
        while let Some(item) = self.reader.next_item()? {
            if let Item::Key(key) = item
                && self.matches(&key)
            {
                return Ok(Some((database(&key), key)));
            }
        }
        Ok(None)
    }

    /// `key` is the last that [`Self::next_key`] returned.
    pub fn read(&mut self, key: &rdb::Key, sink: &mut dyn Sink) -> Result<()> {
        sink.begin(database(key), &key.name)?;
        let outcome = Refused::catch(self.value(&key.kind, sink))?;
        sink.end(outcome.map(|()| key.expires_at.map_or(Expiry::Never, Expiry::At)))
    }

    fn matches(&self, key: &rdb::Key) -> bool {
        self.pattern.is_none_or(|pattern| pattern == b"*" || glob::matches(pattern, &key.name))
    }

    fn value(&mut self, kind: &Kind, sink: &mut dyn Sink) -> Result<()> {
        match kind {
            Kind::Array => bail!(Refused("raftmq does not have the type array".into())),
            Kind::Module(name) => bail!(Refused(format!("raftmq does not have the type {name}"))),
            Kind::Stream => return self.stream(sink),
            _ => {}
        }
        // Of the next byte or element.
        let mut position = 0;
        while let Some(part) = self.reader.next_part()? {
            let start = position;
            sink.add(match part {
                rdb::Part::Bytes(bytes) => {
                    position += bytes.len() as u64;
                    Part::Text { offset: start, bytes }
                }
                rdb::Part::Element(bytes) if *kind == Kind::List => {
                    position += 1;
                    Part::Element { index: start, bytes }
                }
                rdb::Part::Element(member) => Part::Member(member),
                rdb::Part::Scored { member, score } => Part::scored(member, score),
                rdb::Part::Field(rdb::Field { name, value, expires_at }) => {
                    Part::Field { name, value, deadline: expires_at }
                }
                _ => bail!("a stream's part is in a key of another type"),
            })?;
        }
        Ok(())
    }

    /// A dump has the groups after the entries, so the entries wait in a stash.
    fn stream(&mut self, sink: &mut dyn Sink) -> Result<()> {
        sink.add(Part::Stream)?;
        let (mut entries, mut pending) = (Stash::default(), BTreeMap::<Id, Vec<Pending>>::new());
        let (mut counters, mut group, mut last) =
            (rdb::Counters::default(), Vec::new(), Vec::new());
        let mut remembered = Vec::new();
        while let Some(part) = self.reader.next_part()? {
            match part {
                rdb::Part::Entry(rdb::Entry { id, mut words }) => {
                    words.extend(words![id.to_string()]);
                    entries.push(words)?;
                }
                rdb::Part::Counters(found) => counters = found,
                rdb::Part::Group(rdb::Group { name, last_delivered, entries_read }) => {
                    let cursor = last_delivered;
                    group = name.clone();
                    let read = |count| Part::EntriesRead { group: name.clone(), cursor, count };
                    last.extend(entries_read.map(|count| read(count.min(counters.entries_added))));
                    sink.add(Part::Group { name, cursor })?;
                }
                rdb::Part::Consumer(consumer) => {
                    sink.add(Part::Consumer { group: group.clone(), name: consumer.name })?;
                }
                rdb::Part::Pending(entry) if entry.id > counters.last_id => {
                    sink.add(Part::LeftBehind(PENDING_PAST_LAST_ID))?;
                }
                rdb::Part::Pending(rdb::Pending { id, owner, delivered_at, deliveries }) => {
                    let (group, delivered_at) = (group.clone(), Roughly(delivered_at));
                    let entry = Pending { group, owner, deliveries, delivered_at };
                    pending.entry(id).or_insert_with(|| Vec::with_capacity(1)).push(entry);
                }
                rdb::Part::Idempotence(rdb::Idempotence { seconds, max_messages, .. }) => {
                    last.retain(|part| !matches!(part, Part::Idempotence { .. }));
                    last.push(Part::Idempotence { seconds, size: max_messages });
                }
                rdb::Part::IdempotentMessage(message) => remembered.push(message),
                _ => bail!("a stream has a part of another type"),
            }
        }
        // raftmq derives other ids for `IDMPAUTO` than these digests.
        if remembered.iter().any(|it| it.message.len() == DIGEST_BYTES && !it.message.is_ascii()) {
            sink.add(Part::LeftBehind(IDEMPOTENT_IDS))?;
        }
        // Only an entry that exists can be given its idempotent id.
        let mut deleted: HashSet<Id> = remembered.iter().map(|it| it.id).collect();
        merge(entries, pending, &mut deleted, sink)?;
        last.extend(remembered.into_iter().map(
            |rdb::IdempotentMessage { producer, message, id }| match deleted.contains(&id) {
                true => Part::LeftBehind(IDEMPOTENT_IDS),
                false => Part::Idempotent { producer, message, id },
            },
        ));

        let last_id = counters.last_id;
        sink.add(Part::LastId(last_id))?;
        sink.add(Part::EntriesAdded { last_id, count: counters.entries_added })?;
        if counters.max_deleted_id != rdb::StreamId::default() {
            sink.add(Part::MaxDeleted { last_id, id: counters.max_deleted_id })?;
        }
        last.into_iter().try_for_each(|part| sink.add(part))
    }
}

/// Each of the `entries` has its id after its fields. Their ids are taken out of `unseen`.
fn merge(
    entries: Stash,
    lists: BTreeMap<Id, Vec<Pending>>,
    unseen: &mut HashSet<Id>,
    sink: &mut dyn Sink,
) -> Result<()> {
    let (mut lists, mut leads) = (lists.into_iter().peekable(), true);
    entries.drain(|mut fields| {
        let id: Id = str::from_utf8(&fields.pop().context("an entry has no id")?)?.parse()?;
        while let Some((id, pending)) = lists.next_if(|(next, _)| *next < id) {
            sink.add(Part::Gone { id, leads, pending })?;
        }
        leads = false;
        unseen.remove(&id);
        let (_, pending) = lists.next_if(|(next, _)| *next == id).unwrap_or_default();
        sink.add(Part::Entry { id, fields, pending })
    })?;
    lists.try_for_each(|(id, pending)| sink.add(Part::Gone { id, leads, pending }))
}

fn database(key: &rdb::Key) -> u32 {
    key.database.try_into().unwrap_or(u32::MAX)
}
