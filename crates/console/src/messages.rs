//! Reads a queue's messages without taking them, a few at a time if they are large.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

use commands::throughput::QueueId;
use resp::Value;

use crate::visit::{Problem, Result, ValueExt, Visit, words};

pub const PAGE_MESSAGES: usize = 25;
/// A page ends early once it has read this much.
pub const PAGE_BYTES: usize = 8 << 20;
const BATCH_BYTES: usize = 1 << 20;
/// How far an element is looked for that is no longer where it was.
const MAX_SEARCHED: usize = 5000;

pub struct Message {
    /// An entry's id, a scheduled message's handle, or an element's position.
    pub id: String,
    /// An element of a list or a sorted set is one field without a name.
    pub fields: Vec<[Vec<u8>; 2]>,
    pub score: Option<String>,
}

impl Message {
    pub fn bytes(&self) -> usize {
        self.fields.as_flattened().iter().map(|word| word.len() + size_of::<Vec<u8>>()).sum()
    }

    /// The time in its id, or its score as milliseconds. Either may be no time at all.
    pub fn time_ms(&self) -> Option<u64> {
        let Some(score) = &self.score else { return self.id.split_once('-')?.0.parse().ok() };
        let score: f64 = score.parse().ok()?;
        Some(if score < 1e11 { score * 1000.0 } else { score } as u64)
    }

    /// Tells an element from the one that has its position later.
    pub fn digest(&self) -> String {
        format!("{:x}", BuildHasherDefault::<DefaultHasher>::new().hash_one(&self.fields))
    }

    fn of_entry(entry: &Value) -> Self {
        let fields =
            entry.at(1).pairs().iter().map(|pair| pair.each_ref().map(|it| it.bytes().to_vec()));
        Self { id: entry.at(0).text(), fields: fields.collect(), score: None }
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Source {
    Stream,
    Schedule,
    List,
    SortedSet,
}

impl Source {
    pub fn of_kind(kind: &str) -> Self {
        match kind {
            "stream" => Self::Stream,
            "zset" => Self::SortedSet,
            _ => Self::List,
        }
    }

    pub fn has_positions(self) -> bool {
        matches!(self, Self::List | Self::SortedSet)
    }
}

pub struct Cursor<'a> {
    visit: &'a Visit<'a>,
    queue: &'a QueueId,
    source: Source,
    is_reversed: bool,
    /// Where to go on: a bound as in `XRANGE`, or a distance from the end that it began at.
    next: Option<String>,
    until: String,
    /// How many messages are likely to fit in a batch.
    count: usize,
}

impl<'a> Cursor<'a> {
    /// If `from` is empty, it begins at the end.
    pub fn new(
        visit: &'a Visit,
        queue: &'a QueueId,
        source: Source,
        is_reversed: bool,
        from: &str,
    ) -> Self {
        let (start, until) = if is_reversed { ("+", "-") } else { ("-", "+") };
        let start = if source.has_positions() { "0" } else { start };
        let next = Some(if from.is_empty() { start } else { from }.to_owned());
        Self { visit, queue, source, is_reversed, next, until: until.into(), count: 1 }
    }

    /// Makes it end with this id.
    pub fn until(self, id: &str) -> Self {
        Self { until: id.to_owned(), ..self }
    }

    /// The next messages, and where the page after them begins.
    pub async fn page(mut self) -> Result<(Vec<Message>, Option<String>)> {
        let (mut messages, mut bytes) = (Vec::new(), 0);
        while self.next.is_some() && messages.len() < PAGE_MESSAGES && bytes < PAGE_BYTES {
            let batch = self.batch(PAGE_MESSAGES - messages.len()).await?;
            bytes += batch.iter().map(Message::bytes).sum::<usize>();
            messages.extend(batch);
        }
        let next = self.next.clone();
        let has_more = bytes >= PAGE_BYTES || !self.batch(1).await?.is_empty();
        Ok((messages, next.filter(|_| has_more)))
    }

    /// Up to `limit` messages, and none only at the end.
    pub async fn batch(&mut self, limit: usize) -> Result<Vec<Message>> {
        let Some(from) = self.next.clone() else { return Ok(Vec::new()) };
        let mut count = self.count.min(limit);
        let messages = match self.read(&from, count).await {
            // They may be too large for one reply.
            Err(_) if count > 1 => {
                count = 1;
                self.read(&from, count).await?
            }
            other => other?,
        };
        let largest = messages.iter().map(Message::bytes).max().unwrap_or(0);
        self.count = (BATCH_BYTES / largest.max(1)).max(1);
        self.next = messages.last().filter(|_| messages.len() == count).map(|last| {
            match from.parse::<usize>() {
                Ok(distance) if self.source.has_positions() => (distance + count).to_string(),
                _ => format!("({}", last.id),
            }
        });
        Ok(messages)
    }

