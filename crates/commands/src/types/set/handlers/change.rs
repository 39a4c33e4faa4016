//! `SADD`, `SREM`, `SMOVE` and `SPOP`.

use resp::Reply;

use super::write_each;
use crate::command::{Args, Context};
use crate::error::Result;
use crate::types::member::{Handle, SetMember};
use crate::types::pop;
use crate::types::set::Set;

pub(super) fn sadd(ctx: &mut Context, mut args: Args, reply: &mut Reply) -> Result<()> {
    let mut set = Set::open_or_create(ctx, args.take()?)?;
    let added = set.add_all(&mut ctx.txn, args.rest())?;
    if added > 0 {
        set.save(ctx, "sadd")?;
    }
    reply.integer(added);
    Ok(())
}

pub(super) fn srem(ctx: &mut Context, mut args: Args, reply: &mut Reply) -> Result<()> {
    let mut removed = 0;
    if let Some(mut set) = Set::open(ctx, args.take()?)? {
        for member in args.rest() {
            removed += u64::from(set.remove(&mut ctx.txn, &Handle::of(member))?);
        }
        if removed > 0 {
            set.save(ctx, "srem")?;
        }
    }
    reply.integer(removed);
    Ok(())
}

pub(super) fn smove(ctx: &mut Context, mut args: Args, reply: &mut Reply) -> Result<()> {
    let (from, to, member) = (args.take()?, args.take()?, SetMember::new(args.take()?));
    reply.integer(u8::from(transfer(ctx, from, to, &member)?));
    Ok(())
}

/// Returns whether the source had the member.
fn transfer(ctx: &mut Context, from: &[u8], to: &[u8], member: &SetMember) -> Result<bool> {
    let Some(mut source) = Set::open(ctx, from)? else { return Ok(false) };
    if from == to {
        return source.contains(&ctx.txn, &member.handle);
    }
    // A destination of another type is an error even if there is nothing to move.
    Set::open(ctx, to)?;
    if !source.remove(&mut ctx.txn, &member.handle)? {
        return Ok(false);
    }
    source.save(ctx, "srem")?;
    let mut destination = Set::open_or_create(ctx, to)?;
    if destination.add(&mut ctx.txn, member)? {
        destination.save(ctx, "sadd")?;
    }
    Ok(true)
}

pub(super) fn spop(ctx: &mut Context, mut args: Args, reply: &mut Reply) -> Result<()> {
    let (key, count) = (args.take()?, args.take_optional());
    args.finish()?;
    let count = count.map(pop::parse_count).transpose()?;
    match (Set::open(ctx, key)?, count) {
        (None, None) => reply.null(),
        (None, Some(_)) | (_, Some(0)) => reply.set(0),
        (Some(mut set), None) => {
            reply.bulk(set.pop(ctx)?);
            set.save(ctx, "spop")?;
        }
        (Some(set), Some(count)) => pop_many(ctx, set, count, reply)?,
    }
    Ok(())
}

fn pop_many(ctx: &mut Context, mut set: Set, count: u64, reply: &mut Reply) -> Result<()> {
    reply.set(count.min(set.len()) as usize);
    if count >= set.len() {
        write_each(ctx, set.len(), set.members(&ctx.txn), reply)?;
        set.clear();
    } else {
        for _ in 0..count {
            reply.bulk(set.pop(ctx)?);
            ctx.check_output(reply)?;
        }
    }
    set.save(ctx, "spop")
}
