//! `MQ.SCHEDULE`, `MQ.CANCEL` and `MQ.SCHEDULED`.

use resp::Reply;

use super::{at_least, check_format, parse_page};
use crate::command::{Args, Context, Events};
use crate::error::{Error, Result};
use crate::keyspace::{self, Meta};
use crate::time::Millis;
use crate::types::stream::handlers::write_array;
use crate::types::stream::header::Stream;
use crate::types::stream::id::{NewId, StreamId};
use crate::types::stream::idempotence::Identity;

/// Goes before a producer's name, so that what it schedules is not taken for what it appends.
const SCHEDULING_PRODUCER: &[u8] = b"\0mq.schedule\0";

pub fn schedule(ctx: &mut Context, mut args: Args, reply: &mut Reply) -> Result<()> {
    let key = args.take()?;
    let idmp = if args.flag("IDMP") { Some((args.take()?, args.take()?)) } else { None };
    if let Some((producer, message)) = idmp {
        check_format(ctx, "IDMP needs")?;
        if producer.is_empty() || message.is_empty() {
            return Err(Error::new("ERR IDMP needs a producer and an id that are not empty"));
        }
    }
    let at = if let Some(delay) = args.option("IN") {
        ctx.now.0 + at_least(0, delay, "IN")?
    } else if let Some(time) = args.option("AT") {
        at_least(0, time, "AT")?
    } else {
        return Err(Error::new("ERR syntax error, expected IN ms or AT unix-ms after the key"));
    };
    if i64::try_from(at).is_err() {
        return Err(Error::new("ERR IN is out of range"));
    }
    let words = args.pairs()?.as_flattened();
    let mut stream = Stream::open(ctx, key)?.map_or_else(|| keyspace::create(ctx, key), Ok)?;
    // A stream that has run out of ids could never append the message.
    NewId::Generated.resolve(stream.meta.last_id, ctx.now)?;

    let producer = idmp.map(|(producer, _)| [SCHEDULING_PRODUCER, producer].concat());
    let identity = producer
        .as_deref()
        .zip(idmp)
        .map(|(producer, (_, message))| Identity { producer, message: message.into() });
    stream.forget_expired(&mut ctx.txn, ctx.now)?;
    let recognise = |identity| stream.recognise(&mut ctx.txn, identity, ctx.now);
    let handle = match identity.as_ref().map_or(Ok(None), recognise)? {
        Some(handle) => handle,
        None => {
            let handle = stream.schedule(ctx, Millis(at), words)?;
            if let Some(identity) = &identity {
                // No entry that `XADD *` makes has so high a sequence number.
                let sent = StreamId { ms: ctx.now.0, seq: handle.seq | 1 << 63 };
                stream.remember(&mut ctx.txn, identity, sent, Some(handle))?;
            }
            ctx.check_quota(key, stream.meta.queue_length())?;
            ctx.notify(Events::STREAM, "mq-schedule", key)?;
            handle
        }
    };
    keyspace::save(ctx, &stream);
    handle.write(reply);
    Ok(())
}

pub fn cancel(ctx: &mut Context, mut args: Args, reply: &mut Reply) -> Result<()> {
    let (key, text) = (args.take()?, args.take()?);
    let handle = StreamId::parse(text.trim_ascii()).ok().filter(|_| text.contains(&b'-'));
    let handle = handle
        .ok_or_else(|| Error::new("ERR invalid handle; use one that MQ.SCHEDULE returned"))?;
    let mut cancelled = false;
    if let Some(mut stream) = Stream::open(ctx, key)?
        && stream.cancel(&mut ctx.txn, handle)?
    {
        cancelled = true;
        keyspace::save(ctx, &stream);
        ctx.notify(Events::STREAM, "mq-cancel", key)?;
    }
    reply.integer(u8::from(cancelled));
    Ok(())
}

/// Replies with `[handle, [field, value, …]]` for each, as `XRANGE` does for entries.
pub fn scheduled(ctx: &mut Context, mut args: Args, reply: &mut Reply) -> Result<()> {
    let key = args.take()?;
    let (range, count) = parse_page(&mut args)?;
    args.finish()?;
    let stream = Stream::open(ctx, key)?;
    let messages = stream.iter().flat_map(|stream| stream.scheduled(&ctx.txn, range.clone()));
    write_array(ctx, reply, messages.take(count.unwrap_or(usize::MAX)), |it, reply| it.write(reply))
}
