//! The subcommands of `XGROUP`.

use resp::Reply;

use super::group_of;
use crate::command::args::integer;
use crate::command::{Args, Context, Events};
use crate::error::{Error, Result};
use crate::keyspace;
use crate::types::stream::group::Group;
use crate::types::stream::header::Stream;
use crate::types::stream::id::StreamId;

/// The arguments of `CREATE` and `SETID`.
struct Placement<'a> {
    key: &'a [u8],
    group: &'a [u8],
    id: &'a [u8],
    make_stream: bool,
    entries_read: Option<u64>,
    /// How many words the options took. Redis looks at this only once it has found the key.
    option_words: usize,
}

impl<'a> Placement<'a> {
    fn parse(mut args: Args<'a>, may_make_stream: bool) -> Result<Self> {
        let (key, group, id) = (args.take()?, args.take()?, args.take()?);
        let (mut make_stream, mut entries_read, option_words) = (false, None, args.rest().len());
        while !args.is_empty() {
            if may_make_stream && args.flag("MKSTREAM") {
                make_stream = true;
            } else if let Some(read) = args.option("ENTRIESREAD") {
                entries_read = match integer(read)? {
                    ..-1 => {
                        return Err(Error::new("ERR value for ENTRIESREAD must be positive or -1"));
                    }
                    read => u64::try_from(read).ok(),
                };
            } else {
                return Err(Error::subcommand_syntax(args.whole()));
            }
        }
        Ok(Self { key, group, id, make_stream, entries_read, option_words })
    }

    fn apply(
        &self,
        ctx: &mut Context,
        stream: &mut Stream,
        group: &mut Group,
        id: StreamId,
    ) -> Result<()> {
        stream.update_policy(ctx, group)?;
        group.state.last_delivered = id;
        group.plan_expiry(id);
        group.state.entries_read =
            self.entries_read.map(|read| read.min(stream.meta.entries_added));
        if stream.rewind_retention(&mut ctx.txn, id)? {
            keyspace::save_unnoticed(ctx, stream);
        }
        stream.save_group(ctx, group)
    }
}

pub fn create(ctx: &mut Context, args: Args, reply: &mut Reply) -> Result<()> {
    let placement = Placement::parse(args, true)?;
    let mut stream = match Stream::open(ctx, placement.key)? {
        Some(stream) => stream,
        None if placement.make_stream => keyspace::create(ctx, placement.key)?,
        None => return Err(missing_key()),
    };
    if placement.option_words > 3 {
        return Err(Error::subcommand_syntax(args.whole()));
    }
    let id = match placement.id {
        b"$" => stream.meta.last_id,
        id => StreamId::parse(id)?,
    };
    let mut group = stream.create_group(&mut ctx.txn, placement.group)?;
    placement.apply(ctx, &mut stream, &mut group, id)?;
    keyspace::save(ctx, &stream);
    ctx.notify(Events::STREAM, "xgroup-create", stream.name)?;
    reply.ok();
    Ok(())
}

pub fn set_id(ctx: &mut Context, args: Args, reply: &mut Reply) -> Result<()> {
    let placement = Placement::parse(args, false)?;
    let mut stream = open_stream(ctx, placement.key)?;
    let mut group = group_of(ctx, &stream, placement.group)?;
    if placement.option_words > 2 {
        return Err(Error::subcommand_syntax(args.whole()));
    }
    let id = match placement.id {
        b"$" => stream.meta.last_id,
        id => StreamId::parse_or_extreme(id)?,
    };
    if id < group.state.last_delivered {
        ctx.touch(stream.name);
    }
    placement.apply(ctx, &mut stream, &mut group, id)?;
    ctx.notify(Events::STREAM, "xgroup-setid", stream.name)?;
    reply.ok();
    Ok(())
}

pub fn destroy(ctx: &mut Context, mut args: Args, reply: &mut Reply) -> Result<()> {
    let mut stream = open_stream(ctx, args.take()?)?;
    let group = stream.group(&ctx.txn, args.take()?)?;
    reply.integer(u8::from(group.is_some()));
    if let Some(group) = group {
        stream.destroy_group(&mut ctx.txn, group)?;
        stream.plan_retention(ctx)?;
        keyspace::save(ctx, &stream);
        ctx.notify(Events::STREAM, "xgroup-destroy", stream.name)?;
    }
    Ok(())
}

pub fn create_consumer(ctx: &mut Context, mut args: Args, reply: &mut Reply) -> Result<()> {
    let mut stream = open_stream(ctx, args.take()?)?;
    let (mut group, name) = (group_of(ctx, &stream, args.take()?)?, args.take()?);
    let is_new = group.consumer(&ctx.txn, name)?.is_none();
    if is_new {
        group.create_consumer(&mut ctx.txn, name, ctx.now)?;
        stream.save_group(ctx, &mut group)?;
        ctx.notify(Events::STREAM, "xgroup-createconsumer", stream.name)?;
    }
    reply.integer(u8::from(is_new));
    Ok(())
}

pub fn delete_consumer(ctx: &mut Context, mut args: Args, reply: &mut Reply) -> Result<()> {
    let mut stream = open_stream(ctx, args.take()?)?;
    let mut group = group_of(ctx, &stream, args.take()?)?;
    let pending = group.delete_consumer(&mut ctx.txn, args.take()?)?;
    if pending.is_some() {
        stream.save_group(ctx, &mut group)?;
        ctx.notify(Events::STREAM, "xgroup-delconsumer", stream.name)?;
    }
    reply.integer(pending.unwrap_or(0));
    Ok(())
}

fn open_stream<'k>(ctx: &mut Context, key: &'k [u8]) -> Result<Stream<'k>> {
    Stream::open(ctx, key)?.ok_or_else(missing_key)
}

fn missing_key() -> Error {
    Error::new(
        "ERR The XGROUP subcommand requires the key to exist. Note that for CREATE you may want \
         to use the MKSTREAM option to create an empty stream automatically.",
    )
}
