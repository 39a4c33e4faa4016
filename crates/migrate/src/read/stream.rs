//! Reads a stream. Its entries and each group's pending list are merged by id, a page at a time.
//! That finds deleted entries that are still pending, without holding any whole list in memory.

use std::collections::VecDeque;

use anyhow::Result;

use super::pages::{Pager, Prefetching};
use crate::abilities::Abilities;
use crate::client::{Refused, Reply, Words, words};
use crate::part::{IDEMPOTENT_IDS, Id, PENDING_PAST_LAST_ID, Part, Pending, Roughly, Sink, now};
use crate::rules::Settings;

pub fn read(
    server: &mut Prefetching,
    abilities: Abilities,
    key: &[u8],
    sink: &mut dyn Sink,
) -> Result<()> {
    let info = server.call(&words!["XINFO", "STREAM", key])?;
    let last_id: Id = info.field("last-generated-id").parse()?;
    let added: Option<u64> = info.optional("entries-added")?;
    sink.add(Part::Stream)?;

    let (mut names, mut counters) = (Vec::new(), Vec::new());
    for group in server.call(&words!["XINFO", "GROUPS", key])?.items()? {
        let (name, cursor) =
            (group.field("name").bytes()?, group.field("last-delivered-id").parse()?);
        sink.add(Part::Group { name: name.clone(), cursor })?;
        for consumer in server.call(&words!["XINFO", "CONSUMERS", key, name])?.items()? {
            sink.add(Part::Consumer {
                group: name.clone(),
                name: consumer.field("name").bytes()?,
            })?;
        }
        let count =
            group.optional::<u64>("entries-read")?.map(|count| added.unwrap_or(count).min(count));
        counters.extend(count.map(|count| Part::EntriesRead {
            group: name.clone(),
            cursor,
            count,
        }));
        names.push(name);
    }
    if is_pending_after(server, key, &names, last_id)? {
        sink.add(Part::LeftBehind(PENDING_PAST_LAST_ID))?;
    }
    entries(server, key, &names, last_id, abilities.held_entries, sink)?;

    sink.add(Part::LastId(last_id))?;
    if let Some(count) = added {
        sink.add(Part::EntriesAdded { last_id, count })?;
    }
    if let Some(id) = info.optional("max-deleted-entry-id")?.filter(|id| *id != Id::default()) {
        sink.add(Part::MaxDeleted { last_id, id })?;
    }
    counters.into_iter().try_for_each(|part| sink.add(part))?;
    if let Some((seconds, size)) =
        info.optional("idmp-duration")?.zip(info.optional("idmp-maxsize")?)
    {
        sink.add(Part::Idempotence { seconds, size })?;
    }
    if info.optional::<u64>("iids-tracked")? > Some(0) {
        // No command lists the tracked ids, so they cannot be copied.
        sink.add(Part::LeftBehind(IDEMPOTENT_IDS))?;
    }
    if abilities.is_raftmq {
        if !server.call(&words!["MQ.SCHEDULED", key, "COUNT", "1"])?.items()?.is_empty() {
            sink.add(Part::LeftBehind("its scheduled messages, which a backup or DUMP carries"))?;
        }
        let unreadable = "any policies and retention, which only a user who may write can see";
        let parts = Refused::catch(settings(server, abilities, key, names))?;
        for part in parts.unwrap_or_else(|_| vec![Part::LeftBehind(unreadable)]) {
            sink.add(part)?;
        }
    }
    Ok(())
}

