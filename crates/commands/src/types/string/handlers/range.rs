//! Commands on part of a string.

use std::ops::Range;

use resp::Reply;

use crate::command::{Args, Context};
use crate::error::{Error, Result};
use crate::types::string::text::Text;

pub(super) fn append(ctx: &mut Context, mut args: Args, reply: &mut Reply) -> Result<()> {
    let (key, more) = (args.take()?, args.take()?);
    let mut text = Text::or_create(Text::open(ctx, key)?, ctx, key)?;
    text.write_at(ctx, text.len(), more)?;
    reply.integer(text.len());
    text.save_as(ctx, "append")
}

pub(super) fn setrange(ctx: &mut Context, mut args: Args, reply: &mut Reply) -> Result<()> {
    let (key, offset, bytes) = (args.take()?, args.take_integer()?, args.take()?);
    let offset = usize::try_from(offset).map_err(|_| Error::new("ERR offset is out of range"))?;
    let found = Text::open(ctx, key)?;
    if bytes.is_empty() {
        reply.integer(found.map_or(0, |text| text.len()));
        return Ok(());
    }
    let mut text = Text::or_create(found, ctx, key)?;
    text.write_at(ctx, offset, bytes)?;
    reply.integer(text.len());
    text.save_as(ctx, "setrange")
}

pub(super) fn getrange(ctx: &mut Context, mut args: Args, reply: &mut Reply) -> Result<()> {
    let (key, first, last) = (args.take()?, args.take_integer()?, args.take_integer()?);
    match Text::open(ctx, key)? {
        Some(text) => reply.bulk(text.read(ctx, span(first, last, text.len()))?),
        None => reply.bulk(""),
    }
    Ok(())
}

/// A negative position counts from the end. Unlike in a list, one before the start is the start.
fn span(first: i64, last: i64, len: usize) -> Range<usize> {
    if last < first && first < 0 {
        return 0..0;
    }
    let position = |index: i64| match index {
        0.. => len.min(index as usize),
        _ => len.saturating_sub(index.unsigned_abs() as usize),
    };
    let end = len.min(position(last) + 1);
    position(first).min(end)..end
}
