//! Popping the lowest or highest scores. Going forward is popping the lowest.

use resp::Reply;
use store::Direction::{self, Backward, Forward};

use super::Listing;
use crate::command::args::is_keyword;
use crate::command::{Args, Context, Flow, Source};
use crate::error::{Error, Result};
use crate::keyspace::Kind;
use crate::types::member::SetMember;
use crate::types::pop::{self, MultiPop, Timeout};
use crate::types::sorted_set::layout::Header;
use crate::types::sorted_set::range::Limit;
use crate::types::sorted_set::score::Score;
use crate::types::sorted_set::set::SortedSet;

pub(super) fn zpopmin(ctx: &mut Context, args: Args, reply: &mut Reply) -> Result<()> {
    zpop(ctx, args, Forward, reply)
}

pub(super) fn zpopmax(ctx: &mut Context, args: Args, reply: &mut Reply) -> Result<()> {
    zpop(ctx, args, Backward, reply)
}

fn zpop(ctx: &mut Context, mut args: Args, direction: Direction, reply: &mut Reply) -> Result<()> {
    let (key, count) = (args.take()?, args.take_optional());
    args.finish()?;
    let (count, listing) = match count {
        Some(count) => (pop::parse_count(count)?, Listing::new(true, reply)),
        None => (1, Listing::Flat),
    };
    let Some(set) = SortedSet::open(ctx, key)?.filter(|_| count > 0) else {
        reply.array(0);
        return Ok(());
    };
    pop_many(ctx, set, direction, count, listing, reply)
}

pub(super) fn bzpopmin(ctx: &mut Context, args: Args, reply: &mut Reply) -> Result<Flow> {
    bzpop(ctx, args, Forward, reply)
}

pub(super) fn bzpopmax(ctx: &mut Context, args: Args, reply: &mut Reply) -> Result<Flow> {
    bzpop(ctx, args, Backward, reply)
}

fn bzpop(ctx: &mut Context, args: Args, direction: Direction, reply: &mut Reply) -> Result<Flow> {
    let (timeout, keys) = args.rest().split_last().ok_or_else(Error::syntax)?;
    let timeout = Timeout::parse(timeout, ctx.now)?;
    let Some(mut set) = first_existing(ctx, keys)? else {
        return Ok(pop::wait(Kind::SortedSet, keys, timeout, args));
    };
    let ranks = Limit::first(1).of(0..set.len(), direction);
    let popped = set.pop(&mut ctx.txn, ranks.start)?;
    reply.array(3);
    reply.bulk(set.key());
    pop::note(ctx, &set.object, Source::SortedSet, reply);
    reply.bulk(popped.member);
    reply.double(popped.score.value());
    set.save(ctx, event(direction))?;
    Ok(Flow::Done)
}

pub(super) fn zmpop(ctx: &mut Context, args: Args, reply: &mut Reply) -> Result<()> {
    if !pop_from_first(ctx, &MultiPop::parse(args, parse_end)?, reply)? {
        reply.null_array();
    }
    Ok(())
}

pub(super) fn bzmpop(ctx: &mut Context, mut args: Args, reply: &mut Reply) -> Result<Flow> {
    let timeout = args.take()?;
    let request = MultiPop::parse(args, parse_end)?;
    let timeout = Timeout::parse(timeout, ctx.now)?;
    if pop_from_first(ctx, &request, reply)? {
        return Ok(Flow::Done);
    }
    Ok(pop::wait(Kind::SortedSet, request.keys, timeout, args))
}

/// Returns whether any of the keys exists. If none does, it writes no reply.
fn pop_from_first(
    ctx: &mut Context,
    request: &MultiPop<Direction>,
    reply: &mut Reply,
) -> Result<bool> {
    let Some(set) = first_existing(ctx, request.keys)? else { return Ok(false) };
    reply.array(2);
    reply.bulk(set.key());
    pop_many(ctx, set, request.end, request.count, Listing::Pairs, reply)?;
    Ok(true)
}

fn pop_many(
    ctx: &mut Context,
    mut set: SortedSet,
    direction: Direction,
    count: u64,
    listing: Listing,
    reply: &mut Reply,
) -> Result<()> {
    let ranks = Limit::first(count).of(0..set.len(), direction);
    pop::note(ctx, &set.object, Source::SortedSet, reply);
    if count == 1 {
        let popped = set.pop(&mut ctx.txn, ranks.start);
        listing.write(ctx, [popped].into_iter(), reply)?;
    } else {
        listing.write(ctx, set.range(&ctx.txn, ranks.clone(), direction), reply)?;
        set.remove_range(&mut ctx.txn, ranks)?;
    }
    set.save(ctx, event(direction))
}

/// Puts back members, each followed by its score in `words`. One that is in the set again keeps
/// its newer score. Returns how many went back.
pub(crate) fn give_back(ctx: &mut Context, key: &[u8], words: &[Vec<u8>]) -> Result<u64> {
    let mut set = SortedSet::open(ctx, key)?.map_or_else(|| SortedSet::create(ctx, key), Ok)?;
    let len_before = set.len();
    for [member, score] in words.as_chunks().0 {
        let member = SetMember::new(member);
        if set.score(&ctx.txn, &member.handle)?.is_none() {
            set.put(&mut ctx.txn, &member, None, Score::parse(score)?)?;
        }
    }
    let returned = set.len() - len_before;
    if returned > 0 {
        set.save(ctx, "zadd")?;
    }
    Ok(returned)
}

fn first_existing<'k>(ctx: &mut Context, keys: &[&'k [u8]]) -> Result<Option<SortedSet<'k>>> {
    Ok(pop::first_existing::<Header>(ctx, keys)?.map(SortedSet::from))
}

fn event(direction: Direction) -> &'static str {
    if direction == Forward { "zpopmin" } else { "zpopmax" }
}

fn parse_end(argument: &[u8]) -> Result<Direction> {
    match argument {
        _ if is_keyword(argument, "MIN") => Ok(Forward),
        _ if is_keyword(argument, "MAX") => Ok(Backward),
        _ => Err(Error::syntax()),
    }
}
