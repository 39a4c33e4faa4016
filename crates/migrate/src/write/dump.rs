//! Writes keys to a dump file.
//!
//! A key's deadline and its layout come first in the file, but are known only once the key has been
//! read. So its items wait in a stash, which also keeps a key that fails out of the file.

use std::collections::BTreeMap;
use std::fs::File;
use std::sync::atomic::Ordering::Relaxed;

use anyhow::{Context, Result};
use rdb::{Kind, Version};

use crate::client::{Refused, Words, words};
use crate::findings::Findings;
use crate::names::Names;
use crate::part::{Expiry, Id, Part, Pending, Sink, now};
use crate::stash::Stash;

pub struct DumpWriter<'a> {
    pub file: rdb::Writer<File>,
    /// The keys that have been written.
    pub names: Names,
    findings: &'a Findings,
    draft: Draft,
}

#[derive(Default)]
struct Draft {
    db: u32,
    key: Vec<u8>,
    kind: Option<Kind>,
    items: Stash,
    /// A key that changes while it is read may give a member twice, and no server loads that.
    members: Names,
    has_deadlines: bool,
    counters: rdb::Counters,
    groups: BTreeMap<Vec<u8>, Group>,
    idempotence: Option<rdb::Idempotence>,
}

#[derive(Default)]
struct Group {
    cursor: Id,
    entries_read: Option<u64>,
    /// The pending entries by owner. Those that have none are under `None`.
    owners: BTreeMap<Option<Vec<u8>>, Vec<Delivery>>,
}

/// A pending entry's id, with the time and the count of its deliveries.
type Delivery = (Id, u64, u64);

impl<'a> DumpWriter<'a> {
    pub fn new(file: File, findings: &'a Findings) -> Result<Self> {
        let (names, draft) = Default::default();
        Ok(Self { file: rdb::Writer::new(file)?, names, findings, draft })
    }
}

impl Sink for DumpWriter<'_> {
    fn begin(&mut self, db: u32, key: &[u8]) -> Result<()> {
        self.draft = Draft { db, key: key.to_vec(), ..Draft::default() };
        Ok(())
    }

    fn add(&mut self, part: Part) -> Result<()> {
        self.draft.add(part)
    }

    fn end(&mut self, outcome: Result<Expiry, Refused>) -> Result<()> {
        let mut draft = std::mem::take(&mut self.draft);
        let expires_at = match outcome {
            Ok(Expiry::Gone) => return Ok(()),
            Ok(Expiry::Never) => None,
            Ok(Expiry::At(deadline)) => Some(deadline),
            Err(refused) => {
                self.findings.note_failure(draft.db, &draft.key, refused);
                return Ok(());
            }
        };
        let Some(kind) = draft.kind.take().filter(|_| self.names.insert(draft.db, &draft.key))
        else {
            return Ok(());
        };
        let ending = if kind == Kind::Stream { draft.stream_ending() } else { Vec::new() };
        let least = if draft.has_deadlines { Version::Redis7_4 } else { Version::OLDEST };
        let version = ending.iter().map(Version::needed_by).fold(least, Version::max);
        let key = rdb::Key { database: draft.db.into(), name: draft.key, kind, expires_at };
        self.file.begin_key(&key, version)?;
        draft.items.drain(|item| Ok(self.file.part(&unstash(&key.kind, item)?)?))?;
        ending.iter().try_for_each(|part| self.file.part(part))?;
        self.findings.copied.fetch_add(1, Relaxed);
        Ok(())
    }
}

