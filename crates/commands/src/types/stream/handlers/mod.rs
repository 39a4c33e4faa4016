//! The stream commands. Each checks its arguments and its key in the order that Redis does, since
//! that decides which error a client sees.

mod acknowledge;
mod append;
mod claim;
mod delete;
mod groups;
mod info;
mod mq;
mod range;
mod read;
mod read_group;
mod reader;
mod rows;

use resp::Reply;

use super::group::Group;
use super::header::Stream;
use crate::command::{Context, Events};
use crate::error::{Error, Result};
pub(crate) use mq::COMMANDS as MQ_COMMANDS;
pub use read_group::readers_of;
pub(crate) use rows::COMMANDS;

/// A stream and one of its groups, if both exist.
fn find_group<'k>(
    ctx: &mut Context,
    key: &'k [u8],
    name: &[u8],
) -> Result<Option<(Stream<'k>, Group)>> {
    let Some(stream) = Stream::open(ctx, key)? else { return Ok(None) };
    Ok(stream.group(&ctx.txn, name)?.map(|group| (stream, group)))
}

fn open_group<'k>(ctx: &mut Context, key: &'k [u8], name: &[u8]) -> Result<(Stream<'k>, Group)> {
    find_group(ctx, key, name)?.ok_or_else(|| {
        Error::quoting("NOGROUP No such key '{}' or consumer group '{}'", &[key, name])
    })
}

/// As [`open_group`], for a write whose outcome depends on the group's policy.
fn open_with_policy<'k>(
    ctx: &mut Context,
    key: &'k [u8],
    name: &[u8],
) -> Result<(Stream<'k>, Group)> {
    let (mut stream, mut group) = open_group(ctx, key, name)?;
    stream.update_policy(ctx, &mut group)?;
    Ok((stream, group))
}

/// A group of a stream that is known to exist.
fn group_of(ctx: &Context, stream: &Stream, name: &[u8]) -> Result<Group> {
    stream.group(&ctx.txn, name)?.ok_or_else(|| {
        let template = "NOGROUP No such consumer group '{}' for key name '{}'";
        Error::quoting(template, &[name, stream.name])
    })
}

/// Notes that a consumer asks for entries, and announces one that is new.
fn register_poll(
    ctx: &mut Context,
    stream: &Stream,
    group: &mut Group,
    consumer: &[u8],
) -> Result<()> {
    if group.mark_seen(&mut ctx.txn, consumer, ctx.now)? {
        ctx.notify(Events::STREAM, "xgroup-createconsumer", stream.name)?;
    }
    Ok(())
}

/// For counts and idle times, where Redis takes a negative number as zero.
fn at_least_zero(number: i64) -> u64 {
    number.max(0).unsigned_abs()
}

/// A `COUNT` for which zero means no limit.
fn count_or_all(count: i64) -> usize {
    usize::try_from(count).ok().filter(|&count| count > 0).unwrap_or(usize::MAX)
}

/// Replies with an array of `items`, however many there turn out to be.
fn write_array<T>(
    ctx: &Context,
    reply: &mut Reply,
    items: impl IntoIterator<Item = Result<T>>,
    mut write: impl FnMut(T, &mut Reply) -> Result<()>,
) -> Result<()> {
    let (array, mut len) = (reply.open_array(), 0);
    for item in items {
        write(item?, reply)?;
        ctx.check_output(reply)?;
        len += 1;
    }
    reply.close_array(array, len);
    Ok(())
}
