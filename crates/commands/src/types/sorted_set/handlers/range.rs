//! `ZRANGE`, its older spellings, `ZRANGESTORE`, and the commands that count a range.

use std::ops::Range;

use resp::Reply;
use store::Direction::{self, Backward, Forward};

use super::Listing;
use crate::command::args::integer;
use crate::command::{Args, Context};
use crate::error::{Error, Result};
use crate::types::sorted_set::range::{By, Interval, Limit};
use crate::types::sorted_set::selection::gather;
use crate::types::sorted_set::set::SortedSet;

/// The count that stands for no `LIMIT`.
const NO_LIMIT: i64 = -1;

/// Which command it is, which decides the options that it takes.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Form {
    Range,
    Store,
    /// An older command, whose name says what `ZRANGE` takes as options.
    Fixed(By, Direction),
}

struct Query<'a> {
    key: &'a [u8],
    interval: Interval,
    direction: Direction,
    limit: Limit,
    with_scores: bool,
}

impl<'a> Query<'a> {
    fn parse(mut args: Args<'a>, form: Form) -> Result<Self> {
        let (key, from, to) = (args.take()?, args.take()?, args.take()?);
        let (mut by, mut direction) = match form {
            Form::Fixed(by, direction) => (Some(by), Some(direction)),
            Form::Range | Form::Store => (None, None),
        };
        let (mut offset, mut count, mut with_scores) = (0, NO_LIMIT, false);
        while !args.is_empty() {
            if form != Form::Store && args.flag("WITHSCORES") {
                with_scores = true;
            } else if args.rest().len() >= 3 && args.flag("LIMIT") {
                (offset, count) = (integer(args.take()?)?, integer(args.take()?)?);
            } else if direction.is_none() && args.flag("REV") {
                direction = Some(Backward);
            } else if by.is_none() && args.flag("BYSCORE") {
                by = Some(By::Score);
            } else if by.is_none() && args.flag("BYLEX") {
                by = Some(By::Lex);
            } else {
                return Err(Error::syntax());
            }
        }
        let (by, direction) = (by.unwrap_or(By::Rank), direction.unwrap_or(Forward));
        if by == By::Rank && count != NO_LIMIT {
            return Err(Error::new(
                "ERR syntax error, LIMIT is only supported in combination with either BYSCORE or \
                 BYLEX",
            ));
        }
        if by == By::Lex && with_scores {
            return Err(Error::new(
                "ERR syntax error, WITHSCORES not supported in combination with BYLEX",
            ));
        }
        let limit = Limit::new(if by == By::Rank { 0 } else { offset }, count);
        let interval = Interval::parse(by, from, to, direction)?;
        Ok(Self { key, interval, direction, limit, with_scores })
    }

    /// The set and the ranks that were asked for, if the key exists.
    fn find(&self, ctx: &mut Context) -> Result<Option<(SortedSet<'a>, Range<u64>)>> {
        let Some(set) = SortedSet::open(ctx, self.key)? else { return Ok(None) };
        let ranks = self.limit.of(self.interval.ranks(&ctx.txn, &set)?, self.direction);
        Ok(Some((set, ranks)))
    }
}

pub(super) fn zrange(ctx: &mut Context, args: Args, reply: &mut Reply) -> Result<()> {
    range(ctx, args, Form::Range, reply)
}

pub(super) fn zrevrange(ctx: &mut Context, args: Args, reply: &mut Reply) -> Result<()> {
    range(ctx, args, Form::Fixed(By::Rank, Backward), reply)
}

pub(super) fn zrangebyscore(ctx: &mut Context, args: Args, reply: &mut Reply) -> Result<()> {
    range(ctx, args, Form::Fixed(By::Score, Forward), reply)
}

pub(super) fn zrevrangebyscore(ctx: &mut Context, args: Args, reply: &mut Reply) -> Result<()> {
    range(ctx, args, Form::Fixed(By::Score, Backward), reply)
}

pub(super) fn zrangebylex(ctx: &mut Context, args: Args, reply: &mut Reply) -> Result<()> {
    range(ctx, args, Form::Fixed(By::Lex, Forward), reply)
}

pub(super) fn zrevrangebylex(ctx: &mut Context, args: Args, reply: &mut Reply) -> Result<()> {
    range(ctx, args, Form::Fixed(By::Lex, Backward), reply)
}

fn range(ctx: &mut Context, args: Args, form: Form, reply: &mut Reply) -> Result<()> {
    let query = Query::parse(args, form)?;
    let Some((set, ranks)) = query.find(ctx)? else {
        reply.array(0);
        return Ok(());
    };
    let members = set.range(&ctx.txn, ranks, query.direction);
    Listing::new(query.with_scores, reply).write(ctx, members, reply)
}

pub(super) fn zrangestore(ctx: &mut Context, mut args: Args, reply: &mut Reply) -> Result<()> {
    let destination = args.take()?;
    let members = match Query::parse(args, Form::Store)?.find(ctx)? {
        Some((set, ranks)) => gather(&ctx.txn, set.range(&ctx.txn, ranks, Forward))?,
        None => Vec::new(),
    };
    reply.integer(members.len());
    SortedSet::store(ctx, destination, members, "zrangestore")
}

pub(super) fn zcount(ctx: &mut Context, args: Args, reply: &mut Reply) -> Result<()> {
    count(ctx, args, By::Score, reply)
}

pub(super) fn zlexcount(ctx: &mut Context, args: Args, reply: &mut Reply) -> Result<()> {
    count(ctx, args, By::Lex, reply)
}

fn count(ctx: &mut Context, args: Args, by: By, reply: &mut Reply) -> Result<()> {
    reply.integer(find(ctx, args, by)?.map_or(0, |(_, ranks)| ranks.end - ranks.start));
    Ok(())
}

/// The set and the ranks that `key min max` names, if the key exists.
pub(super) fn find<'a>(
    ctx: &mut Context,
    args: Args<'a>,
    by: By,
) -> Result<Option<(SortedSet<'a>, Range<u64>)>> {
    Query::parse(args, Form::Fixed(by, Forward))?.find(ctx)
}
