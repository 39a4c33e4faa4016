//! The figures of each queue, which `/metrics` and `raftmq queues` both show.

use crate::command::{Context, DATABASES};
use crate::error::Result;
use crate::keyspace::{self, Kind};
use crate::printable::printable;
use crate::types::figures::GroupBudget;
pub use crate::types::figures::{GroupFigures, Queue, Queues};
use crate::types::{list, sorted_set, stream};

/// The figures of up to `limit` queues, and of up to `limit` groups among them all. A queue
/// whose records are inconsistent is left out.
pub fn measure(ctx: &mut Context, limit: usize) -> Result<Queues> {
    let mut found = Queues::default();
    let mut readable = Vec::new();
    for db in 0..DATABASES {
        ctx.select(db);
        let count = keyspace::queue_count(ctx);
        if let Some(count) = ctx.tolerate("queues", &[], count)? {
            found.omitted_queues += count;
            readable.push(db);
        }
    }
    let (mut remaining, mut groups) = (limit, GroupBudget { remaining: limit, omitted: 0 });
    let in_each_database = |kind| readable.iter().map(move |db| (kind, *db));
    for (kind, db) in Kind::QUEUES.into_iter().flat_map(in_each_database) {
        ctx.select(db);
        let mut start = Vec::new();
        while remaining > 0
            && let Some(name) = keyspace::queue_from(ctx, kind, &start)?
        {
            let queue =
                ctx.attempt("queues", &name, |ctx| measure_one(ctx, kind, &name, &mut groups))?;
            found.queues.extend(queue.flatten());
            found.omitted_queues = found.omitted_queues.saturating_sub(1);
            remaining -= 1;
            start = [&name[..], &[0]].concat();
        }
    }
    Ok(Queues { omitted_groups: groups.omitted, ..found })
}

/// The figures of one queue, or `None` if its key has expired.
fn measure_one(
    ctx: &mut Context,
    kind: Kind,
    name: &[u8],
    groups: &mut GroupBudget,
) -> Result<Option<Queue>> {
    let of_length = |length| Queue { length, ..Queue::default() };
    let figures = match kind {
        Kind::Stream => stream::measure(ctx, name, groups)?,
        Kind::List => list::length_of(ctx, name)?.map(of_length),
        Kind::SortedSet => sorted_set::length_of(ctx, name)?.map(of_length),
        Kind::String | Kind::Hash | Kind::Set => None,
    };
    let (db, name, kind) = (ctx.db.into(), printable(name), kind.name().to_owned());
    Ok(figures.map(|figures| Queue { db, name, kind, ..figures }))
}
