//! `LPOP`, `RPOP`, `LMPOP`, and their blocking forms.

use resp::Reply;

use crate::command::{Args, Context, Flow, Source};
use crate::error::{Error, Result};
use crate::keyspace::Kind;
use crate::types::list::elements::List;
use crate::types::list::end::End;
use crate::types::pop::{MultiPop, Timeout, first_existing, note, parse_count, wait};

pub(super) fn pop(ctx: &mut Context, mut args: Args, reply: &mut Reply, end: End) -> Result<()> {
    let key = args.take()?;
    let count = match args.rest() {
        [] => None,
        [count] => Some(parse_count(count)?),
        _ => return Err(Error::arity(if end == End::Left { "lpop" } else { "rpop" })),
    };
    match (List::open(ctx, key)?, count) {
        (None, None) => reply.null(),
        (None, Some(_)) => reply.null_array(),
        (Some(_), Some(0)) => reply.array(0),
        (Some(list), None) => pop_into_reply(ctx, list, end, 1, reply)?,
        (Some(list), Some(count)) => hand_over_array(ctx, list, end, count, reply)?,
    }
    Ok(())
}

pub(super) fn bpop(ctx: &mut Context, args: Args, reply: &mut Reply, end: End) -> Result<Flow> {
    let (timeout, keys) = args.rest().split_last().ok_or_else(Error::syntax)?;
    let timeout = Timeout::parse(timeout, ctx.now)?;
    let Some(list) = first_existing(ctx, keys)?.map(|it| List::new(ctx, it)) else {
        return Ok(wait(Kind::List, keys, timeout, args));
    };
    reply.array(2);
    reply.bulk(list.name());
    pop_into_reply(ctx, list, end, 1, reply)?;
    Ok(Flow::Done)
}

pub(super) fn lmpop(ctx: &mut Context, args: Args, reply: &mut Reply) -> Result<()> {
    if !pop_from_first(ctx, &MultiPop::parse(args, End::parse)?, reply)? {
        reply.null_array();
    }
    Ok(())
}

pub(super) fn blmpop(ctx: &mut Context, mut args: Args, reply: &mut Reply) -> Result<Flow> {
    let timeout = args.take()?;
    let request = MultiPop::parse(args, End::parse)?;
    let timeout = Timeout::parse(timeout, ctx.now)?;
    let served = pop_from_first(ctx, &request, reply)?;
    Ok(if served { Flow::Done } else { wait(Kind::List, request.keys, timeout, args) })
}

/// Replies with a key and its elements, or returns false if none of the keys exists.
fn pop_from_first(ctx: &mut Context, request: &MultiPop<End>, reply: &mut Reply) -> Result<bool> {
    let Some(list) = first_existing(ctx, request.keys)?.map(|it| List::new(ctx, it)) else {
        return Ok(false);
    };
    reply.array(2);
    reply.bulk(list.name());
    hand_over_array(ctx, list, request.end, request.count, reply)?;
    Ok(true)
}

fn hand_over_array(
    ctx: &mut Context,
    list: List,
    end: End,
    count: u64,
    reply: &mut Reply,
) -> Result<()> {
    reply.array(count.min(list.len()) as usize);
    pop_into_reply(ctx, list, end, count, reply)
}

/// Moves up to `count` elements from the list to the reply.
fn pop_into_reply(
    ctx: &mut Context,
    mut list: List,
    end: End,
    count: u64,
    reply: &mut Reply,
) -> Result<()> {
    note(ctx, &list.object, if end == End::Left { Source::Head } else { Source::Tail }, reply);
    list.read(&ctx.txn, end, 0..count, |element| {
        reply.bulk(element);
        ctx.check_output(reply)
    })?;
    list.trim(&mut ctx.txn, end, count)?;
    list.save(ctx, end.pop_event())
}

/// Puts back `elements`, which were popped in this order. Returns how many they are.
pub(crate) fn give_back(
    ctx: &mut Context,
    key: &[u8],
    at_head: bool,
    elements: &[Vec<u8>],
) -> Result<u64> {
    let end = if at_head { End::Left } else { End::Right };
    let mut list = List::open_or_create(ctx, key)?;
    let innermost_first: Vec<&[u8]> = elements.iter().rev().map(Vec::as_slice).collect();
    list.push(&mut ctx.txn, end, &innermost_first)?;
    list.save(ctx, end.push_event())?;
    Ok(elements.len() as u64)
}