    async fn read(&self, from: &str, count: usize) -> Result<Vec<Message>> {
        let QueueId { db, key } = self.queue;
        let command = match self.source {
            Source::List | Source::SortedSet => {
                return self.read_elements(from, count as i64).await;
            }
            Source::Schedule => "MQ.SCHEDULED",
            Source::Stream if self.is_reversed => "XREVRANGE",
            Source::Stream => "XRANGE",
        };
        let count = count.to_string();
        let entries = self
            .visit
            .user
            .peek(*db, &words![command, key, from, self.until, "COUNT", count])
            .await?;
        Ok(entries.items().iter().map(Message::of_entry).collect())
    }

    async fn read_elements(&self, from: &str, count: i64) -> Result<Vec<Message>> {
        let (QueueId { db, key }, user) = (self.queue, &self.visit.user);
        let distance = i64::from(from.parse::<u32>().map_err(|_| Problem::bad_address())?);
        let position =
            |index: i64| if self.is_reversed { -1 - distance - index } else { distance + index };
        let [first, last] = if self.is_reversed { [count - 1, 0] } else { [0, count - 1] };
        let [first, last] = [first, last].map(|index| position(index).to_string());
        let (reply, width) = match self.source {
            Source::List => (user.peek(*db, &words!["LRANGE", key, first, last]).await?, 1),
            _ => (user.peek(*db, &words!["ZRANGE", key, first, last, "WITHSCORES"]).await?, 2),
        };
        let mut elements = Vec::from_iter(reply.items().chunks(width));
        if self.is_reversed {
            elements.reverse();
        }
        let message = |(element, index): (&[Value], i64)| Message {
            id: position(index).to_string(),
            fields: vec![[Vec::new(), element[0].bytes().to_vec()]],
            score: element.get(1).map(ValueExt::text),
        };
        Ok(elements.into_iter().zip(0..).map(message).collect())
    }
}

/// The message with this id, handle or position, if it is still there.
pub async fn one(
    visit: &Visit<'_>,
    queue: &QueueId,
    source: Source,
    id: &str,
) -> Result<Option<Message>> {
    let mut cursor = match id.parse::<i64>() {
        Ok(position @ ..0) if source.has_positions() => {
            Cursor::new(visit, queue, source, true, &(!position).to_string())
        }
        _ => Cursor::new(visit, queue, source, false, id).until(id),
    };
    Ok(cursor.batch(1).await?.pop())
}

/// An entry as a group would get it. A replayed dead letter is the group's own copy.
pub async fn for_group(
    visit: &Visit<'_>,
    queue: &QueueId,
    group: &[u8],
    id: &str,
) -> Result<Option<Message>> {
    let entry = visit.user.peek(queue.db, &words!["MQ.PEEK", queue.key, group, id]).await?;
    Ok((!entry.items().is_empty()).then(|| Message::of_entry(&entry)))
}

/// The element with this digest, which had the position `id`. Pushes and pops may have shifted it.
pub async fn element(
    visit: &Visit<'_>,
    queue: &QueueId,
    source: Source,
    id: &str,
    digest: &str,
) -> Result<Option<Message>> {
    if let found @ Some(_) = one(visit, queue, source, id).await?.filter(|it| it.digest() == digest)
    {
        return Ok(found);
    }
    let position: i64 = id.parse().unwrap_or(0);
    let from = (position.unsigned_abs() as usize).saturating_sub(MAX_SEARCHED / 2).to_string();
    let (mut cursor, mut searched, mut bytes) =
        (Cursor::new(visit, queue, source, position < 0, &from), 0, 0);
    while searched < MAX_SEARCHED
        && bytes < 8 * PAGE_BYTES
        && let batch = cursor.batch(MAX_SEARCHED).await?
        && !batch.is_empty()
    {
        (searched, bytes) =
            (searched + batch.len(), bytes + batch.iter().map(Message::bytes).sum::<usize>());
        if let found @ Some(_) = batch.into_iter().find(|it| it.digest() == digest) {
            return Ok(found);
        }
    }
    Ok(None)
}
