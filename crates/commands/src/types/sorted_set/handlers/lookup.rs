//! A set's size, and the scores and ranks of its members.

use resp::Reply;
use store::Direction;

use super::write_score;
use crate::command::{Args, Context};
use crate::error::{Error, Result};
use crate::types::member::{Handle, SetMember};
use crate::types::sorted_set::score::Score;
use crate::types::sorted_set::set::SortedSet;

pub(super) fn zcard(ctx: &mut Context, mut args: Args, reply: &mut Reply) -> Result<()> {
    reply.integer(SortedSet::open(ctx, args.take()?)?.map_or(0, |set| set.len()));
    Ok(())
}

pub(super) fn zscore(ctx: &mut Context, mut args: Args, reply: &mut Reply) -> Result<()> {
    let set = SortedSet::open(ctx, args.take()?)?;
    write_score(score(ctx, set.as_ref(), &Handle::of(args.take()?))?, reply);
    Ok(())
}

pub(super) fn zmscore(ctx: &mut Context, mut args: Args, reply: &mut Reply) -> Result<()> {
    let set = SortedSet::open(ctx, args.take()?)?;
    reply.array(args.rest().len());
    for member in args.rest() {
        write_score(score(ctx, set.as_ref(), &Handle::of(member))?, reply);
    }
    Ok(())
}

pub(super) fn zrank(ctx: &mut Context, args: Args, reply: &mut Reply) -> Result<()> {
    rank(ctx, args, Direction::Forward, "zrank", reply)
}

pub(super) fn zrevrank(ctx: &mut Context, args: Args, reply: &mut Reply) -> Result<()> {
    rank(ctx, args, Direction::Backward, "zrevrank", reply)
}

fn rank(
    ctx: &mut Context,
    mut args: Args,
    direction: Direction,
    command: &str,
    reply: &mut Reply,
) -> Result<()> {
    let (key, member) = (args.take()?, SetMember::new(args.take()?));
    if args.rest().len() > 1 {
        return Err(Error::arity(command));
    }
    let with_score = args.flag("WITHSCORE");
    args.finish()?;

    let set = SortedSet::open(ctx, key)?;
    let Some((score, set)) = score(ctx, set.as_ref(), &member.handle)?.zip(set) else {
        let write_null = if with_score { Reply::null_array } else { Reply::null };
        write_null(reply);
        return Ok(());
    };
    let rank = set.rank(&ctx.txn, score, &member)?;
    let rank = if direction == Direction::Forward { rank } else { set.len() - 1 - rank };
    if with_score {
        reply.array(2);
        reply.integer(rank);
        reply.double(score.value());
    } else {
        reply.integer(rank);
    }
    Ok(())
}

fn score(ctx: &Context, set: Option<&SortedSet>, member: &Handle) -> Result<Option<Score>> {
    set.map_or(Ok(None), |set| set.score(&ctx.txn, member))
}
