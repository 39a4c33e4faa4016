//! The `MQ.*` commands, which Redis does not have.

mod control;
mod replay;
mod schedule;
mod settings;

use super::count_or_all;
use crate::command::args::is_keyword;
use crate::command::{Access, Args, Command, Context, Flags, Handler, Keys};
use crate::error::{Error, Result};
use crate::types::stream::id::{IdRange, StreamId};

pub(crate) const COMMANDS: &[Command] = &[
    Command {
        name: "mq.policy",
        arity: -3,
        flags: Flags::FAST_WRITE,
        keys: Keys::FirstAndOption("DEADLETTER"),
        access: Access::ReadWrite,
        syntax: "key group [CLEAR <setting | ALL>] [ACKWAIT ms] [BACKOFF max-ms] [MAXDELIVER count] \
                 [DEADLETTER key] [CONSUMERTTL ms] [ORDERBY field] [RETRYDELAY ms] \
                 [MAXPENDING count] [TTL ms]",
        summary: "Sets or shows how a group delivers, retries and gives up on its entries.",
        handler: Handler::Data(settings::policy),
        ..Command::DEFAULT
    },
    Command {
        name: "mq.retention",
        arity: -2,
        flags: Flags::FAST_WRITE,
        keys: Keys::At(1),
        access: Access::Write,
        syntax: "key [CLEAR <setting | ALL>] [ACKED] [MAXAGE ms] [MAXLEN count]",
        summary: "Sets or shows when a stream drops the entries that no group needs.",
        handler: Handler::Data(settings::retention),
        ..Command::DEFAULT
    },
    Command {
        name: "mq.schedule",
        arity: -6,
        flags: Flags::FAST_ADD,
        keys: Keys::At(1),
        access: Access::Write,
        syntax: "key [IDMP producer id] <IN ms | AT unix-time-milliseconds> field value [field value ...]",
        summary: "Appends an entry to a stream later, and returns a handle for it.",
        handler: Handler::Data(schedule::schedule),
        ..Command::DEFAULT
    },
    Command {
        name: "mq.cancel",
        arity: 3,
        flags: Flags::FAST_WRITE,
        keys: Keys::At(1),
        access: Access::Write,
        syntax: "key handle",
        summary: "Drops a scheduled message, and says whether it was still waiting.",
        handler: Handler::Data(schedule::cancel),
        ..Command::DEFAULT
    },
    Command {
        name: "mq.scheduled",
        arity: -2,
        flags: Flags::READ,
        keys: Keys::At(1),
        access: Access::Read,
        syntax: "key [start end] [COUNT count]",
        summary: "Lists a stream's scheduled messages, soonest first.",
        handler: Handler::Data(schedule::scheduled),
        ..Command::DEFAULT
    },
    Command {
        name: "mq.replayed",
        arity: 3,
        flags: Flags::FAST_READ,
        keys: Keys::At(1),
        access: Access::Read,
        syntax: "key group",
        summary: "Counts the dead letters that were replayed to a group, and that it has not finished.",
        handler: Handler::Data(control::replayed),
        ..Command::DEFAULT
    },
    Command {
        name: "mq.peek",
        arity: 4,
        flags: Flags::FAST_READ,
        keys: Keys::At(1),
        access: Access::Read,
        syntax: "key group id",
        summary: "Shows an entry as a group would get it, which differs for a dead letter that was corrected.",
        handler: Handler::Data(control::peek),
        ..Command::DEFAULT
    },
    Command {
        name: "mq.held",
        arity: -3,
        flags: Flags::READ,
        keys: Keys::At(1),
        access: Access::Read,
        syntax: "key group [start end] [COUNT count]",
        summary: "Lists the entries that wait for their turn in an ordered group, with their delivery counts.",
        handler: Handler::Data(control::held),
        ..Command::DEFAULT
    },
    Command {
        name: "mq.replay",
        arity: -4,
        flags: Flags::WRITE.union(Flags::ADDS_DATA),
        keys: Keys::Peers,
        access: Access::ReadWrite,
        syntax: "dead-letter-key key group [start end] [COUNT count] [SET field value [SET field value ...]]",
        summary: "Moves dead letters back to the group that they failed in, and to no other.",
        handler: Handler::Data(replay::replay),
        ..Command::DEFAULT
    },
    Command {
        name: "mq.nack",
        arity: -4,
        flags: Flags::FAST_WRITE,
        keys: Keys::At(1),
        access: Access::Write,
        syntax: "key group id [DELAY ms | FATAL] [REASON text]",
        summary: "Gives back a pending entry, to be tried again after a delay or to be a dead letter.",
        handler: Handler::Data(control::nack),
        ..Command::DEFAULT
    },
    Command {
        name: "mq.pause",
        arity: 3,
        flags: Flags::FAST_WRITE,
        keys: Keys::At(1),
        access: Access::Write,
        syntax: "key group",
        summary: "Stops a group from delivering. Its readers wait.",
        handler: Handler::Data(|ctx, args, reply| control::set_paused(ctx, args, true, reply)),
        ..Command::DEFAULT
    },
    Command {
        name: "mq.resume",
        arity: 3,
        flags: Flags::FAST_WRITE,
        keys: Keys::At(1),
        access: Access::Write,
        syntax: "key group",
        summary: "Lets a paused group deliver again.",
        handler: Handler::Data(|ctx, args, reply| control::set_paused(ctx, args, false, reply)),
        ..Command::DEFAULT
    },
    Command {
        name: "mq.purge",
        arity: 3,
        flags: Flags::WRITE,
        keys: Keys::At(1),
        access: Access::Write,
        syntax: "key group",
        summary: "Drops what a group has unread, held and pending, and counts it.",
        handler: Handler::Data(control::purge),
        ..Command::DEFAULT
    },
    Command {
        name: "mq.rule",
        arity: -1,
        flags: Flags::WRITE
            .union(Flags::DANGEROUS)
            .union(Flags::EVERY_SHARD)
            .union(Flags::SHOWS_WITHOUT_OPTIONS),
        syntax: "[pattern [CLEAR <setting | ALL>] [QUOTA count] [option [option ...]]]",
        summary: "Sets or shows the settings for all queues whose names match a pattern.",
        handler: Handler::Data(settings::rule),
        ..Command::DEFAULT
    },
];

/// Takes `[start end] [COUNT count]`.
fn parse_page(args: &mut Args) -> Result<(IdRange, Option<usize>)> {
    let mut range = StreamId::ALL;
    if args
        .rest()
        .first()
        .is_some_and(|word| !is_keyword(word, "COUNT") && !is_keyword(word, "SET"))
    {
        let (start, end) = (args.take()?, args.take()?);
        range = StreamId::parse_start(start)?..=StreamId::parse_end(end)?;
    }
    let count = args.option("COUNT").map(|count| at_least(1, count, "COUNT")).transpose()?;
    Ok((range, count.map(|count| count_or_all(count.cast_signed()))))
}

/// Reads the value of `option`, which is a whole number.
fn at_least(min: u64, value: &[u8], option: &str) -> Result<u64> {
    let number = resp::parse_integer(value).and_then(|number| u64::try_from(number).ok());
    number
        .filter(|number| *number >= min)
        .ok_or_else(|| Error::new(format!("ERR {option} must be an integer of at least {min}")))
}

/// `subject` comes with its verb, as in `MQ.PAUSE needs`.
fn check_format(ctx: &Context, subject: &str) -> Result<()> {
    if ctx.format.has_queue_controls() { Ok(()) } else { Err(Error::needs_upgrade(subject)) }
}
