//! `MQ.SCHEDULE`, `MQ.CANCEL` and `MQ.SCHEDULED`.

use resp::Reply;

use super::{at_least, parse_page};
use crate::command::{Args, Context, Events};
use crate::error::{Error, Result};
use crate::keyspace;
use crate::time::Millis;
use crate::types::stream::handlers::write_array;
use crate::types::stream::header::Stream;
use crate::types::stream::id::{NewId, StreamId};

pub fn schedule(ctx: &mut Context, mut args: Args, reply: &mut Reply) -> Result<()> {
    let key = args.take()?;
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
    stream.schedule(ctx, Millis(at), words)?.write(reply);
    keyspace::save(ctx, &stream);
    Ok(ctx.notify(Events::STREAM, "mq-schedule", key)?)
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
    let (range, count) = parse_page(args)?;
    let stream = Stream::open(ctx, key)?;
    let messages = stream.iter().flat_map(|stream| stream.scheduled(&ctx.txn, range.clone()));
    write_array(ctx, reply, messages.take(count.unwrap_or(usize::MAX)), |it, reply| it.write(reply))
}
