//! `LATENCY` and `CONFIG RESETSTAT`, about the node that is asked.

use commands::Args;
use commands::table::{Command, Flags, Handler};

use crate::connection::Connection;

/// The only event. Its samples are those of the slow log.
const EVENT: &str = "command";

pub(super) const COMMANDS: &[Command] = &[
    Command {
        name: "latency",
        arity: -2,
        summary: "Shows how long this node's clients have waited.",
        handler: Handler::Subcommands(SUBCOMMANDS),
        ..Command::DEFAULT
    },
    Command {
        name: "config|resetstat",
        arity: 2,
        flags: Flags::OPERATOR,
        summary: "Sets this node's counts of commands and errors to zero.",
        handler: local!(reset_statistics),
        ..Command::DEFAULT
    },
];

const SUBCOMMANDS: &[Command] = &[
    Command {
        name: "latency|histogram",
        arity: -2,
        flags: Flags::OPERATOR,
        syntax: "[command [command ...]]",
        summary: "Counts the calls of some commands, or of all, by how long they took.",
        handler: local!(histogram),
        ..Command::DEFAULT
    },
    Command {
        name: "latency|history",
        arity: 3,
        flags: Flags::OPERATOR,
        syntax: "event",
        summary: "Gives the latest seconds in which a command was slow, for the event called command.",
        handler: local!(history),
        ..Command::DEFAULT
    },
    Command {
        name: "latency|latest",
        arity: 2,
        flags: Flags::OPERATOR,
        summary: "Gives the latest slow command and the slowest.",
        handler: local!(latest),
        ..Command::DEFAULT
    },
    Command {
        name: "latency|reset",
        arity: -2,
        flags: Flags::OPERATOR,
        syntax: "[event [event ...]]",
        summary: "Forgets the slow commands.",
        handler: local!(reset),
        ..Command::DEFAULT
    },
    Command::help("latency|help"),
];

fn histogram(conn: &mut Connection, args: Args) -> commands::Result<()> {
    let names = Vec::from_iter(args.rest().iter().map(|name| name.to_ascii_lowercase()));
    let is_named = |command: &str| {
        names
            .iter()
            .any(|name| matches!(command.as_bytes().strip_prefix(&**name), Some([] | [b'|', ..])))
    };
    let (map, mut pairs) = (conn.reply.open_array(), 0);
    for (name, meters) in conn.shared.meters.used() {
        let counts = meters.by_duration.iter().map(|count| count.get()).zip(0..);
        let counts = Vec::from_iter(counts.filter(|(count, _)| *count > 0));
        if counts.is_empty() || !(names.is_empty() || is_named(name)) {
            continue;
        }
        let (reply, mut calls) = (&mut conn.reply, 0);
        reply.bulk(name);
        reply.map(2);
        reply.bulk("calls");
        reply.integer(counts.iter().map(|(count, _)| count).sum::<u64>());
        reply.bulk("histogram_usec");
        reply.map(counts.len());
        for (count, power) in counts {
            calls += count;
            reply.integer(1_u64 << power);
            reply.integer(calls);
        }
        pairs += 1;
    }
    conn.reply.close_map(map, pairs);
    Ok(())
}

fn history(conn: &mut Connection, mut args: Args) -> commands::Result<()> {
    let (spikes, is_known) = (conn.shared.slow_log.spikes.lock(), args.take()? == EVENT.as_bytes());
    let samples = spikes.samples.iter().take(if is_known { usize::MAX } else { 0 });
    conn.reply.array(samples.len());
    for (second, ms) in samples {
        conn.reply.array(2);
        conn.reply.integer(*second);
        conn.reply.integer(*ms);
    }
    Ok(())
}

fn latest(conn: &mut Connection, _: Args) -> commands::Result<()> {
    let spikes = conn.shared.slow_log.spikes.lock();
    conn.reply.array(spikes.samples.len().min(1));
    if let Some((second, ms)) = spikes.samples.back() {
        conn.reply.array(4);
        conn.reply.bulk(EVENT);
        [(*second).into(), *ms, spikes.longest_ms]
            .into_iter()
            .for_each(|it| conn.reply.integer(it));
    }
    Ok(())
}

fn reset(conn: &mut Connection, args: Args) -> commands::Result<()> {
    let is_named = args.is_empty() || args.rest().contains(&EVENT.as_bytes());
    let spikes = is_named.then(|| std::mem::take(&mut *conn.shared.slow_log.spikes.lock()));
    conn.reply.integer(u8::from(spikes.is_some_and(|it| !it.samples.is_empty())));
    Ok(())
}

fn reset_statistics(conn: &mut Connection, _: Args) -> commands::Result<()> {
    conn.shared.meters.reset();
    conn.shared.commands_processed.reset();
    conn.shared.connections_received.reset();
    conn.shared.meters.received("config|resetstat", 1);
    conn.reply.ok();
    Ok(())
}
