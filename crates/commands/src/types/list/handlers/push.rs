//! `LPUSH`, `RPUSH`, `LPUSHX` and `RPUSHX`.

use resp::Reply;

use crate::command::{Args, Context};
use crate::error::Result;
use crate::types::list::elements::List;
use crate::types::list::end::End;

pub(super) fn push(ctx: &mut Context, mut args: Args, reply: &mut Reply, end: End) -> Result<()> {
    let list = List::open_or_create(ctx, args.take()?)?;
    reply.integer(extend(ctx, list, end, args.rest())?);
    Ok(())
}

pub(super) fn pushx(ctx: &mut Context, mut args: Args, reply: &mut Reply, end: End) -> Result<()> {
    let list = List::open(ctx, args.take()?)?;
    reply.integer(list.map_or(Ok(0), |list| extend(ctx, list, end, args.rest()))?);
    Ok(())
}

/// Returns the new length.
fn extend(ctx: &mut Context, mut list: List, end: End, elements: &[&[u8]]) -> Result<u64> {
    list.push(&mut ctx.txn, end, elements)?;
    let len = list.len();
    ctx.check_quota(list.name(), len)?;
    list.save(ctx, end.push_event())?;
    Ok(len)
}