impl Draft {
    fn add(&mut self, part: Part) -> Result<()> {
        match part {
            Part::Text { bytes, .. } => self.stash(Kind::String, vec![bytes])?,
            Part::Element { bytes, .. } => self.stash(Kind::List, vec![bytes])?,
            Part::Member(member) => self.stash(Kind::Set, vec![member])?,
            Part::Scored { member, score } => {
                self.stash(Kind::SortedSet, vec![member, score.to_le_bytes().into()])?;
            }
            Part::Field { name, value, deadline } => {
                self.has_deadlines |= deadline.is_some();
                let deadline = deadline.map(|deadline| deadline.to_le_bytes().into());
                self.stash(Kind::Hash, [name, value].into_iter().chain(deadline).collect())?;
            }
            Part::Stream => self.kind = Some(Kind::Stream),
            Part::Group { name, cursor } => self.groups.entry(name).or_default().cursor = cursor,
            Part::Consumer { group, name } => {
                self.groups.entry(group).or_default().owners.entry(Some(name)).or_default();
            }
            Part::Entry { id, mut fields, pending } => {
                fields.extend(words![id.to_string()]);
                self.stash(Kind::Stream, fields)?;
                self.counters.length += 1;
                self.add_pending(id, pending);
            }
            Part::Gone { id, pending, .. } => self.add_pending(id, pending),
            Part::LastId(id) => self.counters.last_id = id,
            Part::EntriesAdded { count, .. } => self.counters.entries_added = count,
            Part::MaxDeleted { id, .. } => self.counters.max_deleted_id = id,
            Part::EntriesRead { group, count, .. } => {
                self.groups.entry(group).or_default().entries_read = Some(count);
            }
            Part::Idempotence { seconds, size } => {
                let settings =
                    rdb::Idempotence { seconds, max_messages: size, ..Default::default() };
                self.idempotence = Some(settings).filter(|it| *it != Default::default());
            }
            Part::Idempotent { .. } => {}
            // The comparison names these.
            Part::Policy { .. } | Part::Paused(_) | Part::Retention(_) | Part::LeftBehind(_) => {}
        }
        Ok(())
    }

    fn stash(&mut self, kind: Kind, item: Words) -> Result<()> {
        let has_members = matches!(kind, Kind::Set | Kind::SortedSet | Kind::Hash);
        self.kind = Some(kind);
        if has_members && !self.members.insert(0, &item[0]) {
            Ok(())
        } else {
            self.items.push(item)
        }
    }

    fn add_pending(&mut self, id: Id, pending: Vec<Pending>) {
        for Pending { group, owner, deliveries, delivered_at } in pending {
            let owners = &mut self.groups.entry(group).or_default().owners;
            owners.entry(owner).or_default().push((id, delivered_at.0, deliveries));
        }
    }

    /// The parts that follow a stream's entries.
    fn stream_ending(&mut self) -> Vec<rdb::Part> {
        let (mut parts, now) = (vec![rdb::Part::Counters(self.counters)], now());
        for (name, Group { cursor, entries_read, owners }) in std::mem::take(&mut self.groups) {
            let last_delivered = cursor;
            parts.push(rdb::Part::Group(rdb::Group { name, last_delivered, entries_read }));
            for (owner, entries) in owners.into_iter().rev() {
                let consumer = |name| rdb::Consumer { name, seen_at: now, active_at: Some(now) };
                parts.extend(owner.clone().map(consumer).map(rdb::Part::Consumer));
                parts.extend(entries.into_iter().map(|(id, delivered_at, deliveries)| {
                    let (id, owner) = (id, owner.clone());
                    rdb::Part::Pending(rdb::Pending { id, owner, delivered_at, deliveries })
                }));
            }
        }
        parts.extend(self.idempotence.map(rdb::Part::Idempotence));
        parts
    }
}

fn unstash(kind: &Kind, mut item: Words) -> Result<rdb::Part> {
    let has_deadline = item.len() == 3;
    let mut last = || item.pop().context("a stashed item is cut short");
    let number = |bytes: Vec<u8>| anyhow::Ok(u64::from_le_bytes(bytes[..].try_into()?));
    Ok(match kind {
        Kind::String => rdb::Part::Bytes(last()?),
        Kind::SortedSet => {
            let score = f64::from_bits(number(last()?)?);
            rdb::Part::Scored { member: last()?, score }
        }
        Kind::Hash => {
            let expires_at = has_deadline.then(|| number(last()?)).transpose()?;
            let value = last()?;
            rdb::Part::Field(rdb::Field { name: last()?, value, expires_at })
        }
        Kind::Stream => {
            let id = str::from_utf8(&last()?)?.parse::<Id>()?;
            rdb::Part::Entry(rdb::Entry { id, words: item })
        }
        _ => rdb::Part::Element(last()?),
    })
}
