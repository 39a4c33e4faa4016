//! Reading a stream by id.

use resp::Reply;
use store::Direction;

use super::{count_or_all, write_array};
use crate::command::args::integer;
use crate::command::{Args, Context};
use crate::error::Result;
use crate::types::stream::header::Stream;
use crate::types::stream::id::StreamId;

pub fn xlen(ctx: &mut Context, mut args: Args, reply: &mut Reply) -> Result<()> {
    reply.integer(Stream::open(ctx, args.take()?)?.map_or(0, |stream| stream.meta.length));
    Ok(())
}

pub fn xrange(ctx: &mut Context, args: Args, reply: &mut Reply) -> Result<()> {
    range(ctx, args, reply, Direction::Forward)
}

pub fn xrevrange(ctx: &mut Context, args: Args, reply: &mut Reply) -> Result<()> {
    range(ctx, args, reply, Direction::Backward)
}

fn range(ctx: &mut Context, mut args: Args, reply: &mut Reply, direction: Direction) -> Result<()> {
    let (key, from, to) = (args.take()?, args.take()?, args.take()?);
    let (start, end) = if direction == Direction::Forward { (from, to) } else { (to, from) };
    let ids = StreamId::parse_start(start)?..=StreamId::parse_end(end)?;
    let mut count = i64::MAX;
    while let Some(value) = args.option("COUNT") {
        count = integer(value)?;
    }
    args.finish()?;

    match Stream::open(ctx, key)? {
        None => reply.array(0),
        Some(_) if count <= 0 => reply.null_array(),
        Some(stream) => {
            let entries = stream.entries(&ctx.txn, ids, direction).take(count_or_all(count));
            write_array(ctx, reply, entries, |entry, reply| entry.write(reply))?;
        }
    }
    Ok(())
}
