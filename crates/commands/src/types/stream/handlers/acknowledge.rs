//! Acknowledging, releasing and listing pending entries.

use resp::Reply;

use super::{at_least_zero, count_or_all, find_group, open_group, open_with_policy, write_array};
use crate::command::args::{integer, is_keyword};
use crate::command::{Args, Context};
use crate::error::{Error, Result};
use crate::types::stream::failed_or;
use crate::types::stream::finder::Finder;
use crate::types::stream::group::Group;
use crate::types::stream::id::{IdRange, StreamId};
use crate::types::stream::record::{Cause, Delivery, FATAL_COUNT, Pending};

const MAX_NACK_IDS: i64 = i32::MAX as i64;

pub fn xack(ctx: &mut Context, mut args: Args, reply: &mut Reply) -> Result<()> {
    let mut acknowledged = 0;
    if let Some((mut stream, mut group)) = find_group(ctx, args.take()?, args.take()?)? {
        let mut ids = StreamId::parse_all(args.rest())?;
        ids.sort_unstable();
        acknowledged = group.acknowledge_also_held(&mut ctx.txn, &ids)?.len();
        stream.save_group(ctx, &mut group)?;
    }
    reply.integer(acknowledged);
    Ok(())
}

pub fn xnack(ctx: &mut Context, mut args: Args, reply: &mut Reply) -> Result<()> {
    let (mut stream, mut group) = open_with_policy(ctx, args.take()?, args.take()?)?;
    let nack = Nack::parse(args)?;
    let force = nack.force && group.allows_force();
    let mut total = 0;
    // The ids are applied in ascending stretches, so that an id that is given twice sees the effect
    // of its first occurrence.
    for ids in nack.ids.chunk_by(|a, b| a < b) {
        let mut released = Vec::new();
        let (mut finder, mut delivery_of) =
            (Finder::new(&stream, &group, &ctx.txn), group.deliveries(&ctx.txn));
        for &id in ids {
            let earlier = match delivery_of(id)? {
                Some(earlier) => earlier,
                None if force && finder.contains(id)? => Delivery::released(0),
                None => continue,
            };
            let delivery = group.release(&nack.recount.apply(earlier, &group));
            released.push(Pending { id, delivery });
        }
        drop((finder, delivery_of));
        group.assign_each(&mut ctx.txn, &released)?;
        total += released.len();
    }
    if total > 0 {
        stream.move_dead_letters_now(ctx, &mut group, total)?;
        stream.save_group(ctx, &mut group)?;
        ctx.touch(stream.name);
    }
    reply.integer(total);
    Ok(())
}

struct Nack {
    ids: Vec<StreamId>,
    recount: Recount,
    /// Also release entries that are not pending.
    force: bool,
}

/// What releasing an entry does to its delivery count.
#[derive(Clone, Copy)]
enum Recount {
    Decrement,
    Keep,
    Set(u64),
}

impl Recount {
    fn apply(self, earlier: Delivery, group: &Group) -> Delivery {
        let is_fatal = matches!(self, Self::Set(FATAL_COUNT));
        let earlier = earlier.failed(if is_fatal { Cause::Fatal } else { Cause::Failed }, None);
        match self {
            Self::Decrement => Delivery { count: earlier.count.saturating_sub(1), ..earlier },
            Self::Keep => earlier,
            Self::Set(count) => {
                let gives_up = is_fatal || group.is_spent(count);
                Delivery {
                    count,
                    real_count: gives_up.then(|| earlier.times_delivered()),
                    ..earlier
                }
            }
        }
    }
}

