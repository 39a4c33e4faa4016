//! `MQ.REPLAY`.

use resp::Reply;
use store::Direction;

use super::{check_format, parse_page};
use crate::command::args::is_keyword;
use crate::command::{Args, Context, Events};
use crate::error::{Error, Result};
use crate::keyspace;
use crate::limits::{MAX_REDELIVERED_ENTRIES, READ_BUDGET_BYTES};
use crate::types::stream::handlers::open_with_policy;
use crate::types::stream::header::Stream;
use crate::types::stream::id::StreamId;
use crate::types::stream::trim::References;

const DEFAULT_COUNT: usize = 1000;
const MAX_CORRECTIONS: usize = 100;

/// Looks at `COUNT` dead letters, of which some may be other groups'. Replies with the id at which
/// to go on, or `0-0` at the end, and how many it has replayed.
pub fn replay(ctx: &mut Context, mut args: Args, reply: &mut Reply) -> Result<()> {
    let (from, key, name) = (args.take()?, args.take()?, args.take()?);
    let ((range, mut count), mut corrections) = (parse_page(&mut args)?, Vec::new());
    while args.flag("SET") {
        check_format(ctx, "SET needs")?;
        corrections.push([args.take()?, args.take()?]);
    }
    if count.is_none() && args.rest().first().is_some_and(|word| is_keyword(word, "COUNT")) {
        (_, count) = parse_page(&mut args)?;
    }
    args.finish()?;
    if corrections.len() > MAX_CORRECTIONS {
        return Err(Error::new(format!("ERR a replay may set at most {MAX_CORRECTIONS} fields")));
    }
    if from == key {
        return Err(Error::new("ERR source and destination objects are the same"));
    }
    let (mut stream, mut group) = open_with_policy(ctx, key, name)?;
    if group.policy().ack_wait.is_none() {
        return Err(Error::new(
            "ERR the group has no ACKWAIT, so its readers would not get what is replayed",
        ));
    }
    let mut source = Stream::open_existing(ctx, from)?;

    let count = count.unwrap_or(DEFAULT_COUNT).min(MAX_REDELIVERED_ENTRIES);
    let (mut letters, mut bytes, mut cursor) = (Vec::new(), 0, StreamId::ZERO);
    for slot in source.slots(&ctx.txn, range, Direction::Forward) {
        if letters.len() == count || bytes >= READ_BUDGET_BYTES {
            cursor = slot?.place.id;
            break;
        }
        let letter = source.load(&ctx.txn, slot?)?;
        bytes += letter.body.len();
        letters.push(letter);
    }
    let mut replayed = Vec::new();
    for letter in letters {
        if stream.replay(ctx, &mut group, &letter, &corrections)? {
            replayed.push(letter.id);
        }
    }
    if !replayed.is_empty() {
        source.delete(&mut ctx.txn, &replayed, References::Keep)?;
        keyspace::save(ctx, &source);
        ctx.notify(Events::STREAM, "xdel", from)?;
        stream.save_group(ctx, &mut group)?;
        ctx.touch(key);
        ctx.notify(Events::STREAM, "mq-replay", key)?;
    }
    reply.array(2);
    cursor.write(reply);
    reply.integer(replayed.len());
    Ok(())
}
