//! Commands that give a whole string, or a fact about it.

use resp::Reply;

use super::options::{Expiry, Options};
use super::{lifetime_event, write_value};
use crate::command::{Args, Context, Events};
use crate::error::Result;
use crate::keyspace;
use crate::types::string::text::Text;
use crate::types::string::{condition, value_of};

pub(super) fn get(ctx: &mut Context, mut args: Args, reply: &mut Reply) -> Result<()> {
    let text = Text::open(ctx, args.take()?)?;
    write_value(ctx, text.as_ref(), reply)
}

pub(super) fn mget(ctx: &mut Context, args: Args, reply: &mut Reply) -> Result<()> {
    reply.array(args.rest().len());
    for key in args.rest() {
        match value_of(ctx, key)? {
            Some(value) => reply.bulk(value),
            None => reply.null(),
        }
        ctx.check_output(reply)?;
    }
    Ok(())
}

pub(super) fn getex(ctx: &mut Context, mut args: Args, reply: &mut Reply) -> Result<()> {
    let key = args.take()?;
    let expiry = Options::of_getex(args)?.expiry.unwrap_or(Expiry::KeepTtl);
    let text = Text::open(ctx, key)?;
    write_value(ctx, text.as_ref(), reply)?;
    let Some(mut text) = text else { return Ok(()) };
    let lifetime = expiry.lifetime(ctx.now, &args)?;
    if lifetime.is_over(ctx.expiry_time()) {
        keyspace::delete(ctx, key)?;
    } else if let Some(event) = lifetime_event(lifetime, text.deadline()) {
        text.set_lifetime(ctx, lifetime)?;
        text.save(ctx);
        ctx.notify(Events::GENERIC, event, key)?;
    }
    Ok(())
}

pub(super) fn getdel(ctx: &mut Context, mut args: Args, reply: &mut Reply) -> Result<()> {
    let key = args.take()?;
    let text = Text::open(ctx, key)?;
    write_value(ctx, text.as_ref(), reply)?;
    keyspace::delete(ctx, key).map(drop)
}

pub(super) fn strlen(ctx: &mut Context, mut args: Args, reply: &mut Reply) -> Result<()> {
    reply.integer(Text::open(ctx, args.take()?)?.map_or(0, |text| text.len()));
    Ok(())
}

pub(super) fn digest(ctx: &mut Context, mut args: Args, reply: &mut Reply) -> Result<()> {
    match Text::open(ctx, args.take()?)? {
        Some(text) => reply.bulk(condition::digest(&text.value(ctx)?)),
        None => reply.null(),
    }
    Ok(())
}
