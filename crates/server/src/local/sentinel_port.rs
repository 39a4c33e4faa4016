//! The commands that differ on the sentinel port. None of them needs a leader.

use bytes::Bytes;
use commands::pubsub::{TopicKind, parse_name};
use commands::table::{Access, Command, Flags};
use commands::{Args, Error};

use super::pubsub::{confirm, reported_count};
use crate::connection::{Connection, Switches};

const MAX_SUBSCRIPTIONS: usize = 256;

pub(super) const ROLE: &[Command] = &[Command {
    name: "role",
    arity: 1,
    flags: Flags::FAST.union(Flags::DANGEROUS),
    summary: "Says that this is a sentinel, and gives the master's name.",
    handler: local!(role),
    ..Command::DEFAULT
}];

pub(super) const PUBSUB: &[Command] = &[
    Command {
        name: "subscribe",
        arity: -2,
        flags: Flags::WHILE_SUBSCRIBED.union(Flags::ALWAYS_REPLIES),
        access: Access::Subscribe,
        syntax: "channel [channel ...]",
        summary: "Listens to the sentinel's events.",
        handler: local!(|conn, args| subscribe(conn, TopicKind::Channels, args)),
        ..Command::DEFAULT
    },
    Command {
        name: "psubscribe",
        arity: -2,
        flags: Flags::WHILE_SUBSCRIBED.union(Flags::ALWAYS_REPLIES),
        access: Access::SubscribeToPatterns,
        syntax: "pattern [pattern ...]",
        summary: "Listens to the events that match patterns.",
        handler: local!(|conn, args| subscribe(conn, TopicKind::Patterns, args)),
        ..Command::DEFAULT
    },
    Command {
        name: "unsubscribe",
        arity: -1,
        flags: Flags::WHILE_SUBSCRIBED.union(Flags::ALWAYS_REPLIES),
        access: Access::Unsubscribe,
        syntax: "[channel [channel ...]]",
        summary: "Stops listening to some events, or to all.",
        handler: local!(|conn, args| unsubscribe(conn, TopicKind::Channels, args)),
        ..Command::DEFAULT
    },
    Command {
        name: "punsubscribe",
        arity: -1,
        flags: Flags::WHILE_SUBSCRIBED.union(Flags::ALWAYS_REPLIES),
        access: Access::Unsubscribe,
        syntax: "[pattern [pattern ...]]",
        summary: "Stops listening to some patterns, or to all.",
        handler: local!(|conn, args| unsubscribe(conn, TopicKind::Patterns, args)),
        ..Command::DEFAULT
    },
];

fn role(conn: &mut Connection, _: Args) -> commands::Result<()> {
    conn.reply.array(2);
    conn.reply.bulk("sentinel");
    conn.reply.array(1);
    conn.reply.bulk(&conn.shared.config.sentinel_name);
    Ok(())
}

fn subscribe(conn: &mut Connection, kind: TopicKind, args: Args) -> commands::Result<()> {
    if reported_count(conn, kind) + args.rest().len() > MAX_SUBSCRIPTIONS {
        return Err(Error::new(format!(
            "ERR a sentinel's client may have at most {MAX_SUBSCRIPTIONS} subscriptions"
        )));
    }
    for name in args.rest().iter().map(|name| parse_name(name)).collect::<Result<Vec<_>, _>>()? {
        let switches = conn.switches.get_or_insert_with(|| Switches::new(&conn.shared));
        switches.names[kind as usize].insert(name.clone());
        confirm(conn, kind, "subscribe", Some(&name), reported_count(conn, kind));
    }
    Ok(())
}

fn unsubscribe(conn: &mut Connection, kind: TopicKind, args: Args) -> commands::Result<()> {
    let mut names = Vec::from_iter(args.rest().iter().map(|name| Bytes::copy_from_slice(name)));
    if names.is_empty() {
        names.extend(conn.switches.iter().flat_map(|it| &it.names[kind as usize]).cloned());
    }
    if names.is_empty() {
        confirm(conn, kind, "unsubscribe", None, reported_count(conn, kind));
    }
    for name in &names {
        conn.switches.iter_mut().for_each(|it| _ = it.names[kind as usize].remove(name));
        confirm(conn, kind, "unsubscribe", Some(name), reported_count(conn, kind));
    }
    Ok(())
}