impl Nack {
    fn parse(mut args: Args) -> Result<Self> {
        let mut recount = match args.take()? {
            mode if is_keyword(mode, "SILENT") => Recount::Decrement,
            mode if is_keyword(mode, "FAIL") => Recount::Keep,
            mode if is_keyword(mode, "FATAL") => Recount::Set(FATAL_COUNT),
            _ => return Err(Error::new("ERR mode must be SILENT, FAIL, or FATAL")),
        };
        let (mut ids, mut force) = (None, false);
        while !args.is_empty() {
            if let Some(count) = args.option("IDS") {
                let count = resp::parse_integer(count).filter(|n| (1..=MAX_NACK_IDS).contains(n));
                let count =
                    count.ok_or_else(|| Error::new("ERR numids must be a positive integer"))?;
                let given = args.take_many(count_or_all(count));
                ids = Some(
                    given.ok_or_else(|| Error::new("ERR number of IDs doesn't match numids"))?,
                );
            } else if let Some(count) = args.option("RETRYCOUNT") {
                let count = u64::try_from(integer(count)?)
                    .map_err(|_| Error::new("ERR Invalid RETRYCOUNT value, must be >= 0"))?;
                recount = Recount::Set(count);
            } else if args.flag("FORCE") {
                force = true;
            } else {
                return Err(Error::quoting("ERR Unrecognized XNACK option '{}'", &[args.take()?]));
            }
        }
        let ids = ids.ok_or_else(|| Error::new("ERR syntax error, expected IDS keyword"))?;
        Ok(Self { ids: StreamId::parse_all(ids)?, recount, force })
    }
}

pub fn xpending(ctx: &mut Context, mut args: Args, reply: &mut Reply) -> Result<()> {
    let (key, name) = (args.take()?, args.take()?);
    let query = if args.is_empty() { None } else { Some(Query::parse(args)?) };
    let (_, group) = open_group(ctx, key, name)?;
    let Some(query) = query else { return write_summary(ctx, &group, reply) };

    let entries: Box<dyn Iterator<Item = _>> = match query.owner {
        Some(owner) => Box::new(group.pending_of(&ctx.txn, owner, query.ids)),
        None => Box::new(group.pending(&ctx.txn, query.ids)),
    };
    let idle = failed_or(|entry: &Pending| entry.delivery.is_idle_for(query.min_idle, ctx.now));
    write_array(ctx, reply, entries.filter(idle).take(query.count), |entry, reply| {
        let Pending { id, delivery } = entry;
        reply.array(4);
        id.write(reply);
        reply.bulk(delivery.owner.as_deref().unwrap_or_default());
        match delivery.owner {
            Some(_) => reply.integer(ctx.now.since(delivery.at)),
            None => reply.integer(-1),
        }
        reply.integer(delivery.count);
        Ok(())
    })
}

/// Which entries `XPENDING` is to list.
struct Query<'a> {
    min_idle: u64,
    ids: IdRange,
    count: usize,
    owner: Option<&'a [u8]>,
}

impl<'a> Query<'a> {
    fn parse(mut args: Args<'a>) -> Result<Self> {
        if !(3..=6).contains(&args.rest().len()) {
            return Err(Error::syntax());
        }
        let min_idle = at_least_zero(args.option("IDLE").map_or(Ok(0), integer)?);
        let (start, end, count) = (args.take()?, args.take()?, args.take_integer()?);
        let count = usize::try_from(count).unwrap_or(0);
        let ids = StreamId::parse_start(start)?..=StreamId::parse_end(end)?;
        Ok(Self { min_idle, ids, count, owner: args.take_optional() })
    }
}

fn write_summary(ctx: &Context, group: &Group, reply: &mut Reply) -> Result<()> {
    reply.array(4);
    reply.integer(group.state.pending);
    let Some(ids) = group.pending_ids(&ctx.txn)? else {
        reply.null();
        reply.null();
        reply.null_array();
        return Ok(());
    };
    ids.start().write(reply);
    ids.end().write(reply);
    let owners = group.owners(&ctx.txn)?.into_iter().map(Ok);
    write_array(ctx, reply, owners, |(name, consumer), reply| {
        reply.array(2);
        reply.bulk(name);
        reply.bulk(consumer.pending.to_string());
        Ok(())
    })
}
