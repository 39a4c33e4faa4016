//! Commands that work on keys of any type.

use resp::Reply;

use crate::keyspace::Kind;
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
        let wanted = scan.kind.is_none_or(|it| it.eq_ignore_ascii_case(kind.name().as_bytes()));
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
    let header = ctx.header(from)?.ok_or_else(no_such_key)?;
    if from != to {
        ctx.remove(to)?;
        ctx.rename(from, &header, to)?;
    }
    reply.ok();
    Ok(())
}

fn renamenx(ctx: &mut Context, mut args: Args, reply: &mut Reply) -> Result<()> {
    let (from, to) = (args.take()?, args.take()?);
    let header = ctx.header(from)?.ok_or_else(no_such_key)?;
    let is_free = ctx.header(to)?.is_none();
    if is_free {
        ctx.rename(from, &header, to)?;
    }
    reply.integer(u8::from(is_free));
    Ok(())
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
    reply.integer(u8::from(copy_to(ctx, from, db, to, replace)?));
    Ok(())
}

fn move_key(ctx: &mut Context, mut args: Args, reply: &mut Reply) -> Result<()> {
    let (name, db) = (args.take()?, parse_database(args.take()?)?);
    let moved = copy_to(ctx, name, db, name, false)? && ctx.remove(name)?;
    reply.integer(u8::from(moved));
    Ok(())
}

/// Returns whether it made the copy.
fn copy_to(ctx: &mut Context, from: &[u8], db: u8, to: &[u8], replace: bool) -> Result<bool> {
    if (ctx.db, from) == (db, to) {
        return Err(Error::new("ERR source and destination objects are the same"));
    }
    let Some(header) = ctx.header(from)? else { return Ok(false) };
    if replace {
        ctx.in_database(db, |ctx| ctx.remove(to))?;
    } else if ctx.in_database(db, |ctx| ctx.header(to))?.is_some() {
        return Ok(false);
    }
    ctx.copy(&header, db, to)?;
    Ok(true)
}

fn no_such_key() -> Error {
    Error::new("ERR no such key")
}
