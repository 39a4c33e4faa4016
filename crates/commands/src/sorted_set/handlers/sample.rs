//! Members in no particular order: `ZRANDMEMBER` and `ZSCAN`.

use foldhash::HashMap;
use resp::{DoubleText, Reply};

use super::Listing;
use crate::args::integer;
use crate::scan::Scan;
use crate::sorted_set::selection::MAX_SELECTED;
use crate::sorted_set::set::SortedSet;
use crate::{Args, Context, Error, Result};

pub(super) fn zrandmember(ctx: &mut Context, mut args: Args, reply: &mut Reply) -> Result<()> {
    let key = args.take()?;
    let Some(count) = args.take_optional() else {
        match SortedSet::open(ctx, key)? {
            Some(set) => reply.bulk(set.get(&ctx.txn, ctx.random.u64(..set.len()))?.member),
            None => reply.null(),
        }
        return Ok(());
    };
    let sample = Sample::parse(count, args)?;
    let Some(set) = SortedSet::open(ctx, key)? else {
        reply.array(0);
        return Ok(());
    };
    let ranks = sample.ranks(set.len(), ctx.random.fork())?;
    let members = ranks.map(|rank| set.get(&ctx.txn, rank));
    Listing::new(sample.with_scores, reply).write(ctx, members, reply)
}

struct Sample {
    count: u64,
    may_repeat: bool,
    with_scores: bool,
}

impl Sample {
    fn parse(count: &[u8], mut args: Args) -> Result<Self> {
        let count = integer(count)?;
        if count == i64::MIN {
            let max = i64::MAX;
            let message = format!("ERR value is out of range, value must between -{max} and {max}");
            return Err(Error::new(message));
        }
        let with_scores = args.flag("WITHSCORES");
        args.finish()?;
        if with_scores && count.abs() > i64::MAX / 2 {
            return Err(Error::new("ERR value is out of range"));
        }
        Ok(Self { count: count.unsigned_abs(), may_repeat: count < 0, with_scores })
    }

    /// Random ranks below `len`.
    fn ranks(&self, len: u64, mut random: fastrand::Rng) -> Result<impl Iterator<Item = u64>> {
        let count = if self.may_repeat { self.count } else { self.count.min(len) };
        if count > MAX_SELECTED {
            return Err(Error::output_too_large());
        }
        // A Fisher-Yates shuffle of all the ranks, which remembers only those that it has moved.
        let mut moved = HashMap::default();
        Ok((0..count).map(move |next| {
            if self.may_repeat {
                return random.u64(..len);
            }
            let (chosen, displaced) = (random.u64(next..len), moved.get(&next).copied());
            moved.insert(chosen, displaced.unwrap_or(next)).unwrap_or(chosen)
        }))
    }
}

pub(super) fn zscan(ctx: &mut Context, mut args: Args, reply: &mut Reply) -> Result<()> {
    let (key, cursor) = (args.take()?, Scan::parse_cursor(args.take()?)?);
    let Some(set) = SortedSet::open(ctx, key)? else {
        Scan::reply_empty(reply);
        return Ok(());
    };
    let scan = Scan::parse(cursor, args, false)?;
    scan.reply(set.scan(&ctx.txn, scan.cursor)?, reply, |page, member, score| {
        page.bulk(member);
        page.bulk(DoubleText::new(score.value()));
        2
    })
}
