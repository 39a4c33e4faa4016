//! `SLOWLOG`, over the logs of all nodes.

use std::cmp::Reverse;

use commands::table::{Command, Flags, Handler};
use commands::{Args, Error};
use resp::Value;

use crate::connection::{Answered, Connection};
use crate::relay::{self, Scope};

pub(super) const COMMANDS: &[Command] = &[Command {
    name: "slowlog",
    arity: -2,
    summary: "Shows the commands that clients of any node waited long for.",
    handler: Handler::Subcommands(SUBCOMMANDS),
    ..Command::DEFAULT
}];

const SUBCOMMANDS: &[Command] = &[
    Command {
        name: "slowlog|get",
        arity: -2,
        flags: Flags::OPERATOR,
        syntax: "[count]",
        summary: "Gives the latest entries: ten, or with -1 all.",
        handler: local!(async get),
        ..Command::DEFAULT
    },
    Command {
        name: "slowlog|len",
        arity: 2,
        flags: Flags::OPERATOR,
        summary: "Counts the entries.",
        handler: local!(async len),
        ..Command::DEFAULT
    },
    Command {
        name: "slowlog|reset",
        arity: 2,
        flags: Flags::OPERATOR,
        summary: "Drops the entries.",
        handler: local!(async reset),
        ..Command::DEFAULT
    },
    Command::help("slowlog|help"),
];

async fn get(conn: &mut Connection, args: Args<'_>) -> Answered {
    let count = match args.rest() {
        [] => 10,
        [count] => resp::parse_integer(count)
            .filter(|count| *count >= -1)
            .ok_or_else(|| Error::new("ERR count should be greater than or equal to -1"))?,
        _ => return Err(Error::subcommand_syntax(args.whole()).into()),
    };
    let mut entries = relay::slow_log_entries(&conn.shared, Scope::AsClientsExpect).await;
    // Decoded entries sort by their ids.
    entries.sort_by_cached_key(|entry| Reverse(Value::decode(entry).ok()));
    entries.truncate(usize::try_from(count).unwrap_or(usize::MAX));
    conn.reply.array(entries.len());
    entries.iter().for_each(|entry| conn.reply.raw(entry));
    Ok(())
}

async fn len(conn: &mut Connection, _: Args<'_>) -> Answered {
    conn.reply.integer(relay::slow_log_entries(&conn.shared, Scope::AsClientsExpect).await.len());
    Ok(())
}

async fn reset(conn: &mut Connection, _: Args<'_>) -> Answered {
    relay::reset_slow_logs(&conn.shared).await;
    conn.reply.ok();
    Ok(())
}
