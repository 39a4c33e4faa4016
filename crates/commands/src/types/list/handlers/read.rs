//! `LLEN`, `LINDEX`, `LRANGE` and `LPOS`.

use std::ops::ControlFlow;

use resp::Reply;

use super::index::{Span, directed_count, index_in, or_unlimited};
use crate::command::args::count_or;
use crate::command::{Args, Context};
use crate::error::{Error, Result};
use crate::types::list::elements::List;
use crate::types::list::end::End;

pub(super) fn llen(ctx: &mut Context, mut args: Args, reply: &mut Reply) -> Result<()> {
    reply.integer(List::open(ctx, args.take()?)?.map_or(0, |list| list.len()));
    Ok(())
}

pub(super) fn lindex(ctx: &mut Context, mut args: Args, reply: &mut Reply) -> Result<()> {
    if let Some(list) = List::open(ctx, args.take()?)?
        && let Some(index) = index_in(list.len(), args.take()?)?
    {
        return list.read(&ctx.txn, End::Left, index..index + 1, |element| {
            reply.bulk(element);
            Ok(())
        });
    }
    reply.null();
    Ok(())
}

pub(super) fn lrange(ctx: &mut Context, mut args: Args, reply: &mut Reply) -> Result<()> {
    let (key, span) = (args.take()?, Span::parse(&mut args)?);
    let Some(list) = List::open(ctx, key)? else {
        reply.array(0);
        return Ok(());
    };
    let indexes = span.within(list.len());
    reply.array((indexes.end - indexes.start) as usize);
    list.read(&ctx.txn, End::Left, indexes, |element| {
        reply.bulk(element);
        ctx.check_output(reply)
    })
}

pub(super) fn lpos(ctx: &mut Context, mut args: Args, reply: &mut Reply) -> Result<()> {
    let (key, element) = (args.take()?, args.take()?);
    let Search { from, rank, count, max_len } = Search::parse(args)?;
    let array = count.map(|_| reply.open_array());
    let (mut seen, mut shown) = (0, 0);
    if let Some(list) = List::open(ctx, key)? {
        list.find(&ctx.txn, element, from, max_len, |index| {
            seen += 1;
            if seen >= rank {
                reply.integer(index);
                ctx.check_output(reply)?;
                shown += 1;
            }
            let wants_more = shown < count.unwrap_or(1);
            Ok(if wants_more { ControlFlow::Continue(()) } else { ControlFlow::Break(()) })
        })?;
    }
    match array {
        Some(array) => reply.close_array(array, shown as usize),
        None if shown == 0 => reply.null(),
        None => {}
    }
    Ok(())
}

/// `[RANK rank] [COUNT num-matches] [MAXLEN len]`
struct Search {
    from: End,
    /// Which match is the first to be shown, from 1.
    rank: u64,
    count: Option<u64>,
    max_len: u64,
}

impl Search {
    fn parse(mut args: Args) -> Result<Self> {
        let mut search = Self { from: End::Left, rank: 1, count: None, max_len: u64::MAX };
        while !args.is_empty() {
            if let Some(rank) = args.option("RANK") {
                (search.from, search.rank) = directed_count(rank)?;
                if search.rank == 0 {
                    return Err(Error::new(
                        "ERR RANK can't be zero: use 1 to start from the first match, 2 from the \
                         second ... or use negative to start from the end of the list",
                    ));
                }
            } else if let Some(count) = args.option("COUNT") {
                search.count = Some(or_unlimited(count_or(count, "ERR COUNT can't be negative")?));
            } else if let Some(max_len) = args.option("MAXLEN") {
                search.max_len = or_unlimited(count_or(max_len, "ERR MAXLEN can't be negative")?);
            } else {
                return Err(Error::syntax());
            }
        }
        Ok(search)
    }
}
