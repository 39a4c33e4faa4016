//! Members in no particular order: `ZRANDMEMBER` and `ZSCAN`.

use resp::{DoubleText, Reply};

use super::Listing;
use crate::command::{Args, Context};
use crate::error::{Error, Result};
use crate::types::scan::Scan;
use crate::types::selection::Sample;
use crate::types::sorted_set::set::SortedSet;

pub(super) fn zrandmember(ctx: &mut Context, mut args: Args, reply: &mut Reply) -> Result<()> {
    let key = args.take()?;
    let Some(count) = args.take_optional() else {
        match SortedSet::open(ctx, key)? {
            Some(set) => reply.bulk(set.get(&ctx.txn, ctx.random.u64(..set.len()))?.member),
            None => reply.null(),
        }
        return Ok(());
    };
    let sample = Sample::parse(count)?;
    let with_scores = args.flag("WITHSCORES");
    args.finish()?;
    if with_scores && sample.count > i64::MAX.unsigned_abs() / 2 {
        return Err(Error::new("ERR value is out of range"));
    }
    let Some(set) = SortedSet::open(ctx, key)? else {
        reply.array(0);
        return Ok(());
    };
    let ranks = sample.positions(&ctx.txn, set.len(), ctx.random.fork())?;
    let members = ranks.map(|rank| set.get(&ctx.txn, rank));
    Listing::new(with_scores, reply).write(ctx, members, reply)
}

pub(super) fn zscan(ctx: &mut Context, mut args: Args, reply: &mut Reply) -> Result<()> {
    let (key, cursor) = (args.take()?, Scan::parse_cursor(args.take()?)?);
    let Some(set) = SortedSet::open(ctx, key)? else {
        Scan::reply_empty(reply);
        return Ok(());
    };
    let scan = Scan::parse(cursor, args, false)?;
    scan.reply(ctx, set.scan(&ctx.txn, scan.cursor)?, reply, |page, member, score| {
        page.bulk(member);
        page.bulk(DoubleText::new(score.value()));
        2
    })
}
