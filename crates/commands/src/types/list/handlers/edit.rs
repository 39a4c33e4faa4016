//! `LSET`, `LINSERT`, `LREM` and `LTRIM`.

use std::ops::ControlFlow;

use resp::Reply;

use super::index::{Span, directed_count, index_in, or_unlimited};
use crate::command::{Args, Context, Events};
use crate::error::{Error, Result};
use crate::types::list::edit::Placement;
use crate::types::list::elements::List;
use crate::types::list::end::End;

pub(super) fn lset(ctx: &mut Context, mut args: Args, reply: &mut Reply) -> Result<()> {
    let mut list = List::open(ctx, args.take()?)?.ok_or_else(Error::no_such_key)?;
    let index = index_in(list.len(), args.take()?)?;
    let index = index.ok_or_else(|| Error::new("ERR index out of range"))?;
    list.place(&mut ctx.txn, index, Placement::Instead, args.take()?)?;
    reply.ok();
    list.save(ctx, "lset")
}

pub(super) fn linsert(ctx: &mut Context, mut args: Args, reply: &mut Reply) -> Result<()> {
    let key = args.take()?;
    let side = if args.flag("BEFORE") {
        End::Left
    } else if args.flag("AFTER") {
        End::Right
    } else {
        return Err(Error::syntax());
    };
    let (pivot, element) = (args.take()?, args.take()?);
    let Some(mut list) = List::open(ctx, key)? else {
        reply.integer(0);
        return Ok(());
    };
    let mut found = None;
    list.find(&ctx.txn, pivot, End::Left, u64::MAX, |index| {
        found = Some(index);
        Ok(ControlFlow::Break(()))
    })?;
    let Some(index) = found else {
        reply.integer(-1);
        return Ok(());
    };
    list.place(&mut ctx.txn, index, Placement::Beside(side), element)?;
    reply.integer(list.len());
    ctx.check_quota(key, list.len())?;
    list.save(ctx, "linsert")
}

pub(super) fn lrem(ctx: &mut Context, mut args: Args, reply: &mut Reply) -> Result<()> {
    let (key, (from, count), element) = (args.take()?, directed_count(args.take()?)?, args.take()?);
    let mut removed = 0;
    if let Some(mut list) = List::open(ctx, key)? {
        removed = list.remove(&mut ctx.txn, element, from, or_unlimited(count))?;
        if removed > 0 {
            list.save(ctx, "lrem")?;
        }
    }
    reply.integer(removed);
    Ok(())
}

pub(super) fn ltrim(ctx: &mut Context, mut args: Args, reply: &mut Reply) -> Result<()> {
    let (key, span) = (args.take()?, Span::parse(&mut args)?);
    if let Some(mut list) = List::open(ctx, key)? {
        let len = list.len();
        let kept = span.within(len);
        if kept.is_empty() {
            // Saving an empty list deletes all its records at once.
            list.spine.clear();
            list.save(ctx, "ltrim")?;
        } else if kept == (0..len) {
            // Redis announces even a trim that removes nothing.
            ctx.notify(Events::LIST, "ltrim", key)?;
        } else {
            list.trim(&mut ctx.txn, End::Left, kept.start)?;
            list.trim(&mut ctx.txn, End::Right, len - kept.end)?;
            list.save(ctx, "ltrim")?;
        }
    }
    reply.ok();
    Ok(())
}
