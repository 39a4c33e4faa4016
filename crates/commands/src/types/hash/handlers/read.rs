//! Commands that read fields.

use resp::Reply;

use super::{get, write_value};
use crate::command::{Args, Context};
use crate::error::Result;
use crate::inconsistency::check_count;
use crate::types::hash::fields::Hash;
use crate::types::hash::layout::Field;
use crate::types::scan::Scan;

pub(super) fn hget(ctx: &mut Context, args: Args, reply: &mut Reply) -> Result<()> {
    let field = named_field(ctx, args)?;
    write_value(ctx, field.as_ref(), reply)
}

pub(super) fn hexists(ctx: &mut Context, args: Args, reply: &mut Reply) -> Result<()> {
    reply.integer(u8::from(named_field(ctx, args)?.is_some()));
    Ok(())
}

pub(super) fn hstrlen(ctx: &mut Context, args: Args, reply: &mut Reply) -> Result<()> {
    reply.integer(named_field(ctx, args)?.map_or(0, |field| field.value.len()));
    Ok(())
}

fn named_field(ctx: &mut Context, mut args: Args) -> Result<Option<Field>> {
    let hash = Hash::open(ctx, args.take()?)?;
    get(ctx, hash.as_ref(), args.take()?)
}

pub(super) fn hmget(ctx: &mut Context, mut args: Args, reply: &mut Reply) -> Result<()> {
    let hash = Hash::open(ctx, args.take()?)?;
    reply.array(args.rest().len());
    for name in args.rest() {
        write_value(ctx, get(ctx, hash.as_ref(), name)?.as_ref(), reply)?;
    }
    Ok(())
}

pub(super) fn hlen(ctx: &mut Context, mut args: Args, reply: &mut Reply) -> Result<()> {
    let hash = Hash::open(ctx, args.take()?)?;
    reply.integer(hash.map_or(Ok(0), |hash| hash.len(ctx))?);
    Ok(())
}

pub(super) fn hgetall(ctx: &mut Context, args: Args, reply: &mut Reply) -> Result<()> {
    write_all(ctx, args, reply, Reply::map, |field, reply| {
        reply.bulk(field.name);
        reply.bulk(field.value);
    })
}

pub(super) fn hkeys(ctx: &mut Context, args: Args, reply: &mut Reply) -> Result<()> {
    write_all(ctx, args, reply, Reply::array, |field, reply| reply.bulk(field.name))
}

pub(super) fn hvals(ctx: &mut Context, args: Args, reply: &mut Reply) -> Result<()> {
    write_all(ctx, args, reply, Reply::array, |field, reply| reply.bulk(field.value))
}

fn write_all(
    ctx: &mut Context,
    mut args: Args,
    reply: &mut Reply,
    begin: fn(&mut Reply, usize),
    write: fn(Field, &mut Reply),
) -> Result<()> {
    let Some(hash) = Hash::open(ctx, args.take()?)? else {
        begin(reply, 0);
        return Ok(());
    };
    let (len, mut found) = (hash.len(ctx)?, 0);
    begin(reply, len as usize);
    for item in hash.scan(ctx, 0) {
        write(item?.1, reply);
        ctx.check_output(reply)?;
        found += 1;
    }
    check_count(len, found)
}

pub(super) fn hscan(ctx: &mut Context, mut args: Args, reply: &mut Reply) -> Result<()> {
    let (key, cursor) = (args.take()?, Scan::parse_cursor(args.take()?)?);
    let Some(hash) = Hash::open(ctx, key)? else {
        Scan::reply_empty(reply);
        return Ok(());
    };
    let scan = Scan::parse_of_hash(cursor, args)?;
    let fields = hash.scan(ctx, scan.cursor);
    let items = fields.map(|item| item.map(|(cursor, field)| (cursor, field.name, field.value)));
    scan.reply(ctx, items, reply, |page, name, value| {
        page.bulk(name);
        if scan.no_values {
            return 1;
        }
        page.bulk(value);
        2
    })
}
