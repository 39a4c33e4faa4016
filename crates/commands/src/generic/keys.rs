//! Commands that work on keys of any type.

use resp::Reply;

use crate::keyspace::{Header, Kind};
use crate::notify::Events;
use crate::scan::Scan;
use crate::table::{Command, Flags, Handler, Keys};
use crate::{Args, Context, Error, Result, glob, parse_database};

pub(crate) const COMMANDS: &[Command] = &[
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
    Command {
        name: "touch",
        arity: -2,
        flags: Flags::READ.union(Flags::FAST),
        keys: Keys::From(1),
        syntax: "key [key ...]",
        summary: "The same as EXISTS, since nothing is ever evicted.",
        handler: Handler::Data(exists),
    },
    Command {
        name: "keys",
        arity: 2,
        flags: Flags::READ.union(Flags::DANGEROUS),
        keys: Keys::None,
        syntax: "pattern",
        summary: "Lists the keys that match a pattern.",
        handler: Handler::Data(keys),
    },
    Command {
        name: "scan",
        arity: -2,
        flags: Flags::READ,
        keys: Keys::None,
        syntax: "cursor [MATCH pattern] [COUNT count] [TYPE type]",
        summary: "Lists the keys a page at a time. The cursor is valid on any node.",
        handler: Handler::Data(scan),
    },
    Command {
        name: "randomkey",
        arity: 1,
        flags: Flags::READ,
        keys: Keys::None,
        syntax: "",
        summary: "Names a key at random.",
        handler: Handler::Data(randomkey),
    },
    Command {
        name: "rename",
        arity: 3,
        flags: Flags::WRITE,
        keys: Keys::Pair,
        syntax: "key newkey",
        summary: "Renames a key, replacing any that has the new name.",
        handler: Handler::Data(rename),
    },
    Command {
        name: "renamenx",
        arity: 3,
        flags: Flags::WRITE.union(Flags::FAST),
        keys: Keys::Pair,
        syntax: "key newkey",
        summary: "Renames a key, unless the new name is taken.",
        handler: Handler::Data(renamenx),
    },
    Command {
        name: "copy",
        arity: -3,
        flags: Flags::WRITE.union(Flags::ADDS_DATA),
        keys: Keys::Pair,
        syntax: "source destination [DB destination-db] [REPLACE]",
        summary: "Copies a key.",
        handler: Handler::Data(copy),
    },
    Command {
        name: "move",
        arity: 3,
        flags: Flags::WRITE.union(Flags::FAST),
        keys: Keys::At(1),
        syntax: "key db",
        summary: "Moves a key to another database.",
        handler: Handler::Data(move_key),
    },
];

