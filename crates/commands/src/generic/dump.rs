//! `DUMP` and `RESTORE`: a key's value in Redis's own format.

use resp::Reply;
use store::Purpose;

use crate::command::args::integer;
use crate::command::{Access, Args, Command, Context, Events, Flags, Handler, Keys};
use crate::error::{Error, Result};
use crate::keyspace::{self, Kind};
use crate::time::Millis;
use crate::types::payload::Parts;
use crate::types::{hash, list, set, sorted_set, stream, string};

pub(crate) const COMMANDS: &[Command] = &[
    Command {
        name: "dump",
        arity: 2,
        flags: Flags::READ,
        keys: Keys::At(1),
        access: Access::Read,
        syntax: "key",
        summary: "Gives a key's value as a payload that raftmq or Redis can restore.",
        handler: Handler::Data(dump),
        ..Command::DEFAULT
    },
    Command {
        name: "restore",
        arity: -4,
        flags: Flags::WRITE.union(Flags::ADDS_DATA).union(Flags::DANGEROUS),
        keys: Keys::At(1),
        access: Access::Write,
        syntax: "key ttl serialized-value [REPLACE] [ABSTTL] [IDLETIME seconds] [FREQ frequency]",
        summary: "Makes a key from what DUMP gave, here or on Redis or Valkey.",
        handler: Handler::Data(restore),
        ..Command::DEFAULT
    },
];

fn dump(ctx: &mut Context, mut args: Args, reply: &mut Reply) -> Result<()> {
    let key = args.take()?;
    let dump = match keyspace::kind_of(ctx, key)? {
        Some(Kind::String) => string::dump,
        Some(Kind::List) => list::dump,
        Some(Kind::Set) => set::dump,
        Some(Kind::SortedSet) => sorted_set::dump,
        Some(Kind::Hash) => hash::dump,
        Some(Kind::Stream) => stream::dump,
        None => {
            reply.null();
            return Ok(());
        }
    };
    let payload = dump(ctx, key)?.finish()?;
    ctx.txn.reserve(Purpose::Reply, reply.len() + payload.len())?;
    reply.bulk(payload);
    Ok(())
}

#[derive(Default)]
struct Options {
    replaces: bool,
    is_absolute: bool,
}

impl Options {
    /// `IDLETIME` and `FREQ` are checked, but they serve eviction, which never happens here.
    fn parse(mut args: Args) -> Result<Self> {
        let (mut options, mut has_idle_time, mut has_frequency) = (Self::default(), false, false);
        while !args.is_empty() {
            if args.flag("REPLACE") {
                options.replaces = true;
            } else if args.flag("ABSTTL") {
                options.is_absolute = true;
            } else if !has_frequency && let Some(seconds) = args.option("IDLETIME") {
                has_idle_time = true;
                if integer(seconds)? < 0 {
                    return Err(Error::new("ERR Invalid IDLETIME value, must be >= 0"));
                }
            } else if !has_idle_time && let Some(frequency) = args.option("FREQ") {
                has_frequency = true;
                if u8::try_from(integer(frequency)?).is_err() {
                    return Err(Error::new("ERR Invalid FREQ value, must be >= 0 and <= 255"));
                }
            } else {
                return Err(Error::syntax());
            }
        }
        Ok(options)
    }

    fn deadline(&self, ttl: &[u8], now: Millis) -> Result<Option<Millis>> {
        let ttl = integer(ttl)?;
        if ttl < 0 {
            return Err(Error::new("ERR Invalid TTL value, must be >= 0"));
        }
        // As in Redis, a time that overflows is in the past.
        let deadline = ttl.checked_add_unsigned(if self.is_absolute { 0 } else { now.0 });
        Ok((ttl > 0).then(|| Millis(deadline.unwrap_or(0).unsigned_abs())))
    }
}

fn restore(ctx: &mut Context, mut args: Args, reply: &mut Reply) -> Result<()> {
    let (key, ttl, payload) = (args.take()?, args.take()?, args.take()?);
    let options = Options::parse(args)?;
    let replaced = keyspace::kind_of(ctx, key)?;
    if replaced.is_some() && !options.replaces {
        return Err(Error::new("BUSYKEY Target key name already exists."));
    }
    let (deadline, parts) = (options.deadline(ttl, ctx.now)?, Parts::open(payload)?);
    keyspace::remove(ctx, key)?;
    keyspace::discard_expired(ctx, key)?;
    let (kind, queue_length) = ctx.without_notifications(|ctx| create(ctx, key, parts))?;
    reply.ok();
    if deadline.is_some_and(|deadline| deadline <= ctx.expiry_time()) {
        // Making the key has served to check the payload.
        ctx.undo();
        return keyspace::delete(ctx, key).map(drop);
    }
    ctx.check_quota(key, queue_length)?;
    // A hash may have only fields that have expired.
    if let Some(header) = keyspace::header_of(ctx, key)?.filter(|_| deadline.is_some()) {
        keyspace::set_deadline(ctx, key, header, deadline)?;
    }
    ctx.notify(Events::NEW, "new", key)?;
    ctx.notify(Events::GENERIC, "restore", key)?;
    replaced.map_or(Ok(()), |old| keyspace::notify_overwritten(ctx, key, old, kind))
}

/// Makes a key whose name is free. Returns its type, and the length that counts against a quota.
fn create(ctx: &mut Context, key: &[u8], parts: Parts) -> Result<(Kind, u64)> {
    match parts.kind() {
        rdb::Kind::String => string::restore(ctx, key, parts).map(|()| (Kind::String, 0)),
        rdb::Kind::List => list::restore(ctx, key, parts).map(|length| (Kind::List, length)),
        rdb::Kind::Set => set::restore(ctx, key, parts).map(|()| (Kind::Set, 0)),
        rdb::Kind::SortedSet => sorted_set::restore(ctx, key, parts).map(|()| (Kind::SortedSet, 0)),
        rdb::Kind::Hash => hash::restore(ctx, key, parts).map(|()| (Kind::Hash, 0)),
        rdb::Kind::Stream => stream::restore(ctx, key, parts).map(|length| (Kind::Stream, length)),
        rdb::Kind::Array => Err(Error::new("ERR Bad data format: raftmq has no arrays")),
        rdb::Kind::Module(name) => {
            Err(Error::new(format!("ERR Bad data format: raftmq has no module type '{name}'")))
        }
    }
}
