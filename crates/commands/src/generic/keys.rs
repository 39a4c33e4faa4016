//! Commands that work on keys of any type.

use resp::Reply;

use crate::command::{Access, Args, Command, Context, Events, Flags, Handler, Keys};
use crate::error::{Error, Result};
use crate::glob;
use crate::keyspace::{self, Header, Kind, parse_database};
use crate::types::scan::Scan;
use crate::types::stream;

pub(crate) const COMMANDS: &[Command] = &[
    Command {
        name: "del",
        arity: -2,
        flags: Flags::WRITE,
        keys: Keys::From(1),
        access: Access::Write,
        syntax: "key [key ...]",
        summary: "Deletes keys, and counts those that existed.",
        handler: Handler::Data(del),
        ..Command::DEFAULT
    },
    Command {
        name: "unlink",
        arity: -2,
        flags: Flags::FAST_WRITE,
        keys: Keys::From(1),
        access: Access::Write,
        syntax: "key [key ...]",
        summary: "The same as DEL, whose cost does not depend on a key's size.",
        handler: Handler::Data(del),
        ..Command::DEFAULT
    },
    Command {
        name: "exists",
        arity: -2,
        flags: Flags::FAST_READ,
        keys: Keys::From(1),
        access: Access::Metadata,
        syntax: "key [key ...]",
        summary: "Counts how many of the keys exist.",
        handler: Handler::Data(exists),
        ..Command::DEFAULT
    },
    Command {
        name: "type",
        arity: 2,
        flags: Flags::FAST_READ,
        keys: Keys::At(1),
        access: Access::Metadata,
        syntax: "key",
        summary: "Names the type of a key.",
        handler: Handler::Data(type_of),
        ..Command::DEFAULT
    },
    Command {
        name: "touch",
        arity: -2,
        flags: Flags::FAST_READ,
        keys: Keys::From(1),
        access: Access::Metadata,
        syntax: "key [key ...]",
        summary: "The same as EXISTS, since nothing is ever evicted.",
        handler: Handler::Data(exists),
        ..Command::DEFAULT
    },
    Command {
        name: "keys",
        arity: 2,
        flags: Flags::READ.union(Flags::DANGEROUS),
        syntax: "pattern",
        summary: "Lists the keys that match a pattern.",
        handler: Handler::Data(keys),
        ..Command::DEFAULT
    },
    Command {
        name: "scan",
        arity: -2,
        flags: Flags::READ,
        syntax: "cursor [MATCH pattern] [COUNT count] [TYPE type]",
        summary: "Lists the keys a page at a time. The cursor is valid on any node.",
        handler: Handler::Data(scan),
        ..Command::DEFAULT
    },
    Command {
        name: "randomkey",
        arity: 1,
        flags: Flags::READ,
        summary: "Names a key at random.",
        handler: Handler::Data(randomkey),
        ..Command::DEFAULT
    },
    Command {
        name: "rename",
        arity: 3,
        flags: Flags::WRITE,
        keys: Keys::Pair,
        access: Access::Move,
        syntax: "key newkey",
        summary: "Renames a key, replacing any that has the new name.",
        handler: Handler::Data(rename),
        ..Command::DEFAULT
    },
    Command {
        name: "renamenx",
        arity: 3,
        flags: Flags::FAST_WRITE,
        keys: Keys::Pair,
        access: Access::Move,
        syntax: "key newkey",
        summary: "Renames a key, unless the new name is taken.",
        handler: Handler::Data(renamenx),
        ..Command::DEFAULT
    },
    Command {
        name: "copy",
        arity: -3,
        flags: Flags::WRITE.union(Flags::ADDS_DATA),
        keys: Keys::Pair,
        access: Access::SourceFirst,
        syntax: "source destination [DB destination-db] [REPLACE]",
        summary: "Copies a key.",
        handler: Handler::Data(copy),
        ..Command::DEFAULT
    },
    Command {
        name: "move",
        arity: 3,
        flags: Flags::FAST_WRITE,
        keys: Keys::At(1),
        access: Access::ReadWrite,
        syntax: "key db",
        summary: "Moves a key to another database.",
        handler: Handler::Data(move_key),
        ..Command::DEFAULT
    },
];

fn del(ctx: &mut Context, args: Args, reply: &mut Reply) -> Result<()> {
    let mut deleted = 0u64;
    for key in args.rest() {
        deleted += u64::from(keyspace::delete_in_any_state(ctx, key)?);
        ctx.check_output(reply)?;
    }
    reply.integer(deleted);
    Ok(())
}

fn exists(ctx: &mut Context, args: Args, reply: &mut Reply) -> Result<()> {
    let mut found = 0u64;
    for key in args.rest() {
        found += u64::from(keyspace::kind_of(ctx, key)?.is_some());
    }
    reply.integer(found);
    Ok(())
}

fn type_of(ctx: &mut Context, mut args: Args, reply: &mut Reply) -> Result<()> {
    reply.simple(keyspace::kind_of(ctx, args.take()?)?.map_or("none", Kind::name));
    Ok(())
}