fn del(ctx: &mut Context, args: Args, reply: &mut Reply) -> Result<()> {
    let mut deleted = 0u64;
    for key in args.rest() {
        deleted += u64::from(ctx.delete_in_any_state(key)?);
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

fn keys(ctx: &mut Context, mut args: Args, reply: &mut Reply) -> Result<()> {
    let pattern = args.take()?;
    let (array, mut count) = (reply.open_array(), 0);
    let start = reply.len();
    for key in ctx.keys_from(0)? {
        let (_, name, _) = key?;
        if glob::matches(pattern, &name) {
            reply.bulk(name);
            count += 1;
        }
        if reply.len() - start > crate::limits::MAX_OUTPUT_BYTES {
            return Err(Error::output_too_large());
        }
    }
    reply.close_array(array, count);
    Ok(())
}

fn scan(ctx: &mut Context, mut args: Args, reply: &mut Reply) -> Result<()> {
    let scan = Scan::parse(Scan::parse_cursor(args.take()?)?, args, true)?;
    scan.reply(ctx.keys_from(scan.cursor)?, reply, |reply, name, kind| {
        let is_of_kind =
            |it: &[u8]| kind.is_some_and(|kind| it.eq_ignore_ascii_case(kind.name().as_bytes()));
        let wanted = scan.kind.is_none_or(is_of_kind);
        if wanted {
            reply.bulk(name);
        }
        usize::from(wanted)
    })
}

/// A key just after a wide gap between hashes would be chosen more often than the others, so the
/// choice is among several that follow a random hash.
fn randomkey(ctx: &mut Context, _: Args, reply: &mut Reply) -> Result<()> {
    const CANDIDATES: usize = 16;
    let start = ctx.random.u64(..);
    let mut keys = ctx.keys_from(start)?.take(CANDIDATES).collect::<Result<Vec<_>>>()?;
    for key in ctx.keys_from(0)?.take(CANDIDATES - keys.len()) {
        keys.extend(Some(key?).filter(|(hash, ..)| *hash < start));
    }
    match ctx.random.choice(keys) {
        Some((_, name, _)) => reply.bulk(name),
        None => reply.null(),
    }
    Ok(())
}

fn rename(ctx: &mut Context, mut args: Args, reply: &mut Reply) -> Result<()> {
    let (from, to) = (args.take()?, args.take()?);
    let header = ctx.header(from)?.ok_or_else(Error::no_such_key)?;
    if from != to {
        rename_over(ctx, from, &header, to)?;
    }
    reply.ok();
    Ok(())
}

fn renamenx(ctx: &mut Context, mut args: Args, reply: &mut Reply) -> Result<()> {
    let (from, to) = (args.take()?, args.take()?);
    let header = ctx.header(from)?.ok_or_else(Error::no_such_key)?;
    let is_free = ctx.header(to)?.is_none();
    if is_free {
        rename_over(ctx, from, &header, to)?;
    }
    reply.integer(u8::from(is_free));
    Ok(())
}

/// Renames a key, in place of any other that has the new name.
fn rename_over(ctx: &mut Context, from: &[u8], header: &Header, to: &[u8]) -> Result<()> {
    let replaced = ctx.kind_of(to)?;
    ctx.remove(to)?;
    ctx.rename(from, header, to)?;
    ctx.notify(Events::GENERIC, "rename_from", from)?;
    ctx.notify(Events::GENERIC, "rename_to", to)?;
    replaced.map_or(Ok(()), |old| ctx.notify_overwritten(to, old, header.kind))
}

fn copy(ctx: &mut Context, mut args: Args, reply: &mut Reply) -> Result<()> {
    let (from, to) = (args.take()?, args.take()?);
    let (mut db, mut replace) = (ctx.db, false);
    while !args.is_empty() {
        if args.flag("REPLACE") {
            replace = true;
        } else {
            db = parse_database(args.option("DB").ok_or_else(Error::syntax)?)?;
        }
    }
    let source = source_for(ctx, from, db, to)?;
    let replaced = ctx.in_database(db, |ctx| ctx.kind_of(to))?;
    let Some(header) = source.filter(|_| replace || replaced.is_none()) else {
        reply.integer(0);
        return Ok(());
    };
    reply.integer(1);
    ctx.in_database(db, |ctx| ctx.remove(to))?;
    ctx.copy(&header, db, to)?;
    ctx.in_database(db, |ctx| {
        ctx.notify(Events::GENERIC, "copy_to", to)?;
        replaced.map_or(Ok(()), |old| ctx.notify_overwritten(to, old, header.kind))
    })
}

fn move_key(ctx: &mut Context, mut args: Args, reply: &mut Reply) -> Result<()> {
    let (name, db) = (args.take()?, parse_database(args.take()?)?);
    let source = source_for(ctx, name, db, name)?;
    let is_free = ctx.in_database(db, |ctx| ctx.kind_of(name))?.is_none();
    let Some(header) = source.filter(|_| is_free) else {
        reply.integer(0);
        return Ok(());
    };
    reply.integer(1);
    ctx.copy(&header, db, name)?;
    ctx.remove(name)?;
    ctx.notify(Events::GENERIC, "move_from", name)?;
    Ok(ctx.in_database(db, |ctx| ctx.notify(Events::GENERIC, "move_to", name))?)
}

/// The header of `from`, which is to become `to` in database `db`.
fn source_for(ctx: &mut Context, from: &[u8], db: u8, to: &[u8]) -> Result<Option<Header>> {
    if (ctx.db, from) == (db, to) {
        return Err(Error::new("ERR source and destination objects are the same"));
    }
    Ok(ctx.header(from)?)
}
