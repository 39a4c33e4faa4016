//! What monitoring shows of a stream and its groups.

use super::group::Group;
use super::header::Stream;
use super::lag::Extent;
use crate::command::Context;
use crate::error::Result;
use crate::printable::printable;
use crate::types::figures::{GroupBudget, GroupFigures, Queue};
use crate::types::footprint::{Footprint, RECORD_BYTES};

/// A stream's figures, less its name.
pub fn measure(ctx: &mut Context, name: &[u8], budget: &mut GroupBudget) -> Result<Option<Queue>> {
    let Some(stream) = Stream::open(ctx, name)? else { return Ok(None) };
    let extent = stream.extent(&ctx.txn)?;
    let mut groups = Vec::new();
    for item in stream.keys().group_names().items_from(&ctx.txn, b"").take(budget.remaining) {
        if let Some(group) = stream.group(&ctx.txn, &item?.0)? {
            groups.push(measure_group(ctx, &stream, &extent, &group)?);
        }
    }
    budget.remaining -= groups.len();
    budget.omitted += stream.meta.groups.saturating_sub(groups.len() as u64);
    let (length, scheduled) = (stream.meta.length, stream.meta.scheduled);
    let overdue_ms = stream.next_scheduled(&ctx.txn)?.map_or(0, |at| ctx.now.since(at));
    Ok(Some(Queue { length, groups, scheduled, overdue_ms, ..Queue::default() }))
}

fn measure_group(
    ctx: &Context,
    stream: &Stream,
    extent: &Extent,
    group: &Group,
) -> Result<GroupFigures> {
    Ok(GroupFigures {
        name: printable(&group.name),
        consumers: group.state.consumers,
        // `XINFO` may report no lag where entries were deleted, but alerts need a figure.
        lag: stream.waiting(&ctx.txn, extent, group)?,
        pending: group.state.pending,
        oldest_pending_ms: group.earliest_delivery(&ctx.txn)?.map_or(0, |at| ctx.now.since(at)),
        released: group.state.retries(),
        delayed: group.state.delayed,
        held: group.state.held,
        is_paused: group.state.is_paused,
        stuck: group.state.spent,
        timeouts: group.state.timeouts,
        dead_letters: group.state.dead_letters,
    })
}

pub(crate) fn footprint(ctx: &mut Context, key: &[u8]) -> Result<Option<Footprint>> {
    Ok(Stream::open(ctx, key)?.map(|Stream { meta, .. }| {
        let entries = (meta.length + meta.scheduled).saturating_mul(meta.entry_bytes);
        Footprint { encoding: "stream", element_bytes: entries + meta.chunks * RECORD_BYTES }
    }))
}
