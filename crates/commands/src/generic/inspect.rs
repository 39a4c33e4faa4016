//! `OBJECT` and `MEMORY USAGE`: how a key is stored.

use resp::Reply;

use crate::command::{Access, Args, Command, Context, Flags, Handler, Keys};
use crate::error::{Error, Result};
use crate::keyspace::{self, Kind};
use crate::types::footprint::{Footprint, RECORD_BYTES};
use crate::types::{hash, list, set, sorted_set, stream, string};

pub(crate) const OBJECT: &[Command] = &[Command {
    name: "object",
    arity: -2,
    summary: "Shows how a key is stored.",
    handler: Handler::Subcommands(OBJECT_SUBCOMMANDS),
    ..Command::DEFAULT
}];

const OBJECT_SUBCOMMANDS: &[Command] = &[
    Command {
        name: "object|encoding",
        arity: 3,
        flags: Flags::READ,
        keys: Keys::At(2),
        access: Access::Metadata,
        syntax: "key",
        summary: "Names Redis's encoding that is most like the key's form here.",
        handler: Handler::Data(encoding),
        ..Command::DEFAULT
    },
    Command {
        name: "object|freq",
        arity: 3,
        flags: Flags::READ,
        keys: Keys::At(2),
        access: Access::Metadata,
        syntax: "key",
        summary: "Fails for a key that exists, since accesses are not counted.",
        handler: Handler::Data(frequency),
        ..Command::DEFAULT
    },
    Command {
        name: "object|idletime",
        arity: 3,
        flags: Flags::READ,
        keys: Keys::At(2),
        access: Access::Metadata,
        syntax: "key",
        summary: "Fails for a key that exists, since accesses are not timed.",
        handler: Handler::Data(idle_time),
        ..Command::DEFAULT
    },
    Command {
        name: "object|refcount",
        arity: 3,
        flags: Flags::READ,
        keys: Keys::At(2),
        access: Access::Metadata,
        syntax: "key",
        summary: "Gives 1 for a key that exists, since no value is shared.",
        handler: Handler::Data(references),
        ..Command::DEFAULT
    },
    Command::help("object|help"),
];

pub(crate) const MEMORY: &[Command] = &[Command {
    name: "memory",
    arity: -2,
    summary: "Estimates a key's size.",
    handler: Handler::Subcommands(MEMORY_SUBCOMMANDS),
    ..Command::DEFAULT
}];

const MEMORY_SUBCOMMANDS: &[Command] = &[
    Command {
        name: "memory|usage",
        arity: -3,
        flags: Flags::READ,
        keys: Keys::At(2),
        access: Access::Metadata,
        syntax: "key [SAMPLES count]",
        summary: "Estimates the bytes that a key takes on disk, before compression, from at most five elements.",
        handler: Handler::Data(usage),
        ..Command::DEFAULT
    },
    Command::help("memory|help"),
];

fn footprint(ctx: &mut Context, key: &[u8]) -> Result<Option<Footprint>> {
    match keyspace::kind_of(ctx, key)? {
        None => Ok(None),
        Some(Kind::Stream) => stream::footprint(ctx, key),
        Some(Kind::List) => list::footprint(ctx, key),
        Some(Kind::SortedSet) => sorted_set::footprint(ctx, key),
        Some(Kind::String) => string::footprint(ctx, key),
        Some(Kind::Hash) => hash::footprint(ctx, key),
        Some(Kind::Set) => set::footprint(ctx, key),
    }
}

pub(crate) fn estimated_bytes(ctx: &mut Context, key: &[u8]) -> Result<Option<u64>> {
    let found = keyspace::header_of(ctx, key)?.zip(footprint(ctx, key)?);
    Ok(found.map(|(header, Footprint { element_bytes, .. })| {
        (key.len() + header.encode().len()) as u64 + RECORD_BYTES + element_bytes
    }))
}

fn usage(ctx: &mut Context, mut args: Args, reply: &mut Reply) -> Result<()> {
    let key = args.take()?;
    while let Some(count) = args.option("SAMPLES") {
        usize::try_from(crate::command::args::integer(count)?).map_err(|_| Error::syntax())?;
    }
    args.finish()?;
    match estimated_bytes(ctx, key)? {
        Some(bytes) => reply.integer(bytes),
        None => reply.null(),
    }
    Ok(())
}

fn encoding(ctx: &mut Context, mut args: Args, reply: &mut Reply) -> Result<()> {
    match footprint(ctx, args.take()?)? {
        Some(Footprint { encoding, .. }) => reply.bulk(encoding),
        None => reply.null(),
    }
    Ok(())
}

fn references(ctx: &mut Context, mut args: Args, reply: &mut Reply) -> Result<()> {
    match keyspace::kind_of(ctx, args.take()?)? {
        Some(_) => reply.integer(1),
        None => reply.null(),
    }
    Ok(())
}

fn frequency(ctx: &mut Context, args: Args, reply: &mut Reply) -> Result<()> {
    let message = "ERR An LFU maxmemory policy is not selected, access frequency not tracked. \
        Please note that when switching between policies at runtime LRU and LFU data will take \
        some time to adjust.";
    refuse_if_present(ctx, args, message, reply)
}

fn idle_time(ctx: &mut Context, args: Args, reply: &mut Reply) -> Result<()> {
    refuse_if_present(ctx, args, "ERR idle time is not tracked, since no key is evicted", reply)
}

fn refuse_if_present(
    ctx: &mut Context,
    mut args: Args,
    why: &str,
    reply: &mut Reply,
) -> Result<()> {
    if keyspace::kind_of(ctx, args.take()?)?.is_some() {
        return Err(Error::new(why));
    }
    reply.null();
    Ok(())
}
