//! `MQ.NACK`, `MQ.PAUSE`, `MQ.RESUME`, `MQ.HELD`, `MQ.PEEK` and `MQ.PURGE`.

use std::time::Duration;

use bytes::Bytes;
use resp::Reply;

use super::{at_least, check_format, parse_page};
use crate::command::{Args, Context, Events};
use crate::error::{Error, Result};
use crate::keyspace;
use crate::limits::MAX_REASON_BYTES;
use crate::types::stream::finder::Finder;
use crate::types::stream::handlers::{open_group, open_with_policy, write_array};
use crate::types::stream::id::StreamId;
use crate::types::stream::record::{Cause, FATAL_COUNT};

#[derive(Default)]
struct Nack {
    delay: Option<u64>,
    is_fatal: bool,
    reason: Option<Bytes>,
}

impl Nack {
    fn parse(mut args: Args) -> Result<Self> {
        let mut nack = Self::default();
        while !args.is_empty() {
            if let Some(delay) = args.option("DELAY") {
                nack.delay = Some(at_least(0, delay, "DELAY")?);
            } else if let Some(text) = args.option("REASON") {
                nack.reason = Some(Bytes::copy_from_slice(shortened(text)));
            } else if args.flag("FATAL") {
                nack.is_fatal = true;
            } else {
                return Err(Error::new(
                    "ERR syntax error, expected DELAY ms, FATAL or REASON text",
                ));
            }
        }
        if nack.is_fatal && nack.delay.is_some() {
            return Err(Error::new("ERR FATAL means that there is no retry, so it takes no DELAY"));
        }
        Ok(nack)
    }
}

/// Text that is UTF-8 stays so.
fn shortened(text: &[u8]) -> &[u8] {
    let most = text.len().min(MAX_REASON_BYTES);
    &text[..str::from_utf8(text).map_or(most, |text| text.floor_char_boundary(most))]
}

pub fn nack(ctx: &mut Context, mut args: Args, reply: &mut Reply) -> Result<()> {
    let (key, name, id) = (args.take()?, args.take()?, StreamId::parse(args.take()?)?);
    let Nack { delay, is_fatal, reason } = Nack::parse(args)?;
    check_format(ctx, "MQ.NACK needs")?;
    let (mut stream, mut group) = open_with_policy(ctx, key, name)?;
    let Some(earlier) = group.delivery(&ctx.txn, id)? else {
        reply.integer(0);
        return Ok(());
    };
    let mut released = group.release(&match is_fatal {
        true if group.is_spent(FATAL_COUNT) => earlier.given_up().failed(Cause::Fatal, reason),
        true => {
            return Err(Error::new("ERR the group has no DEADLETTER, the stream for what fails"));
        }
        // Only a dead letter needs the text.
        false => earlier.failed(Cause::Failed, reason.filter(|_| group.is_spent(earlier.count))),
    });
    if !released.spent {
        let usual = group.policy().delay_after(earlier.count).ok_or_else(|| {
            Error::new("ERR the group has no ACKWAIT, so its readers would not get the retry")
        })?;
        let due = ctx.now + Duration::from_millis(delay.unwrap_or(usual));
        released.due = Some(due).filter(|due| *due > ctx.now);
    }
    group.assign(&mut ctx.txn, &[id], &released)?;
    stream.move_dead_letters_now(ctx, &mut group, 1)?;
    stream.save_group(ctx, &mut group)?;
    ctx.touch(key);
    reply.integer(1);
    Ok(())
}

pub fn set_paused(
    ctx: &mut Context,
    mut args: Args,
    is_paused: bool,
    reply: &mut Reply,
) -> Result<()> {
    check_format(ctx, "pausing needs")?;
    let (mut stream, mut group) = open_group(ctx, args.take()?, args.take()?)?;
    if group.state.is_paused != is_paused {
        group.state.is_paused = is_paused;
        stream.save_group(ctx, &mut group)?;
        ctx.touch(stream.name);
        ctx.notify(Events::STREAM, if is_paused { "mq-pause" } else { "mq-resume" }, stream.name)?;
    }
    reply.ok();
    Ok(())
}

/// Replies with `[id, deliveries]` for each.
pub fn held(ctx: &mut Context, mut args: Args, reply: &mut Reply) -> Result<()> {
    let (key, name) = (args.take()?, args.take()?);
    let (range, count) = parse_page(&mut args)?;
    args.finish()?;
    let (_, group) = open_group(ctx, key, name)?;
    let held = group.held_with_deliveries(&ctx.txn, range).take(count.unwrap_or(usize::MAX));
    write_array(ctx, reply, held, |(id, deliveries), reply| {
        reply.array(2);
        id.write(reply);
        reply.integer(deliveries);
        Ok(())
    })
}

pub fn peek(ctx: &mut Context, mut args: Args, reply: &mut Reply) -> Result<()> {
    let (stream, group) = open_group(ctx, args.take()?, args.take()?)?;
    match Finder::new(&stream, &group, &ctx.txn).entry(StreamId::parse(args.take()?)?)? {
        Some(entry) => entry.write(reply)?,
        None => reply.null(),
    }
    Ok(())
}

pub fn purge(ctx: &mut Context, mut args: Args, reply: &mut Reply) -> Result<()> {
    let (mut stream, mut group) = open_group(ctx, args.take()?, args.take()?)?;
    let dropped = stream.purge(&mut ctx.txn, &mut group)?;
    if dropped > 0 {
        stream.save_group(ctx, &mut group)?;
        keyspace::save(ctx, &stream);
        ctx.note_removal();
        ctx.notify(Events::STREAM, "mq-purge", stream.name)?;
    }
    reply.integer(dropped);
    Ok(())
}

pub fn replayed(ctx: &mut Context, mut args: Args, reply: &mut Reply) -> Result<()> {
    let (_, group) = open_group(ctx, args.take()?, args.take()?)?;
    reply.integer(group.state.replayed);
    Ok(())
}