fn keys(ctx: &mut Context, mut args: Args, reply: &mut Reply) -> Result<()> {
    let pattern = args.take()?;
    let (array, mut count) = (reply.open_array(), 0);
    let database = ctx.database()?;
    for key in keyspace::keys_from(ctx, &database, 0) {
        let (_, name, _) = key?;
        if glob::matches(pattern, &name) {
            reply.bulk(name);
            count += 1;
            ctx.check_output(reply)?;
        }
    }
    reply.close_array(array, count);
    Ok(())
}

fn scan(ctx: &mut Context, mut args: Args, reply: &mut Reply) -> Result<()> {
    let scan = Scan::parse(Scan::parse_cursor(args.take()?)?, args, true)?;
    let database = ctx.database()?;
    scan.reply(ctx, keyspace::keys_from(ctx, &database, scan.cursor), reply, |reply, name, kind| {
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
    let (start, database) = (ctx.random.u64(..), ctx.database()?);
    let keys_from = |hash| keyspace::keys_from(ctx, &database, hash);
    let mut keys = keys_from(start).take(CANDIDATES).collect::<Result<Vec<_>>>()?;
    for key in keys_from(0).take(CANDIDATES - keys.len()) {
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
    let header = keyspace::header_of(ctx, from)?.ok_or_else(Error::no_such_key)?;
    if from != to {
        rename_over(ctx, from, &header, to)?;
    }
    reply.ok();
    Ok(())
}

fn renamenx(ctx: &mut Context, mut args: Args, reply: &mut Reply) -> Result<()> {
    let (from, to) = (args.take()?, args.take()?);
    let header = keyspace::header_of(ctx, from)?.ok_or_else(Error::no_such_key)?;
    let is_free = keyspace::header_of(ctx, to)?.is_none();
    if is_free {
        rename_over(ctx, from, &header, to)?;
    }
    reply.integer(u8::from(is_free));
    Ok(())
}

/// Renames a key, in place of any other that has the new name.
fn rename_over(ctx: &mut Context, from: &[u8], header: &Header, to: &[u8]) -> Result<()> {
    let replaced = keyspace::kind_of(ctx, to)?;
    keyspace::remove(ctx, to)?;
    keyspace::rename(ctx, from, header, to)?;
    stream::follow_rules(ctx, to)?;
    ctx.notify(Events::GENERIC, "rename_from", from)?;
    ctx.notify(Events::GENERIC, "rename_to", to)?;
    replaced.map_or(Ok(()), |old| keyspace::notify_overwritten(ctx, to, old, header.kind))
}

fn copy(ctx: &mut Context, mut args: Args, reply: &mut Reply) -> Result<()> {
    let (from, to) = (args.take()?, args.take()?);
    let (mut db, mut replace) = (ctx.db, false);
    while !args.is_empty() {
        if args.flag("REPLACE") {
            replace = true;
        } else {
            db = parse_database(args.option("DB").ok_or_else(Error::syntax)?)?;
            if db != 0 && ctx.is_sharded()? {
                return Err(Error::new("ERR DB index is out of range"));
            }
        }
    }
    let source = source_for(ctx, from, db, to)?;
    let replaced = ctx.in_database(db, |ctx| keyspace::kind_of(ctx, to))?;
    let Some(header) = source.filter(|_| replace || replaced.is_none()) else {
        reply.integer(0);
        return Ok(());
    };
    reply.integer(1);
    ctx.in_database(db, |ctx| keyspace::remove(ctx, to))?;
    keyspace::copy(ctx, &header, db, to)?;
    ctx.in_database(db, |ctx| {
        stream::follow_rules(ctx, to)?;
        ctx.notify(Events::GENERIC, "copy_to", to)?;
        replaced.map_or(Ok(()), |old| keyspace::notify_overwritten(ctx, to, old, header.kind))
    })
}

fn move_key(ctx: &mut Context, mut args: Args, reply: &mut Reply) -> Result<()> {
    ctx.refuse_if_sharded("MOVE")?;
    let (name, db) = (args.take()?, parse_database(args.take()?)?);
    let source = source_for(ctx, name, db, name)?;
    let is_free = ctx.in_database(db, |ctx| keyspace::kind_of(ctx, name))?.is_none();
    let Some(header) = source.filter(|_| is_free) else {
        reply.integer(0);
        return Ok(());
    };
    reply.integer(1);
    keyspace::copy(ctx, &header, db, name)?;
    keyspace::remove(ctx, name)?;
    ctx.notify(Events::GENERIC, "move_from", name)?;
    Ok(ctx.in_database(db, |ctx| ctx.notify(Events::GENERIC, "move_to", name))?)
}

/// The header of `from`, which is to become `to` in database `db`.
fn source_for(ctx: &mut Context, from: &[u8], db: u8, to: &[u8]) -> Result<Option<Header>> {
    if (ctx.db, from) == (db, to) {
        return Err(Error::new("ERR source and destination objects are the same"));
    }
    Ok(keyspace::header_of(ctx, from)?)
}
