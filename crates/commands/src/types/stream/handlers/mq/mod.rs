//! The `MQ.*` commands, which Redis does not have.

mod replay;
mod schedule;
mod settings;

use super::count_or_all;
use crate::command::{Access, Args, Command, Flags, Handler, Keys};
use crate::error::{Error, Result};
use crate::types::stream::id::{IdRange, StreamId};

pub(crate) const COMMANDS: &[Command] = &[
    Command {
        name: "mq.policy",
        arity: -3,
        flags: Flags::WRITE.union(Flags::FAST),
        keys: Keys::FirstAndOption("DEADLETTER"),
        access: Access::ReadWrite,
        syntax: "key group [CLEAR <setting | ALL>] [ACKWAIT ms] [BACKOFF max-ms] [MAXDELIVER count \
                 DEADLETTER key] [CONSUMERTTL ms]",
        summary: "Sets or shows what becomes of a group's unacknowledged entries and idle consumers.",
        handler: Handler::Data(settings::policy),
        ..Command::DEFAULT
    },
    Command {
        name: "mq.retention",
        arity: -2,
        flags: Flags::WRITE.union(Flags::FAST),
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
        flags: Flags::WRITE.union(Flags::ADDS_DATA).union(Flags::FAST),
        keys: Keys::At(1),
        access: Access::Write,
        syntax: "key <IN ms | AT unix-time-milliseconds> field value [field value ...]",
        summary: "Appends an entry to a stream later, and returns a handle for it.",
        handler: Handler::Data(schedule::schedule),
        ..Command::DEFAULT
    },
    Command {
        name: "mq.cancel",
        arity: 3,
        flags: Flags::WRITE.union(Flags::FAST),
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
        name: "mq.replay",
        arity: -4,
        flags: Flags::WRITE.union(Flags::ADDS_DATA),
        keys: Keys::Peers,
        access: Access::ReadWrite,
        syntax: "dead-letter-key key group [start end] [COUNT count]",
        summary: "Moves dead letters back to the group that they failed in, and to no other.",
        handler: Handler::Data(replay::replay),
        ..Command::DEFAULT
    },
];

/// Parses `[start end] [COUNT count]`, which must be all that is left.
fn parse_page(mut args: Args) -> Result<(IdRange, Option<usize>)> {
    let (mut range, mut count) = (StreamId::ALL, args.option("COUNT"));
    if count.is_none() && !args.is_empty() {
        let (start, end) = (args.take()?, args.take()?);
        range = StreamId::parse_start(start)?..=StreamId::parse_end(end)?;
        count = args.option("COUNT");
    }
    args.finish()?;
    let count = count.map(|count| at_least(1, count, "COUNT")).transpose()?;
    Ok((range, count.map(|count| count_or_all(count.cast_signed()))))
}

/// Reads the value of `option`, which is a whole number.
fn at_least(min: u64, value: &[u8], option: &str) -> Result<u64> {
    let number = resp::parse_integer(value).and_then(|number| u64::try_from(number).ok());
    number
        .filter(|number| *number >= min)
        .ok_or_else(|| Error::new(format!("ERR {option} must be an integer of at least {min}")))
}
