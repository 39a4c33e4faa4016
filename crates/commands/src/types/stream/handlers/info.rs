//! The subcommands of `XINFO`.

use bytes::Bytes;
use resp::Reply;
use store::Direction;

use super::{count_or_all, group_of, write_array};
use crate::command::args::{integer, is_keyword};
use crate::command::{Args, Context};
use crate::error::{Error, Result};
use crate::types::stream::group::{Consumer, Group};
use crate::types::stream::header::Stream;
use crate::types::stream::id::StreamId;
use crate::types::stream::record::Pending;

/// How many entries each list in `XINFO STREAM FULL` has, unless `COUNT` says otherwise.
const DEFAULT_FULL_COUNT: usize = 10;

pub fn stream(ctx: &mut Context, mut args: Args, reply: &mut Reply) -> Result<()> {
    let stream = Stream::open_existing(ctx, args.take()?)?;
    let full_count = match args.rest() {
        [] => None,
        [full] if is_keyword(full, "FULL") => Some(DEFAULT_FULL_COUNT),
        [full, option, count] if is_keyword(full, "FULL") && is_keyword(option, "COUNT") => {
            let count = integer(count)?;
            Some(if count < 0 { DEFAULT_FULL_COUNT } else { count_or_all(count) })
        }
        _ => return Err(Error::subcommand_syntax(args.whole())),
    };
    let (header, extent) = (&stream.meta, stream.extent(&ctx.txn)?);
    let tracked = stream.tracked_messages(&ctx.txn, ctx.now)?;

    reply.map(if full_count.is_some() { 15 } else { 16 });
    field(reply, "length").integer(header.length);
    field(reply, "radix-tree-keys").integer(header.chunks);
    field(reply, "radix-tree-nodes").integer(header.chunks + 1);
    header.last_id.write(field(reply, "last-generated-id"));
    header.max_deleted_id.write(field(reply, "max-deleted-entry-id"));
    field(reply, "entries-added").integer(header.entries_added);
    extent.first_id.write(field(reply, "recorded-first-entry-id"));
    field(reply, "idmp-duration").integer(header.idempotence.seconds());
    field(reply, "idmp-maxsize").integer(header.idempotence.max_messages());
    field(reply, "pids-tracked").integer(tracked.producers);
    field(reply, "iids-tracked").integer(tracked.messages);
    field(reply, "iids-added").integer(header.idempotence.added);
    field(reply, "iids-duplicates").integer(header.idempotence.duplicates);

    if let Some(count) = full_count {
        let entries = stream.entries(&ctx.txn, StreamId::ALL, Direction::Forward).take(count);
        write_array(ctx, field(reply, "entries"), entries, |entry, reply| entry.write(reply))?;
        let groups = stream.groups(&ctx.txn)?.into_iter().map(Ok);
        return write_array(ctx, field(reply, "groups"), groups, |group, reply| {
            write_full_group(ctx, &group, stream.lag(&ctx.txn, &extent, &group)?, count, reply)
        });
    }
    field(reply, "groups").integer(header.groups);
    for (name, end) in [("first-entry", Direction::Forward), ("last-entry", Direction::Backward)] {
        match stream.entries(&ctx.txn, StreamId::ALL, end).next() {
            Some(entry) => entry?.write(field(reply, name))?,
            None => field(reply, name).null(),
        }
    }
    Ok(())
}

pub fn groups(ctx: &mut Context, mut args: Args, reply: &mut Reply) -> Result<()> {
    let stream = Stream::open_existing(ctx, args.take()?)?;
    let extent = stream.extent(&ctx.txn)?;
    write_array(ctx, reply, stream.groups(&ctx.txn)?.into_iter().map(Ok), |group, reply| {
        reply.map(6);
        field(reply, "name").bulk(&group.name);
        field(reply, "consumers").integer(group.state.consumers);
        field(reply, "pending").integer(group.state.pending);
        write_progress(&group, stream.lag(&ctx.txn, &extent, &group)?, reply);
        Ok(())
    })
}

pub fn consumers(ctx: &mut Context, mut args: Args, reply: &mut Reply) -> Result<()> {
    let stream = Stream::open_existing(ctx, args.take()?)?;
    let group = group_of(ctx, &stream, args.take()?)?;
    write_array(ctx, reply, group.consumers(&ctx.txn), |(name, consumer), reply| {
        reply.map(4);
        field(reply, "name").bulk(name);
        field(reply, "pending").integer(consumer.pending);
        field(reply, "idle").integer(ctx.now.since(consumer.last_seen()));
        let inactive = consumer.last_active().map(|active| ctx.now.since(active));
        field(reply, "inactive").integer(inactive.map_or(-1, i128::from));
        Ok(())
    })
}

fn write_full_group(
    ctx: &Context,
    group: &Group,
    lag: Option<u64>,
    count: usize,
    reply: &mut Reply,
) -> Result<()> {
    reply.map(8);
    field(reply, "name").bulk(&group.name);
    write_progress(group, lag, reply);
    field(reply, "pel-count").integer(group.state.pending);
    field(reply, "nacked-count").integer(group.state.released);
    let pending = group.pending(&ctx.txn, StreamId::ALL).take(count);
    write_array(ctx, field(reply, "pending"), pending, |Pending { id, delivery }, reply| {
        reply.array(4);
        id.write(reply);
        reply.bulk(delivery.owner.unwrap_or_default());
        reply.integer(delivery.at.0);
        reply.integer(delivery.count);
        Ok(())
    })?;
    write_array(ctx, field(reply, "consumers"), group.consumers(&ctx.txn), |consumer, reply| {
        write_full_consumer(ctx, group, consumer, count, reply)
    })
}

fn write_full_consumer(
    ctx: &Context,
    group: &Group,
    (name, consumer): (Bytes, Consumer),
    count: usize,
    reply: &mut Reply,
) -> Result<()> {
    reply.map(5);
    field(reply, "name").bulk(&name);
    field(reply, "seen-time").integer(consumer.last_seen().0);
    field(reply, "active-time").integer(consumer.last_active().map_or(-1, |at| i128::from(at.0)));
    field(reply, "pel-count").integer(consumer.pending);
    let pending = group.pending_of(&ctx.txn, &name, StreamId::ALL).take(count);
    write_array(ctx, field(reply, "pending"), pending, |Pending { id, delivery }, reply| {
        reply.array(3);
        id.write(reply);
        reply.integer(delivery.at.0);
        reply.integer(delivery.count);
        Ok(())
    })
}

/// Writes three fields.
fn write_progress(group: &Group, lag: Option<u64>, reply: &mut Reply) {
    let state = &group.state;
    state.last_delivered.write(field(reply, "last-delivered-id"));
    for (name, value) in [("entries-read", state.entries_read), ("lag", lag)] {
        match value {
            Some(value) => field(reply, name).integer(value),
            None => field(reply, name).null(),
        }
    }
}

/// Writes the name of a field, whose value must follow.
fn field<'r>(reply: &'r mut Reply, name: &str) -> &'r mut Reply {
    reply.bulk(name);
    reply
}
