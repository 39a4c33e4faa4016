//! The commands that read one set.

use resp::Reply;

use super::write_each;
use crate::command::{Args, Context};
use crate::error::Result;
use crate::types::member::Handle;
use crate::types::scan::Scan;
use crate::types::selection::Sample;
use crate::types::set::Set;

pub(super) fn scard(ctx: &mut Context, mut args: Args, reply: &mut Reply) -> Result<()> {
    reply.integer(Set::open(ctx, args.take()?)?.map_or(0, |set| set.len()));
    Ok(())
}

pub(super) fn sismember(ctx: &mut Context, mut args: Args, reply: &mut Reply) -> Result<()> {
    let set = Set::open(ctx, args.take()?)?;
    write_membership(ctx, set.as_ref(), args.take()?, reply)
}

pub(super) fn smismember(ctx: &mut Context, mut args: Args, reply: &mut Reply) -> Result<()> {
    let set = Set::open(ctx, args.take()?)?;
    reply.array(args.rest().len());
    args.rest().iter().try_for_each(|member| write_membership(ctx, set.as_ref(), member, reply))
}

fn write_membership(
    ctx: &Context,
    set: Option<&Set>,
    member: &[u8],
    reply: &mut Reply,
) -> Result<()> {
    let found = set.map_or(Ok(false), |set| set.contains(&ctx.txn, &Handle::of(member)))?;
    reply.integer(u8::from(found));
    Ok(())
}

pub(super) fn smembers(ctx: &mut Context, mut args: Args, reply: &mut Reply) -> Result<()> {
    let Some(set) = Set::open(ctx, args.take()?)? else {
        reply.set(0);
        return Ok(());
    };
    reply.set(set.len() as usize);
    write_each(ctx, set.len(), set.members(&ctx.txn), reply)
}

pub(super) fn srandmember(ctx: &mut Context, mut args: Args, reply: &mut Reply) -> Result<()> {
    let (key, count) = (args.take()?, args.take_optional());
    args.finish()?;
    let sample = count.map(Sample::parse).transpose()?;
    match (Set::open(ctx, key)?, sample) {
        (None, None) => reply.null(),
        (None, Some(_)) => reply.array(0),
        (Some(set), None) => reply.bulk(set.get(&ctx.txn, ctx.random.u64(..set.len()))?),
        (Some(set), Some(sample)) if !sample.may_repeat && sample.count >= set.len() => {
            reply.array(set.len() as usize);
            write_each(ctx, set.len(), set.members(&ctx.txn), reply)?;
        }
        (Some(set), Some(sample)) => {
            let positions = sample.positions(&ctx.txn, set.len(), ctx.random.fork())?;
            reply.array(sample.count as usize);
            write_each(
                ctx,
                sample.count,
                positions.map(|position| set.get(&ctx.txn, position)),
                reply,
            )?;
        }
    }
    Ok(())
}

pub(super) fn sscan(ctx: &mut Context, mut args: Args, reply: &mut Reply) -> Result<()> {
    let (key, cursor) = (args.take()?, Scan::parse_cursor(args.take()?)?);
    let Some(set) = Set::open(ctx, key)? else {
        Scan::reply_empty(reply);
        return Ok(());
    };
    let scan = Scan::parse(cursor, args, false)?;
    let members = set.scan(&ctx.txn, scan.cursor)?;
    let items = members.map(|item| item.map(|(hash, member)| (hash, member, ())));
    scan.reply(ctx, items, reply, |page, member, ()| {
        page.bulk(member);
        1
    })
}
