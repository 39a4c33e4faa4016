//! `ZREM`, and the commands that remove a range.

use resp::Reply;

use super::range;
use crate::command::{Args, Context};
use crate::error::Result;
use crate::types::member::SetMember;
use crate::types::sorted_set::range::By;
use crate::types::sorted_set::set::SortedSet;

pub(super) fn zrem(ctx: &mut Context, mut args: Args, reply: &mut Reply) -> Result<()> {
    let mut removed = 0;
    if let Some(mut set) = SortedSet::open(ctx, args.take()?)? {
        for member in args.rest() {
            removed += u64::from(set.remove(&mut ctx.txn, &SetMember::new(member))?);
        }
        if removed > 0 {
            set.save(ctx, "zrem")?;
        }
    }
    reply.integer(removed);
    Ok(())
}

pub(super) fn zremrangebyrank(ctx: &mut Context, args: Args, reply: &mut Reply) -> Result<()> {
    remove_range(ctx, args, By::Rank, reply)
}

pub(super) fn zremrangebyscore(ctx: &mut Context, args: Args, reply: &mut Reply) -> Result<()> {
    remove_range(ctx, args, By::Score, reply)
}

pub(super) fn zremrangebylex(ctx: &mut Context, args: Args, reply: &mut Reply) -> Result<()> {
    remove_range(ctx, args, By::Lex, reply)
}

fn remove_range(ctx: &mut Context, args: Args, by: By, reply: &mut Reply) -> Result<()> {
    let found = range::find(ctx, args, by)?.filter(|(_, ranks)| !ranks.is_empty());
    let Some((mut set, ranks)) = found else {
        reply.integer(0);
        return Ok(());
    };
    reply.integer(ranks.end - ranks.start);
    set.remove_range(&mut ctx.txn, ranks)?;
    let event = match by {
        By::Rank => "zremrangebyrank",
        By::Score => "zremrangebyscore",
        By::Lex => "zremrangebylex",
    };
    set.save(ctx, event)
}
