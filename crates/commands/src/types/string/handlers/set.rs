//! Commands that replace or delete whole strings.

use resp::Reply;

use super::options::{Expiry, Options};
use super::write_value;
use crate::command::{Args, Context, Events, check_sizes};
use crate::error::{Error, Result};
use crate::keyspace::{self, Kind};
use crate::types::lifetime::{Lifetime, Unit};
use crate::types::string::condition::Comparison;
use crate::types::string::text::Text;

pub(super) fn set(ctx: &mut Context, mut args: Args, reply: &mut Reply) -> Result<()> {
    let (key, value) = (args.take()?, args.take()?);
    let options = Options::of_set(args)?;
    let lifetime = options.expiry.unwrap_or(Expiry::Persist).lifetime(ctx.now, &args)?;
    if options.get {
        let text = Text::open(ctx, key)?;
        write_value(ctx, text.as_ref(), reply)?;
    }
    match set_one(ctx, key, value, options, lifetime)? {
        _ if options.get => {}
        true => reply.ok(),
        false => reply.null(),
    }
    Ok(())
}

pub(super) fn setnx(ctx: &mut Context, mut args: Args, reply: &mut Reply) -> Result<()> {
    let (key, value) = (args.take()?, args.take()?);
    let options = Options { must_exist: Some(false), ..Options::default() };
    reply.integer(u8::from(set_one(ctx, key, value, options, Lifetime::Forever)?));
    Ok(())
}

pub(super) fn setex(ctx: &mut Context, args: Args, reply: &mut Reply) -> Result<()> {
    set_for(Unit::Seconds, ctx, args, reply)
}

pub(super) fn psetex(ctx: &mut Context, args: Args, reply: &mut Reply) -> Result<()> {
    set_for(Unit::Millis, ctx, args, reply)
}

fn set_for(unit: Unit, ctx: &mut Context, mut args: Args, reply: &mut Reply) -> Result<()> {
    let (key, time, value) = (args.take()?, args.take()?, args.take()?);
    let lifetime = Expiry::Time(unit, time).lifetime(ctx.now, &args)?;
    set_one(ctx, key, value, Options::default(), lifetime)?;
    reply.ok();
    Ok(())
}

pub(super) fn getset(ctx: &mut Context, mut args: Args, reply: &mut Reply) -> Result<()> {
    let (key, value) = (args.take()?, args.take()?);
    let text = Text::open(ctx, key)?;
    write_value(ctx, text.as_ref(), reply)?;
    set_one(ctx, key, value, Options::default(), Lifetime::Forever).map(drop)
}

pub(super) fn mset(ctx: &mut Context, args: Args, reply: &mut Reply) -> Result<()> {
    set_all(ctx, args.pairs()?, None, Lifetime::Forever)?;
    reply.ok();
    Ok(())
}

pub(super) fn msetnx(ctx: &mut Context, args: Args, reply: &mut Reply) -> Result<()> {
    reply.integer(u8::from(set_all(ctx, args.pairs()?, Some(false), Lifetime::Forever)?));
    Ok(())
}

pub(super) fn msetex(ctx: &mut Context, mut args: Args, reply: &mut Reply) -> Result<()> {
    let count = resp::parse_integer(args.take()?).filter(|it| (1..=i32::MAX.into()).contains(it));
    let count = count.ok_or_else(|| Error::new("ERR invalid numkeys value"))?;
    let words = args.take_many(2 * count as usize);
    let words = words.ok_or_else(|| Error::new("ERR wrong number of key-value pairs"))?;
    let options = Options::of_msetex(args)?;
    let lifetime = options.expiry.unwrap_or(Expiry::Persist).lifetime(ctx.now, &args)?;
    reply.integer(u8::from(set_all(ctx, words.as_chunks().0, options.must_exist, lifetime)?));
    Ok(())
}

pub(super) fn delex(ctx: &mut Context, args: Args, reply: &mut Reply) -> Result<()> {
    let (key, should_go) = match *args.rest() {
        [key] => (key, true),
        [key, option, operand] => (key, exists_and_matches(ctx, key, option, operand)?),
        _ => return Err(Error::arity("delex")),
    };
    reply.integer(u8::from(should_go && keyspace::delete(ctx, key)?));
    Ok(())
}

fn exists_and_matches(
    ctx: &mut Context,
    key: &[u8],
    option: &[u8],
    operand: &[u8],
) -> Result<bool> {
    let Some(kind) = keyspace::kind_of(ctx, key)? else { return Ok(false) };
    if kind != Kind::String {
        return Err(Error::new("ERR Key should be of string type if conditions are specified"));
    }
    let Some(comparison) = Comparison::of_option(option) else {
        return Err(Error::new("ERR Invalid condition. Use IFEQ, IFNE, IFDEQ, or IFDNE"));
    };
    let text = Text::open(ctx, key)?;
    comparison.holds(ctx, text.as_ref(), operand)
}

/// Returns whether the conditions among `options` held.
fn set_one(
    ctx: &mut Context,
    key: &[u8],
    value: &[u8],
    options: Options,
    lifetime: Lifetime,
) -> Result<bool> {
    let old = keyspace::header_of(ctx, key)?;
    if options.must_exist == Some(old.is_none()) {
        return Ok(false);
    }
    if let Some((comparison, operand)) = options.comparison {
        let text = Text::open(ctx, key)?;
        if !comparison.holds(ctx, text.as_ref(), operand)? {
            return Ok(false);
        }
    }
    if lifetime.is_over(ctx.expiry_time()) {
        keyspace::delete(ctx, key)?;
        return Ok(true);
    }
    Text::store(ctx, key, old.as_ref(), value, lifetime)?;
    ctx.notify(Events::STRING, "set", key)?;
    if let Lifetime::Until(_) = lifetime {
        ctx.notify(Events::GENERIC, "expire", key)?;
    }
    Ok(true)
}

/// Sets all the keys or none, and returns whether it did.
fn set_all(
    ctx: &mut Context,
    pairs: &[[&[u8]; 2]],
    must_exist: Option<bool>,
    lifetime: Lifetime,
) -> Result<bool> {
    if let Some(must_exist) = must_exist {
        for [key, _] in pairs {
            if keyspace::kind_of(ctx, key)?.is_some() != must_exist {
                return Ok(false);
            }
        }
    }
    for [key, value] in pairs {
        let old = keyspace::header_of(ctx, key)?;
        // Unlike `SET`, this stores a key whose time is over, and announces the deadline first.
        Text::store(ctx, key, old.as_ref(), value, lifetime)?;
        if let Lifetime::Until(_) = lifetime {
            ctx.notify(Events::GENERIC, "expire", key)?;
        }
        ctx.notify(Events::STRING, "set", key)?;
        check_sizes(ctx.txn.command_bytes(), ctx.notice_bytes)?;
    }
    Ok(true)
}
