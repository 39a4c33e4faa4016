//! What the pops of lists and of sorted sets share: timeouts, choosing among keys, waiting, and
//! noting what they took.

use std::time::Duration;

use bytes::Bytes;
use resp::{Reply, Request};

use crate::command::args::count_or;
use crate::command::{Args, Context, Flow, Popped, Source, Wait};
use crate::error::{Error, Result};
use crate::keyspace::{self, Kind, Meta, Object};
use crate::time::Millis;

/// Redis refuses a timeout whose text is longer than this.
const MAX_TIMEOUT_BYTES: usize = 5119;

/// How long a blocking pop may wait. `None` is for ever.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Timeout(Option<Duration>);

impl Timeout {
    /// Reads a number of seconds. It is rounded up to a millisecond, so that a tiny timeout does
    /// not become zero, which means for ever.
    pub(crate) fn parse(argument: &[u8], now: Millis) -> Result<Self> {
        let seconds = resp::parse_double(argument)
            .filter(|_| argument.len() <= MAX_TIMEOUT_BYTES)
            .ok_or_else(|| Error::new("ERR timeout is not a float or out of range"))?;
        // The cast saturates, so an infinity fails one of the two checks.
        let millis = u64::try_from((seconds * 1000.0).ceil() as i64)
            .map_err(|_| Error::new("ERR timeout is negative"))?;
        if millis.saturating_add(now.0) >= i64::MAX.unsigned_abs() {
            return Err(Error::new("ERR timeout is out of range"));
        }
        Ok(Self((millis > 0).then(|| Duration::from_millis(millis))))
    }
}

/// The arguments of `LMPOP` and `ZMPOP`: `numkeys key [key ...] <end> [COUNT count]`.
pub(crate) struct MultiPop<'a, End> {
    pub(crate) keys: &'a [&'a [u8]],
    pub(crate) end: End,
    pub(crate) count: u64,
}

impl<'a, End> MultiPop<'a, End> {
    pub(crate) fn parse(mut args: Args<'a>, parse_end: fn(&[u8]) -> Result<End>) -> Result<Self> {
        let key_count = usize::try_from(positive(args.take()?, "numkeys")?).ok();
        let keys = key_count.and_then(|count| args.take_many(count)).ok_or_else(Error::syntax)?;
        let end = parse_end(args.take()?)?;
        let count = args.option("COUNT").map_or(Ok(1), |count| positive(count, "count"))?;
        args.finish()?;
        Ok(Self { keys, end, count })
    }
}

/// The count of a pop from one key, which may be zero.
pub(crate) fn parse_count(argument: &[u8]) -> Result<u64> {
    count_or(argument, "ERR value is out of range, must be positive")
}

fn positive(argument: &[u8], name: &str) -> Result<u64> {
    let number = resp::parse_integer(argument).filter(|number| *number > 0);
    number
        .map(i64::unsigned_abs)
        .ok_or_else(|| Error::new(format!("ERR {name} should be greater than 0")))
}

/// The first of `keys` that exists, or `WRONGTYPE` if that one is of another type.
///
/// As in Redis, a client that is already waiting takes no notice of other types until one of its
/// keys has something for it.
pub(crate) fn first_existing<'k, M: Meta>(
    ctx: &mut Context,
    keys: &[&'k [u8]],
) -> Result<Option<Object<'k, M>>> {
    match keys.iter().find_map(|key| keyspace::open(ctx, key).transpose()).transpose() {
        Err(Error::Reply(_)) if ctx.is_retry() && !any_holds(ctx, keys, M::KIND)? => Ok(None),
        found => found,
    }
}

fn any_holds(ctx: &mut Context, keys: &[&[u8]], kind: Kind) -> Result<bool> {
    for key in keys {
        if keyspace::kind_of(ctx, key)? == Some(kind) {
            return Ok(true);
        }
    }
    Ok(false)
}

/// Blocks the command that `args` belong to, until one of `keys` holds a `kind`. Each type has its
/// own queue of waiters, so that a waiter for another type does not hold up those behind it.
pub(crate) fn wait(kind: Kind, keys: &[&[u8]], timeout: Timeout, args: Args) -> Flow {
    Flow::Wait(Box::new(Wait {
        consumer: None,
        keys: keys.iter().map(|key| Bytes::copy_from_slice(key)).collect(),
        class: Bytes::from_static(kind.name().as_bytes()),
        timeout: timeout.0,
        wake_at: None,
        retry: Request::new(args.whole()),
    }))
}

/// Notes that the rest of `reply` will be elements taken from `object`. A transaction or a script
/// may have recorded them elsewhere, so its pops are never given back.
pub(crate) fn note<M>(ctx: &mut Context, object: &Object<M>, source: Source, reply: &Reply) {
    if ctx.format.gives_back_pops() && !ctx.overlay().is_in_scope() {
        ctx.set_popped(Popped {
            database_id: object.database_id(),
            key: object.name.to_vec(),
            source: source.into(),
            deadline: Millis::to_stored(object.deadline()),
            elements_at: reply.len() as u64,
        });
    }
}
