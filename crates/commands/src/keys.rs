//! Commands that work on keys of any type, and on whole databases.

use resp::Reply;

use crate::keyspace::Kind;
use crate::table::{Command, Flags, Handler, Keys};
use crate::{Args, Context, DATABASES, Result};

pub(crate) const KEY_COMMANDS: &[Command] = &[
    Command {
        name: "del",
        arity: -2,
        flags: Flags::WRITE,
        keys: Keys::From(1),
        syntax: "key [key ...]",
        summary: "Deletes keys, and counts those that existed.",
        handler: Handler::Data(del),
    },
    Command {
        name: "unlink",
        arity: -2,
        flags: Flags::WRITE.union(Flags::FAST),
        keys: Keys::From(1),
        syntax: "key [key ...]",
        summary: "The same as DEL, whose cost does not depend on a key's size.",
        handler: Handler::Data(del),
    },
    Command {
        name: "exists",
        arity: -2,
        flags: Flags::READ.union(Flags::FAST),
        keys: Keys::From(1),
        syntax: "key [key ...]",
        summary: "Counts how many of the keys exist.",
        handler: Handler::Data(exists),
    },
    Command {
        name: "type",
        arity: 2,
        flags: Flags::READ.union(Flags::FAST),
        keys: Keys::At(1),
        syntax: "key",
        summary: "Names the type of a key.",
        handler: Handler::Data(type_of),
    },
];

pub(crate) const DATABASE_COMMANDS: &[Command] = &[
    Command {
        name: "dbsize",
        arity: 1,
        flags: Flags::READ.union(Flags::FAST),
        keys: Keys::None,
        syntax: "",
        summary: "Counts the keys in the selected database.",
        handler: Handler::Data(dbsize),
    },
    Command {
        name: "flushdb",
        arity: -1,
        flags: Flags::WRITE.union(Flags::DANGEROUS),
        keys: Keys::None,
        syntax: "[ASYNC | SYNC]",
        summary: "Empties the selected database.",
        handler: Handler::Data(flushdb),
    },
    Command {
        name: "flushall",
        arity: -1,
        flags: Flags::WRITE.union(Flags::DANGEROUS),
        keys: Keys::None,
        syntax: "[ASYNC | SYNC]",
        summary: "Empties every database.",
        handler: Handler::Data(flushall),
    },
];

fn del(ctx: &mut Context, args: Args, reply: &mut Reply) -> Result<()> {
    let mut deleted = 0u64;
    for key in args.rest() {
        deleted += u64::from(ctx.remove(key)?);
        ctx.check_output(reply)?;
    }
    reply.integer(deleted);
    Ok(())
}

fn exists(ctx: &mut Context, args: Args, reply: &mut Reply) -> Result<()> {
    let mut found = 0u64;
    for key in args.rest() {
        found += u64::from(ctx.kind_of(key)?.is_some());
    }
    reply.integer(found);
    Ok(())
}

fn type_of(ctx: &mut Context, mut args: Args, reply: &mut Reply) -> Result<()> {
    reply.simple(ctx.kind_of(args.take()?)?.map_or("none", Kind::name));
    Ok(())
}

fn dbsize(ctx: &mut Context, _: Args, reply: &mut Reply) -> Result<()> {
    reply.integer(ctx.key_count(ctx.db)?);
    Ok(())
}

fn flushdb(ctx: &mut Context, args: Args, reply: &mut Reply) -> Result<()> {
    parse_flush_mode(args)?;
    ctx.flush(ctx.db)?;
    reply.ok();
    Ok(())
}

fn flushall(ctx: &mut Context, args: Args, reply: &mut Reply) -> Result<()> {
    parse_flush_mode(args)?;
    (0..DATABASES).try_for_each(|db| ctx.flush(db))?;
    reply.ok();
    Ok(())
}

/// Both modes mean the same here: the keys go at once, and their space in the background.
fn parse_flush_mode(mut args: Args) -> Result<()> {
    let _ = args.flag("ASYNC") || args.flag("SYNC");
    args.finish()
}
