//! Commands that set and show the deadlines of fields.

use resp::Reply;

use super::options::{Expire, Write, trailing_fields};
use super::{get, write_value};
use crate::command::{Args, Context};
use crate::error::Result;
use crate::types::hash::fields::Hash;
use crate::types::hash::layout::Field;
use crate::types::lifetime::{Lifetime, Unit};

/// What a reply says of each field.
const NO_FIELD: i8 = -2;
const NO_DEADLINE: i8 = -1;
const CONDITION_FAILED: i8 = 0;
const CHANGED: i8 = 1;
const DELETED: i8 = 2;

pub(super) fn hexpire(
    unit: Unit,
    ctx: &mut Context,
    mut args: Args,
    reply: &mut Reply,
) -> Result<()> {
    let found = Hash::open(ctx, args.take()?)?;
    let Expire { deadline, condition, names } = Expire::parse(unit, args, ctx.now)?;
    let lifetime = Lifetime::Until(deadline);
    let success = if lifetime.is_over(ctx.expiry_time()) { DELETED } else { CHANGED };
    reply.array(names.len());
    change_each(ctx, found, names, lifetime, |_, field| {
        let outcome = match field {
            None => NO_FIELD,
            Some(field) if condition.is_none_or(|it| it.holds(field.deadline, deadline)) => success,
            Some(_) => CONDITION_FAILED,
        };
        reply.integer(outcome);
        Ok(outcome == success)
    })
}

pub(super) fn hpersist(ctx: &mut Context, mut args: Args, reply: &mut Reply) -> Result<()> {
    let found = Hash::open(ctx, args.take()?)?;
    let names = trailing_fields(args)?;
    reply.array(names.len());
    change_each(ctx, found, names, Lifetime::Forever, |_, field| {
        let outcome = field.map_or(NO_FIELD, |it| it.deadline.map_or(NO_DEADLINE, |_| CHANGED));
        reply.integer(outcome);
        Ok(outcome == CHANGED)
    })
}

pub(super) fn hgetex(ctx: &mut Context, mut args: Args, reply: &mut Reply) -> Result<()> {
    let found = Hash::open(ctx, args.take()?)?;
    let Write { words: names, lifetime, .. } = Write::of_hgetex(args, ctx.now)?;
    reply.array(names.len());
    change_each(ctx, found, names, lifetime, |ctx, field| {
        write_value(ctx, field, reply)?;
        Ok(match lifetime {
            Lifetime::Keep => false,
            Lifetime::Forever => field.is_some_and(|field| field.deadline.is_some()),
            Lifetime::Until(_) => true,
        })
    })
}

/// Calls `choose` with the field of each name, and applies `lifetime` to the fields that it
/// chooses.
fn change_each(
    ctx: &mut Context,
    mut found: Option<Hash>,
    names: &[&[u8]],
    lifetime: Lifetime,
    mut choose: impl FnMut(&Context, Option<&Field>) -> Result<bool>,
) -> Result<()> {
    let mut event = None;
    for name in names {
        let field = get(ctx, found.as_ref(), name)?;
        let is_chosen = choose(ctx, field.as_ref())?;
        let (true, Some(hash), Some(field)) = (is_chosen, &mut found, field) else { continue };
        if lifetime.is_over(ctx.expiry_time()) {
            hash.remove(ctx, name)?;
            event = Some("hdel");
        } else {
            let deadline = lifetime.applied_to(field.deadline);
            hash.put(ctx, Field { deadline, ..field })?;
            event = Some(if deadline.is_some() { "hexpire" } else { "hpersist" });
        }
    }
    found.zip(event).map_or(Ok(()), |(hash, event)| hash.save_as(ctx, &[event]))
}

pub(super) fn httl(unit: Unit, ctx: &mut Context, mut args: Args, reply: &mut Reply) -> Result<()> {
    let hash = Hash::open(ctx, args.take()?)?;
    let names = trailing_fields(args)?;
    reply.array(names.len());
    for name in names {
        match get(ctx, hash.as_ref(), name)?.map(|field| field.deadline) {
            None => reply.integer(NO_FIELD),
            Some(None) => reply.integer(NO_DEADLINE),
            Some(Some(deadline)) => reply.integer(unit.rounded_up(deadline, ctx.now)),
        }
    }
    Ok(())
}
