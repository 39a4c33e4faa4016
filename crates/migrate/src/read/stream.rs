//! Reads a stream. Its entries and each group's pending list are merged by id, a page at a time.
//! That finds deleted entries that are still pending, without holding any whole list in memory.

use std::collections::VecDeque;

use anyhow::Result;

use super::server::{Pager, Sink, now};
use crate::client::{Connection, Reply, Words, words};
use crate::part::{Id, Part, Pending, Roughly};

pub fn read(connection: &mut Connection, key: &[u8], sink: &mut Sink) -> Result<()> {
    let info = connection.call(&words!["XINFO", "STREAM", key])?;
    let last_id: Id = info.field("last-generated-id").parse()?;
    sink(Part::Stream)?;

    let (mut names, mut counters) = (Vec::new(), Vec::new());
    for group in connection.call(&words!["XINFO", "GROUPS", key])?.items()? {
        let (name, cursor) =
            (group.field("name").bytes()?, group.field("last-delivered-id").parse()?);
        sink(Part::Group { name: name.clone(), cursor })?;
        for consumer in connection.call(&words!["XINFO", "CONSUMERS", key, name])?.items()? {
            sink(Part::Consumer { group: name.clone(), name: consumer.field("name").bytes()? })?;
        }
        let count = group.optional("entries-read")?;
        counters.extend(count.map(|count| Part::EntriesRead {
            group: name.clone(),
            cursor,
            count,
        }));
        names.push(name);
    }
    if is_pending_after(connection, key, &names, last_id)? {
        sink(Part::LeftBehind("the pending entries past its last id"))?;
    }
    entries(connection, key, names, last_id, sink)?;

    sink(Part::LastId(last_id))?;
    if let Some(count) = info.optional("entries-added")? {
        sink(Part::EntriesAdded { last_id, count })?;
    }
    if let Some(id) = info.optional("max-deleted-entry-id")?.filter(|id| *id != Id::default()) {
        sink(Part::MaxDeleted { last_id, id })?;
    }
    counters.into_iter().try_for_each(&mut *sink)?;
    if let Some((seconds, size)) =
        info.optional("idmp-duration")?.zip(info.optional("idmp-maxsize")?)
    {
        sink(Part::Idempotence { seconds, size })?;
    }
    if info.optional::<u64>("iids-tracked")? > Some(0) {
        // No command lists the tracked ids, so they cannot be copied.
        sink(Part::LeftBehind("the ids of its recent idempotent messages"))?;
    }
    Ok(())
}

/// Whether any group has pending entries after `last_id`. That can happen because `XSETID` can move
/// a stream's last id back to before entries that are trimmed but still pending.
fn is_pending_after(
    connection: &mut Connection,
    key: &[u8],
    groups: &[Vec<u8>],
    last_id: Id,
) -> Result<bool> {
    let Some(start) = last_id.next() else { return Ok(false) };
    for group in groups {
        let first = words!["XPENDING", key, group, start.to_string(), "+", "1"];
        if !connection.call(&first)?.items()?.is_empty() {
            return Ok(true);
        }
    }
    Ok(false)
}

/// Reads the entries only up to `last_id`, so that reading ends even if the stream keeps growing.
fn entries(
    connection: &mut Connection,
    key: &[u8],
    groups: Vec<Vec<u8>>,
    last_id: Id,
    sink: &mut Sink,
) -> Result<()> {
    let mut entries = Pages::new(words!["XRANGE", key], last_id, words!["COUNT"]);
    let mut lists: Vec<_> = groups
        .into_iter()
        .map(|group| (Pages::new(words!["XPENDING", key, group], last_id, Vec::new()), group))
        .collect();
    let mut leads = true;
    loop {
        let mut lowest = entries.peek(connection)?;
        for (list, _) in &mut lists {
            lowest = lowest.into_iter().chain(list.peek(connection)?).min();
        }
        let Some(id) = lowest else { return Ok(()) };

        let mut pending = Vec::new();
        for (list, group) in &mut lists {
            let Some(item) = list.take(id) else { continue };
            let [owner, idle, deliveries] = item.tuple()?;
            let idle = u64::try_from(idle.parse::<i64>()?).ok();
            pending.push(Pending {
                group: group.clone(),
                owner: idle.map(|_| owner.bytes()).transpose()?,
                deliveries: deliveries.parse()?,
                delivered_at: Roughly(list.fetched_at.saturating_sub(idle.unwrap_or(0))),
            });
        }
        match entries.take(id) {
            Some(item) => {
                let [fields] = item.tuple()?;
                leads = false;
                sink(Part::Entry { id, fields: fields.strings()?, pending })?;
            }
            None => sink(Part::Gone { id, leads, pending })?,
        }
    }
}

/// The items of `XRANGE` or `XPENDING`, each of which begins with an id.
struct Pages {
    /// The words before the range, and those between it and the count.
    head: Words,
    options: Words,
    next: Option<Id>,
    last: Id,
    pager: Pager,
    items: VecDeque<(Id, Reply)>,
    fetched_at: u64,
}

impl Pages {
    fn new(head: Words, last: Id, options: Words) -> Self {
        let (next, pager, items) = (Some(Id::default()), Pager::default(), VecDeque::new());
        Self { head, options, next, last, pager, items, fetched_at: 0 }
    }

    fn peek(&mut self, connection: &mut Connection) -> Result<Option<Id>> {
        if self.items.is_empty()
            && let Some(start) = self.next.filter(|next| *next <= self.last)
        {
            let range = words![start.to_string(), self.last.to_string()];
            let (page, asked) = self.pager.fetch(connection, |count| {
                [&self.head[..], &range[..], &self.options[..], &words![count.to_string()][..]]
                    .concat()
            })?;
            self.fetched_at = now();
            for item in page.items()? {
                let mut values = item.items()?.into_iter();
                let id = values.next().unwrap_or_default().parse()?;
                self.items.push_back((id, Reply::Array(values.collect())));
            }
            let last = self.items.back().filter(|_| self.items.len() >= asked);
            self.next = last.and_then(|(id, _)| id.next());
        }
        Ok(self.items.front().map(|(id, _)| *id))
    }

    /// The rest of the next item, if that has this id.
    fn take(&mut self, id: Id) -> Option<Reply> {
        self.items.pop_front_if(|(next, _)| *next == id).map(|(_, rest)| rest)
    }
}
