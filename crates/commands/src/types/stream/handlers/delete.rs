//! Trimming, and deleting entries by id.

use std::collections::HashMap;

use resp::Reply;

use super::{count_or_all, find_group};
use crate::command::args::integer;
use crate::command::{Args, Context, Events};
use crate::error::{Error, Result};
use crate::keyspace;
use crate::types::stream::header::Stream;
use crate::types::stream::id::StreamId;
use crate::types::stream::trim::{Deletion, References, Threshold, Trim};

/// How many entries `~` removes at most, unless `LIMIT` says otherwise.
const DEFAULT_APPROXIMATE_LIMIT: u64 = 10_000;

pub fn xtrim(ctx: &mut Context, mut args: Args, reply: &mut Reply) -> Result<()> {
    let key = args.take()?;
    let mut options = TrimOptions::default();
    while options.take(&mut args)? {}
    args.finish()?;
    if options.threshold.is_none() && options.limit.unwrap_or(0) == 0 {
        return Err(Error::new("ERR syntax error, XTRIM must be called with a trimming strategy"));
    }
    let trim = options.finish()?.ok_or_else(Error::syntax)?;

    let mut removed = 0;
    if let Some(mut stream) = Stream::open(ctx, key)? {
        removed = stream.trim(&mut ctx.txn, trim)?;
        if removed > 0 {
            keyspace::save(ctx, &stream);
            ctx.notify(Events::STREAM, "xtrim", key)?;
        }
    }
    reply.integer(removed);
    Ok(())
}

pub fn xdel(ctx: &mut Context, mut args: Args, reply: &mut Reply) -> Result<()> {
    let outcomes = match Stream::open(ctx, args.take()?)? {
        Some(stream) => delete(ctx, stream, &StreamId::parse_all(args.rest())?, References::Keep)?,
        None => Vec::new(),
    };
    reply.integer(outcomes.iter().filter(|&&outcome| outcome == Deletion::Deleted).count());
    Ok(())
}

pub fn xdelex(ctx: &mut Context, mut args: Args, reply: &mut Reply) -> Result<()> {
    let stream = Stream::open(ctx, args.take()?)?;
    let (references, ids) = parse_deletion(args)?;
    let outcomes = match stream {
        Some(stream) => delete(ctx, stream, &StreamId::parse_all(ids)?, references)?,
        None => vec![Deletion::NotFound; ids.len()],
    };
    write_outcomes(reply, &outcomes);
    Ok(())
}

pub fn xackdel(ctx: &mut Context, mut args: Args, reply: &mut Reply) -> Result<()> {
    let found = find_group(ctx, args.take()?, args.take()?)?;
    let (references, ids) = parse_deletion(args)?;
    let mut outcomes = vec![Deletion::NotFound; ids.len()];
    if let Some((mut stream, mut group)) = found {
        let ids = StreamId::parse_all(ids)?;
        let mut sorted = ids.clone();
        sorted.sort_unstable();
        let acknowledged = group.acknowledge_also_held(&mut ctx.txn, &sorted)?;
        stream.save_group(ctx, &mut group)?;

        let deletions = delete(ctx, stream, &acknowledged, references)?;
        let mut deletions: HashMap<_, _> = acknowledged.into_iter().zip(deletions).collect();
        for (id, outcome) in ids.iter().zip(&mut outcomes) {
            // Here "not found" means not pending, whether or not the stream still has the entry.
            *outcome = match deletions.remove(id) {
                None => Deletion::NotFound,
                Some(Deletion::StillReferenced) => Deletion::StillReferenced,
                Some(Deletion::Deleted | Deletion::NotFound) => Deletion::Deleted,
            };
        }
    }
    write_outcomes(reply, &outcomes);
    Ok(())
}

fn delete(
    ctx: &mut Context,
    mut stream: Stream,
    ids: &[StreamId],
    references: References,
) -> Result<Vec<Deletion>> {
    let outcomes = stream.delete(&mut ctx.txn, ids, references)?;
    if outcomes.contains(&Deletion::Deleted) {
        keyspace::save(ctx, &stream);
        ctx.notify(Events::STREAM, "xdel", stream.name)?;
    } else if references == References::Delete && stream.meta.has_limited_groups {
        // An id may have left a pending list all the same, which makes room for another.
        ctx.touch(stream.name);
    }
    Ok(outcomes)
}

