//! `ZUNION`, `ZINTER`, `ZDIFF`, their `STORE` forms, and `ZINTERCARD`.

use resp::Reply;

use super::Listing;
use crate::command::args::{cardinality_limit, is_keyword};
use crate::command::{Args, Context};
use crate::error::{Error, Result};
use crate::types::sorted_set::combine::Operation::{self, Difference, Intersection, Union};
use crate::types::sorted_set::combine::{Aggregate, Combination};
use crate::types::sorted_set::input::Input;
use crate::types::sorted_set::set::SortedSet;

pub(super) fn zunion(ctx: &mut Context, args: Args, reply: &mut Reply) -> Result<()> {
    list(ctx, args, Union, reply)
}

pub(super) fn zinter(ctx: &mut Context, args: Args, reply: &mut Reply) -> Result<()> {
    list(ctx, args, Intersection, reply)
}

pub(super) fn zdiff(ctx: &mut Context, args: Args, reply: &mut Reply) -> Result<()> {
    list(ctx, args, Difference, reply)
}

fn list(ctx: &mut Context, mut args: Args, operation: Operation, reply: &mut Reply) -> Result<()> {
    let mut combination = open_inputs(ctx, &mut args, operation)?;
    let mut with_scores = false;
    while !args.is_empty() {
        if args.flag("WITHSCORES") {
            with_scores = true;
        } else {
            parse_scoring(&mut args, &mut combination)?;
        }
    }
    let members = combination.members(&ctx.txn)?;
    Listing::new(with_scores, reply).write(ctx, members.into_iter().map(Ok), reply)
}

pub(super) fn zunionstore(ctx: &mut Context, args: Args, reply: &mut Reply) -> Result<()> {
    store(ctx, args, Union, reply)
}

pub(super) fn zinterstore(ctx: &mut Context, args: Args, reply: &mut Reply) -> Result<()> {
    store(ctx, args, Intersection, reply)
}

pub(super) fn zdiffstore(ctx: &mut Context, args: Args, reply: &mut Reply) -> Result<()> {
    store(ctx, args, Difference, reply)
}

fn store(ctx: &mut Context, mut args: Args, operation: Operation, reply: &mut Reply) -> Result<()> {
    let destination = args.take()?;
    let mut combination = open_inputs(ctx, &mut args, operation)?;
    while !args.is_empty() {
        parse_scoring(&mut args, &mut combination)?;
    }
    let members = combination.members(&ctx.txn)?;
    reply.integer(members.len());
    let event = match operation {
        Union => "zunionstore",
        Intersection => "zinterstore",
        Difference => "zdiffstore",
    };
    SortedSet::store(ctx, destination, members, event)
}

pub(super) fn zintercard(ctx: &mut Context, mut args: Args, reply: &mut Reply) -> Result<()> {
    let combination = open_inputs(ctx, &mut args, Intersection)?;
    let limit = cardinality_limit(args)?;
    reply.integer(combination.count(&ctx.txn, limit)?);
    Ok(())
}

/// Takes `numkeys key [key ...]`. Redis checks the keys' types before the options.
fn open_inputs<'a>(
    ctx: &mut Context,
    args: &mut Args<'a>,
    operation: Operation,
) -> Result<Combination<'a>> {
    let Ok(count @ 1..) = usize::try_from(args.take_integer()?) else {
        let command = args.whole()[0].to_ascii_lowercase();
        let message = "ERR at least 1 input key is needed for '{}' command";
        return Err(Error::quoting(message, &[&command]));
    };
    let keys = args.take_many(count).ok_or_else(Error::syntax)?;
    ctx.reserve_keys(keys.len())?;
    let inputs = keys.iter().map(|key| Input::open(ctx, key)).collect::<Result<_>>()?;
    Ok(Combination { operation, inputs, aggregate: Aggregate::Sum })
}

/// Takes one `WEIGHTS` or `AGGREGATE` option.
fn parse_scoring(args: &mut Args, combination: &mut Combination) -> Result<()> {
    if combination.operation == Difference {
        return Err(Error::syntax());
    }
    if args.flag("WEIGHTS") {
        let weights = args.take_many(combination.inputs.len()).ok_or_else(Error::syntax)?;
        for (input, weight) in combination.inputs.iter_mut().zip(weights) {
            input.weight = resp::parse_double(weight)
                .ok_or_else(|| Error::new("ERR weight value is not a float"))?;
        }
        return Ok(());
    }
    combination.aggregate = match args.option("AGGREGATE") {
        Some(name) if is_keyword(name, "SUM") => Aggregate::Sum,
        Some(name) if is_keyword(name, "MIN") => Aggregate::Min,
        Some(name) if is_keyword(name, "MAX") => Aggregate::Max,
        Some(name) if is_keyword(name, "COUNT") => Aggregate::Count,
        _ => return Err(Error::syntax()),
    };
    Ok(())
}