fn settings(
    server: &mut Prefetching,
    abilities: Abilities,
    key: &[u8],
    groups: Vec<Vec<u8>>,
) -> Result<Vec<Part>> {
    let mut parts = Vec::new();
    for group in groups {
        let mut settings = Settings::parse(server.call(&words!["MQ.POLICY", key, group])?)?;
        // A raftmq that cannot list held entries cannot count these either.
        let has_replayed = match abilities.held_entries {
            true => server.call(&words!["MQ.REPLAYED", key, group])?.parse::<u64>()? > 0,
            false => settings.has("maxdeliver"),
        };
        if has_replayed {
            parts.push(Part::LeftBehind(
                "any replayed dead letters, which a backup or DUMP carries",
            ));
        }
        parts.extend(settings.remove("paused").then(|| Part::Paused(group.clone())));
        parts.extend((!settings.is_empty()).then_some(Part::Policy { group, settings }));
    }
    let retention = Settings::parse(server.call(&words!["MQ.RETENTION", key])?)?;
    parts.extend((!retention.is_empty()).then_some(Part::Retention(retention)));
    Ok(parts)
}

/// Whether any group has pending entries after `last_id`. That can happen because `XSETID` can move
/// a stream's last id back to before entries that are trimmed but still pending.
fn is_pending_after(
    server: &mut Prefetching,
    key: &[u8],
    groups: &[Vec<u8>],
    last_id: Id,
) -> Result<bool> {
    let Some(start) = last_id.next() else { return Ok(false) };
    for group in groups {
        let first = words!["XPENDING", key, group, start.to_string(), "+", "1"];
        if !server.call(&first)?.items()?.is_empty() {
            return Ok(true);
        }
    }
    Ok(false)
}

/// Reads the entries only up to `last_id`, so that reading ends even if the stream keeps growing.
fn entries(
    server: &mut Prefetching,
    key: &[u8],
    groups: &[Vec<u8>],
    last_id: Id,
    has_held: bool,
    sink: &mut dyn Sink,
) -> Result<()> {
    let mut entries = Pages::new(words!["XRANGE", key], last_id, words!["COUNT"]);
    let mut lists = Vec::new();
    for group in groups {
        lists.push((Pages::new(words!["XPENDING", key, group], last_id, Vec::new()), group));
        let held = || (Pages::new(words!["MQ.HELD", key, group], last_id, words!["COUNT"]), group);
        lists.extend(has_held.then(held));
    }
    let mut leads = true;
    loop {
        let mut lowest = entries.peek(server)?;
        for (list, _) in &mut lists {
            lowest = lowest.into_iter().chain(list.peek(server)?).min();
        }
        let Some(id) = lowest else { return Ok(()) };

        let mut pending = Vec::new();
        for (list, group) in &mut lists {
            let Some(item) = list.take(id) else { continue };
            let (owner, idle, deliveries) = match &item.items()?[..] {
                [owner, idle, deliveries] => {
                    let idle = u64::try_from(idle.clone().parse::<i64>()?).ok();
                    (idle.map(|_| owner.clone().bytes()).transpose()?, idle, deliveries.clone())
                }
                // One that `ORDERBY` holds.
                held => (None, None, held.first().cloned().unwrap_or_default()),
            };
            // An entry that has no owner may be claimed at once, however idle it must be.
            let delivered_at = idle.map_or(1, |idle| list.fetched_at.saturating_sub(idle));
            pending.push(Pending {
                group: group.to_vec(),
                owner,
                deliveries: deliveries.parse()?,
                delivered_at: Roughly(delivered_at),
            });
        }
        match entries.take(id) {
            Some(item) => {
                let [fields] = item.tuple()?;
                leads = false;
                sink.add(Part::Entry { id, fields: fields.strings()?, pending })?;
            }
            None => sink.add(Part::Gone { id, leads, pending })?,
        }
    }
}

/// The items of `XRANGE`, `XPENDING` or `MQ.HELD`, each of which begins with an id.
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

    fn peek(&mut self, server: &mut Prefetching) -> Result<Option<Id>> {
        if self.items.is_empty()
            && let Some(start) = self.next.filter(|next| *next <= self.last)
        {
            let range = words![start.to_string(), self.last.to_string()];
            let (page, asked) = self.pager.fetch(server, |count| {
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
