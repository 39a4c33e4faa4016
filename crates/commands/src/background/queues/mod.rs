//! The figures of each queue, which `/metrics`, `MQ.QUEUES` and the console all show.
//!
//! A [`census()`] goes through all queues and keeps a short summary of the first so many, in some
//! order. [`measure`] then gives the full figures of chosen ones.

mod census;
mod reply;
mod visibility;

use std::cmp::Reverse;

use bytes::Bytes;

pub use self::census::{Census, Order, Summary, census};
use crate::command::Context;
use crate::error::Result;
use crate::keyspace::{self, Kind};
use crate::printable::printable;
use crate::throughput::QueueId;
pub use crate::types::figures::{GroupFigures, Queue, Queues};
use crate::types::stream::DeadLetterCounts;
pub use crate::types::stream::{LIVE_FOR, Origin, ReaderId, Readers, origin_of, readers_of};
use crate::types::{list, sorted_set, stream};

/// The figures of these queues, and of the `max_groups` groups among them all that have the most
/// left to do. A queue that is gone, or whose records are inconsistent, is left out.
pub fn measure(
    ctx: &mut Context,
    ids: &[QueueId],
    max_groups: usize,
    readers: &Readers,
) -> Result<Queues> {
    let mut found = Queues::default();
    for id in ids {
        found
            .queues
            .extend(measure_any(ctx, id)?.map(|queue| Queue { name: printable(&id.key), ..queue }));
    }
    found.omitted_groups = keep_busiest_groups(&mut found.queues, max_groups);
    let mut dead_letters = DeadLetterCounts::default();
    for Queue { db, key, groups, .. } in &mut found.queues {
        ctx.select(*db as u8);
        for group in groups {
            ctx.attempt("queues", key, |ctx| {
                stream::measure_consumers(ctx, key, readers, group)?;
                dead_letters.count(ctx, key, group)
            })?;
        }
    }
    Ok(found)
}

/// The summaries of those of these queues that exist.
pub fn summarize(ctx: &mut Context, ids: &[QueueId]) -> Result<Vec<Summary>> {
    let found = ids.iter().filter_map(|id| measure_any(ctx, id).transpose());
    found.map(|queue| Ok(Summary::of(&queue?))).collect()
}

/// Returns how many groups it has dropped.
fn keep_busiest_groups(queues: &mut [Queue], limit: usize) -> u64 {
    let groups = queues.iter().flat_map(|queue| &queue.groups);
    let mut ranked = Vec::from_iter(groups.map(|group| Reverse(group.backlog)).zip(0..));
    ranked.sort_unstable();
    let Some(&first_dropped) = ranked.get(limit) else { return 0 };
    let mut places = 0..;
    for queue in queues {
        queue
            .groups
            .retain(|group| (Reverse(group.backlog), places.next().unwrap_or(0)) < first_dropped);
    }
    (ranked.len() - limit) as u64
}

fn measure_any(ctx: &mut Context, QueueId { db, key }: &QueueId) -> Result<Option<Queue>> {
    ctx.select(*db);
    let kind = ctx.attempt("queues", key, |ctx| keyspace::kind_of(ctx, key))?;
    kind.flatten().map_or(Ok(None), |kind| measure_one(ctx, kind, key))
}

/// The figures of one queue, but for those that cost most. `None` if its key has expired.
fn measure_one(ctx: &mut Context, kind: Kind, key: &Bytes) -> Result<Option<Queue>> {
    if !ctx.owns(key)? {
        return Ok(None);
    }
    let of_length = |length| Queue { length, ..Queue::default() };
    let figures = ctx.attempt("queues", key, |ctx| match kind {
        Kind::Stream => stream::measure(ctx, key),
        Kind::List => list::measure(ctx, key),
        Kind::SortedSet => Ok(sorted_set::length_of(ctx, key)?.map(of_length)),
        Kind::String | Kind::Hash | Kind::Set => Ok(None),
    })?;
    let (db, key, kind) = (ctx.db.into(), key.clone(), kind.name().to_owned());
    Ok(figures.flatten().map(|figures| Queue { db, key, kind, ..figures }))
}
