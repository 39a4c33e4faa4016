//! `SUNION`, `SINTER`, `SDIFF`, their `STORE` forms, and `SINTERCARD`.

use resp::Reply;

use super::write_each;
use crate::command::args::cardinality_limit;
use crate::command::{Args, Context};
use crate::error::{Error, Result};
use crate::types::set::Set;
use crate::types::set::combine::Combination;
use crate::types::set::combine::Operation::{self, Difference, Intersection, Union};

pub(super) fn sunion(ctx: &mut Context, args: Args, reply: &mut Reply) -> Result<()> {
    list(ctx, args, Union, reply)
}

pub(super) fn sinter(ctx: &mut Context, args: Args, reply: &mut Reply) -> Result<()> {
    list(ctx, args, Intersection, reply)
}

pub(super) fn sdiff(ctx: &mut Context, args: Args, reply: &mut Reply) -> Result<()> {
    list(ctx, args, Difference, reply)
}

fn list(ctx: &mut Context, args: Args, operation: Operation, reply: &mut Reply) -> Result<()> {
    let members = Combination::open(ctx, operation, args.rest())?.members(&ctx.txn)?;
    reply.set(members.len());
    write_each(ctx, members.len() as u64, members.into_iter().map(Ok), reply)
}

pub(super) fn sunionstore(ctx: &mut Context, args: Args, reply: &mut Reply) -> Result<()> {
    store(ctx, args, Union, reply)
}

pub(super) fn sinterstore(ctx: &mut Context, args: Args, reply: &mut Reply) -> Result<()> {
    store(ctx, args, Intersection, reply)
}

pub(super) fn sdiffstore(ctx: &mut Context, args: Args, reply: &mut Reply) -> Result<()> {
    store(ctx, args, Difference, reply)
}

fn store(ctx: &mut Context, mut args: Args, operation: Operation, reply: &mut Reply) -> Result<()> {
    let destination = args.take()?;
    let members = Combination::open(ctx, operation, args.rest())?.members(&ctx.txn)?;
    let event = match operation {
        Union => "sunionstore",
        Intersection => "sinterstore",
        Difference => "sdiffstore",
    };
    reply.integer(members.len());
    Set::store(ctx, destination, members, event)
}

pub(super) fn sintercard(ctx: &mut Context, mut args: Args, reply: &mut Reply) -> Result<()> {
    let count = resp::parse_integer(args.take()?).filter(|count| *count > 0);
    let count = count.ok_or_else(|| Error::new("ERR numkeys should be greater than 0"))?;
    let keys = args
        .take_many(count as usize)
        .ok_or_else(|| Error::new("ERR Number of keys can't be greater than number of args"))?;
    let limit = cardinality_limit(args)?;
    let combination = Combination::open(ctx, Intersection, keys)?;
    reply.integer(combination.count(&ctx.txn, limit)?);
    Ok(())
}
