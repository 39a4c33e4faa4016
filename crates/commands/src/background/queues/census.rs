//! Goes through all queues, in memory that does not depend on how many there are.

use std::cmp::Ordering;

use super::measure_one;
use crate::command::{Context, DATABASES, Rights};
use crate::error::Result;
use crate::glob;
use crate::keyspace::{self, Kind};
use crate::throughput::QueueId;
use crate::types::figures::Queue;

/// A census keeps no more queues than have this many bytes of names.
const MAX_NAME_BYTES: usize = 64 << 20;
const STEP_BYTES: usize = 64 << 10;

#[derive(Debug, Default)]
pub struct Census {
    pub queues: Vec<Summary>,
    /// How many more there are.
    pub omitted: u64,
}

/// What is needed of a queue to find it, and to decide whether it matters.
#[derive(Clone, Debug)]
pub struct Summary {
    pub id: QueueId,
    /// As `TYPE` gives it.
    pub kind: &'static str,
    pub length: u64,
    pub backlog: u64,
    pub oldest_ms: Option<u64>,
    pub has_groups: bool,
    /// A dead-letter stream of its groups is not empty.
    pub has_dead_letters: bool,
    /// A group is paused or has a dead letter stuck, or a scheduled message is late.
    pub is_held_up: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Order {
    /// Streams with groups, and then the others, each by backlog. So a framework's logs and results,
    /// which are streams without groups, come last.
    #[default]
    Importance,
    Backlog,
    Age,
    Length,
    Name,
}

impl Order {
    pub const NAMES: [&str; 5] = ["importance", "backlog", "age", "length", "name"];
    const ALL: [Self; 5] = [Self::Importance, Self::Backlog, Self::Age, Self::Length, Self::Name];

    pub fn parse(word: &[u8]) -> Option<Self> {
        Self::ALL.into_iter().find(|order| word.eq_ignore_ascii_case(order.name().as_bytes()))
    }

    pub fn name(self) -> &'static str {
        Self::NAMES[self as usize]
    }

    pub fn compare(self, a: &Summary, b: &Summary) -> Ordering {
        let weight = |it: &Summary| match self {
            Self::Importance => [it.has_groups.into(), it.backlog, it.length],
            Self::Backlog => [it.backlog, it.length, 0],
            Self::Age => [it.oldest_ms.is_some().into(), it.oldest_ms.unwrap_or(0), it.backlog],
            Self::Length => [it.length, 0, 0],
            Self::Name => [0; 3],
        };
        weight(b).cmp(&weight(a)).then_with(|| (&a.id.key, a.id.db).cmp(&(&b.id.key, b.id.db)))
    }
}

impl Summary {
    /// It is empty for a type that is no queue.
    pub fn kind_called(name: &str) -> &'static str {
        Kind::QUEUES.map(Kind::name).into_iter().find(|it| *it == name).unwrap_or_default()
    }

    pub fn of(queue: &Queue) -> Self {
        Self {
            id: queue.id(),
            kind: Self::kind_called(&queue.kind),
            length: queue.length,
            backlog: queue.backlog(),
            oldest_ms: queue.oldest_ms(),
            has_groups: !queue.groups.is_empty(),
            has_dead_letters: queue.groups.iter().any(|group| group.dead_now > Some(0)),
            is_held_up: queue.overdue_ms > 0
                || queue.groups.iter().any(|group| group.stuck > 0 || group.is_paused),
        }
    }
}

impl Census {
    pub fn ids(&self) -> Vec<QueueId> {
        self.queues.iter().map(|queue| queue.id.clone()).collect()
    }

    /// Keeps the first `limit` queues in this order, and returns the size of their names.
    pub fn keep_first(&mut self, order: Order, limit: usize) -> usize {
        let before = self.queues.len();
        if limit < before {
            self.queues.select_nth_unstable_by(limit, |a, b| order.compare(a, b));
            self.queues.truncate(limit);
        }
        self.queues.sort_unstable_by(|a, b| order.compare(a, b));
        let mut bytes = 0;
        self.queues.retain(|queue| {
            let fits = bytes + queue.id.key.len() <= MAX_NAME_BYTES;
            bytes += if fits { queue.id.key.len() } else { 0 };
            fits
        });
        self.omitted += (before - self.queues.len()) as u64;
        bytes
    }
}

/// The first `limit` of the queues in all databases that match `pattern`, as far as `rights` show them.
pub fn census(
    ctx: &mut Context,
    pattern: &[u8],
    rights: &Rights,
    order: Order,
    limit: usize,
) -> Result<Census> {
    let (mut found, mut name_bytes) = (Census::default(), 0);
    for db in 0..DATABASES {
        ctx.select(db);
        let count = keyspace::key_count(ctx, db);
        if ctx.tolerate("queues", &[], count)?.is_none_or(|count| count.queues == 0) {
            continue;
        }
        for kind in Kind::QUEUES {
            let mut start = Vec::new();
            while let names @ [.., last] = &*keyspace::queues_from(ctx, kind, &start, STEP_BYTES)? {
                for name in names.iter().filter(|name| glob::matches(pattern, name)) {
                    let queue = measure_one(ctx, kind, name)?;
                    let queue = queue.and_then(|it| Summary::of(&it).seen_with(rights));
                    name_bytes += queue.as_ref().map_or(0, |_| name.len());
                    found.queues.extend(queue);
                }
                if found.queues.len() / 2 > limit || name_bytes / 2 > MAX_NAME_BYTES {
                    name_bytes = found.keep_first(order, limit);
                }
                start = [last, &[0][..]].concat();
            }
        }
    }
    found.keep_first(order, limit);
    Ok(found)
}