fn write_outcomes(reply: &mut Reply, outcomes: &[Deletion]) {
    reply.array(outcomes.len());
    for outcome in outcomes {
        reply.integer(match outcome {
            Deletion::NotFound => -1,
            Deletion::Deleted => 1,
            Deletion::StillReferenced => 2,
        });
    }
}

/// Parses `[KEEPREF | DELREF | ACKED] IDS numids id …`, in either order. The ids stay text.
fn parse_deletion<'a>(mut args: Args<'a>) -> Result<(References, &'a [&'a [u8]])> {
    let (mut references, mut ids) = (None, None);
    while !args.is_empty() {
        if let Some(count) = args.option("IDS") {
            let count = resp::parse_integer(count).filter(|&count| count > 0);
            let count =
                count.ok_or_else(|| Error::new("ERR Number of IDs must be a positive integer"))?;
            ids = Some(args.take_many(count_or_all(count)).ok_or_else(|| {
                Error::new("ERR The `numids` parameter must match the number of arguments")
            })?);
        } else if !take_references(&mut args, &mut references) {
            return Err(Error::syntax());
        }
    }
    let ids = ids.ok_or_else(|| Error::new("ERR IDS option is required"))?;
    Ok((references.unwrap_or_default(), ids))
}

/// Takes `KEEPREF`, `DELREF` or `ACKED` if it comes next and is the first of them.
fn take_references(args: &mut Args, references: &mut Option<References>) -> bool {
    const CHOICES: [(&str, References); 3] = [
        ("KEEPREF", References::Keep),
        ("DELREF", References::Delete),
        ("ACKED", References::Respect),
    ];
    if references.is_some() {
        return false;
    }
    *references = CHOICES.into_iter().find(|(word, _)| args.flag(word)).map(|(_, choice)| choice);
    references.is_some()
}

/// The options that `XADD` and `XTRIM` share, as far as they have been read.
#[derive(Default)]
pub struct TrimOptions {
    threshold: Option<Threshold>,
    approximate: bool,
    limit: Option<u64>,
    references: Option<References>,
}

impl TrimOptions {
    /// Takes the next option if it is one of these, and returns whether it was.
    pub fn take(&mut self, args: &mut Args) -> Result<bool> {
        if let Some(value) = args.option("MAXLEN") {
            let max = non_negative(self.threshold_value(value, args)?, "MAXLEN")?;
            self.threshold = Some(Threshold::MaxLen(max));
        } else if let Some(value) = args.option("MINID") {
            let min = StreamId::parse(self.threshold_value(value, args)?)?;
            self.threshold = Some(Threshold::MinId(min));
        } else if let Some(value) = args.option("LIMIT") {
            self.limit = Some(non_negative(value, "LIMIT")?);
        } else {
            return Ok(take_references(args, &mut self.references));
        }
        Ok(true)
    }

    /// `word` follows `MAXLEN` or `MINID`, and is either the threshold or the sign before it.
    fn threshold_value<'a>(&mut self, word: &'a [u8], args: &mut Args<'a>) -> Result<&'a [u8]> {
        if self.threshold.is_some() {
            return Err(Error::new(
                "ERR syntax error, MAXLEN and MINID options at the same time are not compatible",
            ));
        }
        self.approximate = word == b"~";
        Ok(if matches!(word, b"~" | b"=") { args.take_optional().unwrap_or(word) } else { word })
    }

    pub fn finish(self) -> Result<Option<Trim>> {
        let Self { threshold, approximate, limit, references } = self;
        let limit = match limit {
            Some(1..) if threshold.is_none() => {
                return Err(Error::new(
                    "ERR syntax error, LIMIT cannot be used without specifying a trimming strategy",
                ));
            }
            Some(_) if !approximate => {
                return Err(Error::new(
                    "ERR syntax error, LIMIT cannot be used without the special ~ option",
                ));
            }
            Some(limit @ 1..) => limit,
            None if approximate => DEFAULT_APPROXIMATE_LIMIT,
            Some(0) | None => u64::MAX,
        };
        let references = references.unwrap_or_default();
        Ok(threshold.map(|threshold| Trim { threshold, approximate, limit, references }))
    }
}

fn non_negative(value: &[u8], option: &str) -> Result<u64> {
    u64::try_from(integer(value)?)
        .map_err(|_| Error::new(format!("ERR The {option} argument must be >= 0.")))
}
