//! Commands that set and delete fields.

use resp::Reply;

use super::options::{Write, trailing_fields};
use super::{get, write_value};
use crate::command::{Args, Context};
use crate::error::{Error, Result};
use crate::types::hash::fields::Hash;
use crate::types::hash::layout::Field;
use crate::types::lifetime::Lifetime;
use crate::types::long_double::LongDouble;

pub(super) fn hset(ctx: &mut Context, args: Args, reply: &mut Reply) -> Result<()> {
    reply.integer(set_pairs(ctx, args)?);
    Ok(())
}

pub(super) fn hmset(ctx: &mut Context, args: Args, reply: &mut Reply) -> Result<()> {
    set_pairs(ctx, args)?;
    reply.ok();
    Ok(())
}

/// Returns how many of the fields are new.
fn set_pairs(ctx: &mut Context, mut args: Args) -> Result<u64> {
    let (key, pairs) = (args.take()?, args.pairs()?);
    let mut hash = Hash::or_create(Hash::open(ctx, key)?, ctx, key)?;
    let mut added = 0;
    for [name, value] in pairs {
        added += u64::from(hash.put(ctx, Field::new(name, value, None))?);
    }
    hash.save_as(ctx, &["hset"])?;
    Ok(added)
}

pub(super) fn hsetnx(ctx: &mut Context, mut args: Args, reply: &mut Reply) -> Result<()> {
    let (key, name, value) = (args.take()?, args.take()?, args.take()?);
    let found = Hash::open(ctx, key)?;
    let is_free = get(ctx, found.as_ref(), name)?.is_none();
    reply.integer(u8::from(is_free));
    if is_free {
        let mut hash = Hash::or_create(found, ctx, key)?;
        hash.put(ctx, Field::new(name, value, None))?;
        hash.save_as(ctx, &["hset"])?;
    }
    Ok(())
}

pub(super) fn hsetex(ctx: &mut Context, mut args: Args, reply: &mut Reply) -> Result<()> {
    let key = args.take()?;
    let Write { words, must_exist, lifetime } = Write::of_hsetex(args, ctx.now)?;
    let (found, pairs) = (Hash::open(ctx, key)?, words.as_chunks::<2>().0);
    if let Some(must_exist) = must_exist {
        for [name, _] in pairs {
            if get(ctx, found.as_ref(), name)?.is_some() != must_exist {
                reply.integer(0);
                return Ok(());
            }
        }
    }
    reply.integer(1);

    let mut hash = Hash::or_create(found, ctx, key)?;
    if lifetime.is_over(ctx.expiry_time()) {
        for [name, _] in pairs {
            hash.remove(ctx, name)?;
        }
        return hash.save_as(ctx, &["hset", "hdel"]);
    }
    for [name, value] in pairs {
        let old = if lifetime == Lifetime::Keep { hash.get(ctx, name)? } else { None };
        let deadline = lifetime.applied_to(old.and_then(|old| old.deadline));
        hash.put(ctx, Field::new(name, value, deadline))?;
    }
    match lifetime {
        Lifetime::Until(_) => hash.save_as(ctx, &["hset", "hexpire"]),
        Lifetime::Keep | Lifetime::Forever => hash.save_as(ctx, &["hset"]),
    }
}

pub(super) fn hincrby(ctx: &mut Context, mut args: Args, reply: &mut Reply) -> Result<()> {
    let (key, name, increment) = (args.take()?, args.take()?, args.take_integer()?);
    update_number(ctx, key, name, "hincrby", |old| {
        let old = resp::parse_integer(old)
            .ok_or_else(|| Error::new("ERR hash value is not an integer"))?;
        let sum = old.checked_add(increment).ok_or_else(Error::integer_overflow)?;
        reply.integer(sum);
        Ok(sum.to_string())
    })
}

pub(super) fn hincrbyfloat(ctx: &mut Context, mut args: Args, reply: &mut Reply) -> Result<()> {
    let (key, name) = (args.take()?, args.take()?);
    let increment = LongDouble::parse(args.take()?).ok_or_else(Error::not_a_float)?;
    if !increment.is_finite() {
        return Err(Error::new("ERR value is NaN or Infinity"));
    }
    update_number(ctx, key, name, "hincrbyfloat", |old| {
        let old =
            LongDouble::parse(old).ok_or_else(|| Error::new("ERR hash value is not a float"))?;
        let sum = old.incremented(increment)?.to_string();
        reply.bulk(&sum);
        Ok(sum)
    })
}

/// A missing field counts from zero, and one that exists keeps its deadline.
fn update_number(
    ctx: &mut Context,
    key: &[u8],
    name: &[u8],
    event: &str,
    update: impl FnOnce(&[u8]) -> Result<String>,
) -> Result<()> {
    let mut hash = Hash::or_create(Hash::open(ctx, key)?, ctx, key)?;
    let old = hash.get(ctx, name)?.unwrap_or_else(|| Field::new(name, b"0", None));
    let value = update(&old.value)?.into();
    hash.put(ctx, Field { value, ..old })?;
    hash.save_as(ctx, &[event])
}

pub(super) fn hdel(ctx: &mut Context, mut args: Args, reply: &mut Reply) -> Result<()> {
    let found = Hash::open(ctx, args.take()?)?;
    let deleted = delete_each(ctx, found, args.rest(), |_, _| Ok(()))?;
    reply.integer(deleted);
    Ok(())
}

pub(super) fn hgetdel(ctx: &mut Context, mut args: Args, reply: &mut Reply) -> Result<()> {
    let found = Hash::open(ctx, args.take()?)?;
    let names = trailing_fields(args)?;
    reply.array(names.len());
    delete_each(ctx, found, names, |ctx, field| write_value(ctx, field, reply)).map(drop)
}

/// Deletes the named fields, calls `each` with what each name held, and returns how many existed.
fn delete_each(
    ctx: &mut Context,
    mut found: Option<Hash>,
    names: &[&[u8]],
    mut each: impl FnMut(&Context, Option<&Field>) -> Result<()>,
) -> Result<u64> {
    let mut deleted = 0;
    for name in names {
        let field = found.as_mut().map_or(Ok(None), |hash| hash.remove(ctx, name))?;
        deleted += u64::from(field.is_some());
        each(ctx, field.as_ref())?;
    }
    if let Some(hash) = found.filter(|_| deleted > 0) {
        hash.save_as(ctx, &["hdel"])?;
    }
    Ok(deleted)
}
