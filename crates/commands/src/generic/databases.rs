//! Commands on whole databases.

use resp::Reply;

use crate::command::{Args, Command, Context, DATABASES, Flags, Handler};
use crate::error::{Error, Result};
use crate::keyspace::{self, parse_database};

pub(crate) const COMMANDS: &[Command] = &[
    Command {
        name: "dbsize",
        arity: 1,
        flags: Flags::FAST_READ,
        summary: "Counts the keys in the selected database.",
        handler: Handler::Data(dbsize),
        ..Command::DEFAULT
    },
    Command {
        name: "flushdb",
        arity: -1,
        flags: Flags::WRITE.union(Flags::DANGEROUS),
        syntax: "[ASYNC | SYNC]",
        summary: "Empties the selected database.",
        handler: Handler::Data(flushdb),
        ..Command::DEFAULT
    },
    Command {
        name: "flushall",
        arity: -1,
        flags: Flags::WRITE.union(Flags::DANGEROUS),
        syntax: "[ASYNC | SYNC]",
        summary: "Empties every database.",
        handler: Handler::Data(flushall),
        ..Command::DEFAULT
    },
    Command {
        name: "swapdb",
        arity: 3,
        flags: Flags::FAST_WRITE.union(Flags::DANGEROUS),
        syntax: "index1 index2",
        summary: "Exchanges two databases.",
        handler: Handler::Data(swapdb),
        ..Command::DEFAULT
    },
];

fn dbsize(ctx: &mut Context, _: Args, reply: &mut Reply) -> Result<()> {
    reply.integer(keyspace::key_count(ctx, ctx.db)?.keys);
    Ok(())
}

fn flushdb(ctx: &mut Context, args: Args, reply: &mut Reply) -> Result<()> {
    parse_flush_mode(args)?;
    check_no_move(ctx)?;
    keyspace::flush(ctx, ctx.db)?;
    reply.ok();
    Ok(())
}

fn flushall(ctx: &mut Context, args: Args, reply: &mut Reply) -> Result<()> {
    parse_flush_mode(args)?;
    check_no_move(ctx)?;
    (0..DATABASES).try_for_each(|db| keyspace::flush(ctx, db))?;
    reply.ok();
    Ok(())
}

/// The other shard would keep a part of what is flushed here, or lose a part of what is not.
fn check_no_move(ctx: &mut Context) -> Result<()> {
    let state = if ctx.is_sharded()? { Some(ctx.shard_state()?) } else { None };
    match state.is_some_and(|state| {
        !state.wanted.is_empty() || state.leaving.is_some() || state.arriving.is_some()
    }) {
        true => {
            Err(Error::new("ERR slots are moving to or from this shard; flush it when they have"))
        }
        false => Ok(()),
    }
}

/// Both modes mean the same here: the keys go at once, and their space in the background.
fn parse_flush_mode(mut args: Args) -> Result<()> {
    let _ = args.flag("ASYNC") || args.flag("SYNC");
    args.finish()
}

fn swapdb(ctx: &mut Context, mut args: Args, reply: &mut Reply) -> Result<()> {
    ctx.refuse_if_sharded("SWAPDB")?;
    let (first, second) = (args.take()?, args.take()?);
    for (index, ordinal) in [(first, "first"), (second, "second")] {
        if resp::parse_integer(index).is_none_or(|number| i32::try_from(number).is_err()) {
            return Err(Error::new(format!("ERR invalid {ordinal} DB index")));
        }
    }
    keyspace::swap(ctx, parse_database(first)?, parse_database(second)?)?;
    reply.ok();
    Ok(())
}
