//! `TIME`, `ROLE`, `MODULE` and `MONITOR`.

use std::time::Duration;

use commands::table::{Categories, Command, Flags, Handler};
use commands::{Args, Context, Error};
use resp::Reply;

use crate::connection::{Answered, Connection, Monitor};
use crate::process::unix_time;

pub(super) const COMMANDS: &[Command] = &[
    Command {
        name: "time",
        arity: 1,
        flags: Flags::FAST,
        summary: "Reads this node's clock, as seconds and microseconds.",
        handler: local!(time, executor: time_in_script),
        ..Command::DEFAULT
    },
    Command {
        name: "monitor",
        arity: 1,
        flags: Flags::OPERATOR,
        summary: "Shows the commands that clients send, to any node.",
        handler: local!(async monitor),
        ..Command::DEFAULT
    },
    Command {
        name: "role",
        arity: 1,
        flags: Flags::FAST.union(Flags::DANGEROUS),
        extra_categories: Categories::ADMIN,
        summary: "Says that this node is a master, as every node does.",
        handler: local!(role),
        ..Command::DEFAULT
    },
    Command {
        name: "module",
        arity: -2,
        summary: "Shows that there are no modules.",
        handler: Handler::Subcommands(MODULE_SUBCOMMANDS),
        ..Command::DEFAULT
    },
];

const MODULE_SUBCOMMANDS: &[Command] = &[
    Command {
        name: "module|list",
        arity: 2,
        flags: Flags::OPERATOR,
        summary: "Lists none, since raftmq loads no modules.",
        handler: local!(modules),
        ..Command::DEFAULT
    },
    Command::help("module|help"),
];

fn modules(conn: &mut Connection, _: Args) -> commands::Result<()> {
    conn.reply.array(0);
    Ok(())
}

fn time(conn: &mut Connection, _: Args) -> commands::Result<()> {
    write_time(unix_time(), &mut conn.reply);
    Ok(())
}

/// A script sees the cluster's time, which stands still while it runs.
fn time_in_script(ctx: &mut Context, _: Args, reply: &mut Reply) -> commands::Result<()> {
    write_time(Duration::from_millis(ctx.now().0), reply);
    Ok(())
}

fn write_time(since_1970: Duration, reply: &mut Reply) {
    reply.array(2);
    reply.bulk(since_1970.as_secs().to_string());
    reply.bulk(since_1970.subsec_micros().to_string());
}

async fn monitor(conn: &mut Connection, _: Args<'_>) -> Answered {
    if conn.in_exec {
        return Err(Error::new("ERR MONITOR isn't allowed for DENY BLOCKING client").into());
    }
    conn.monitor = Some(Monitor::start(&conn.shared).await);
    conn.reply.ok();
    Ok(())
}

fn role(conn: &mut Connection, _: Args) -> commands::Result<()> {
    conn.reply.array(3);
    conn.reply.bulk("master");
    conn.reply.integer(conn.shared.node.status().applied_index);
    conn.reply.array(0);
    Ok(())
}
