//! Strings as counters. A missing one counts from zero, and a change keeps the deadline.

use resp::Reply;

use crate::command::{Args, Context};
use crate::error::{Error, Result};
use crate::types::long_double::LongDouble;
use crate::types::string::text::Text;

pub(super) fn incr(ctx: &mut Context, mut args: Args, reply: &mut Reply) -> Result<()> {
    add(ctx, args.take()?, 1, reply)
}

pub(super) fn decr(ctx: &mut Context, mut args: Args, reply: &mut Reply) -> Result<()> {
    add(ctx, args.take()?, -1, reply)
}

pub(super) fn incrby(ctx: &mut Context, mut args: Args, reply: &mut Reply) -> Result<()> {
    add(ctx, args.take()?, args.take_integer()?, reply)
}

pub(super) fn decrby(ctx: &mut Context, mut args: Args, reply: &mut Reply) -> Result<()> {
    let (key, increment) = (args.take()?, args.take_integer()?.checked_neg());
    add(ctx, key, increment.ok_or_else(|| Error::new("ERR decrement would overflow"))?, reply)
}

fn add(ctx: &mut Context, key: &[u8], increment: i64, reply: &mut Reply) -> Result<()> {
    let found = Text::open(ctx, key)?;
    let sum = integer_in(ctx, found.as_ref())?.checked_add(increment);
    let sum = sum.ok_or_else(Error::integer_overflow)?;
    reply.integer(sum);
    let mut text = Text::or_create(found, ctx, key)?;
    text.replace(ctx, itoa::Buffer::new().format(sum).as_bytes())?;
    text.save_as(ctx, "incrby")
}

pub(super) fn incrbyfloat(ctx: &mut Context, mut args: Args, reply: &mut Reply) -> Result<()> {
    let (key, increment) = (args.take()?, args.take()?);
    let found = Text::open(ctx, key)?;
    let increment = LongDouble::parse(increment).ok_or_else(Error::not_a_float)?;
    let sum = float_in(ctx, found.as_ref())?.incremented(increment)?.to_string();
    reply.bulk(&sum);
    let mut text = Text::or_create(found, ctx, key)?;
    text.replace(ctx, sum.as_bytes())?;
    text.save_as(ctx, "incrbyfloat")
}

pub(super) fn integer_in(ctx: &Context, text: Option<&Text>) -> Result<i64> {
    let Some(text) = text else { return Ok(0) };
    text.number(ctx, resp::parse_integer)?.ok_or_else(Error::not_an_integer)
}

pub(super) fn float_in(ctx: &Context, text: Option<&Text>) -> Result<LongDouble> {
    let Some(text) = text else { return Ok(LongDouble::ZERO) };
    text.number(ctx, LongDouble::parse)?.ok_or_else(Error::not_a_float)
}
