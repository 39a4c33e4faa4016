//! `SUBSCRIBE`, `UNSUBSCRIBE`, and their forms for patterns and shard channels.

use std::collections::BTreeSet;

use bytes::Bytes;
use commands::pubsub::{TopicKind, parse_name};
use commands::table::{Access, Command, Flags, Keys};
use commands::{Args, Error};

use crate::connection::{Answered, Connection};

const MAX_SUBSCRIPTIONS: usize = 1_000_000;

pub(super) const COMMANDS: &[Command] = &[
    Command {
        name: "subscribe",
        arity: -2,
        flags: Flags::WHILE_SUBSCRIBED.union(Flags::ALWAYS_REPLIES),
        access: Access::Subscribe,
        syntax: "channel [channel ...]",
        summary: "Listens to channels.",
        handler: local!(async |conn, args| subscribe(conn, TopicKind::Channels, args)),
        ..Command::DEFAULT
    },
    Command {
        name: "psubscribe",
        arity: -2,
        flags: Flags::WHILE_SUBSCRIBED.union(Flags::ALWAYS_REPLIES),
        access: Access::SubscribeToPatterns,
        syntax: "pattern [pattern ...]",
        summary: "Listens to the channels that match patterns.",
        handler: local!(async |conn, args| subscribe(conn, TopicKind::Patterns, args)),
        ..Command::DEFAULT
    },
    Command {
        name: "ssubscribe",
        arity: -2,
        flags: Flags::WHILE_SUBSCRIBED.union(Flags::ALWAYS_REPLIES),
        keys: Keys::From(1),
        access: Access::Subscribe,
        syntax: "shardchannel [shardchannel ...]",
        summary: "Listens to shard channels.",
        handler: local!(async |conn, args| subscribe(conn, TopicKind::ShardChannels, args)),
        ..Command::DEFAULT
    },
    Command {
        name: "unsubscribe",
        arity: -1,
        flags: Flags::WHILE_SUBSCRIBED.union(Flags::ALWAYS_REPLIES),
        access: Access::Unsubscribe,
        syntax: "[channel [channel ...]]",
        summary: "Stops listening to some channels, or to all.",
        handler: local!(async |conn, args| unsubscribe(conn, TopicKind::Channels, args)),
        ..Command::DEFAULT
    },
    Command {
        name: "punsubscribe",
        arity: -1,
        flags: Flags::WHILE_SUBSCRIBED.union(Flags::ALWAYS_REPLIES),
        access: Access::Unsubscribe,
        syntax: "[pattern [pattern ...]]",
        summary: "Stops listening to some patterns, or to all.",
        handler: local!(async |conn, args| unsubscribe(conn, TopicKind::Patterns, args)),
        ..Command::DEFAULT
    },
    Command {
        name: "sunsubscribe",
        arity: -1,
        flags: Flags::WHILE_SUBSCRIBED.union(Flags::ALWAYS_REPLIES),
        keys: Keys::From(1),
        access: Access::Unsubscribe,
        syntax: "[shardchannel [shardchannel ...]]",
        summary: "Stops listening to some shard channels, or to all.",
        handler: local!(async |conn, args| unsubscribe(conn, TopicKind::ShardChannels, args)),
        ..Command::DEFAULT
    },
];

async fn subscribe(conn: &mut Connection, kind: TopicKind, args: Args<'_>) -> Answered {
    if kind == TopicKind::ShardChannels && conn.in_exec {
        return Err(Error::new("ERR SSUBSCRIBE isn't allowed for a DENY BLOCKING client").into());
    }
    if conn.shared.sharding().is_ok_and(|(_, state)| state.is_outside()) {
        return Err(Error::outside().into());
    }
    let names = args.rest().iter().map(|name| parse_name(name)).collect::<Result<Vec<_>, _>>()?;
    let (mut count, limits) = (reported_count(conn, kind), conn.shared.config.subscriber_limits);
    let new_subscriber = || conn.shared.node.subscriber(limits, conn.session.client.killed.clone());
    let subscriber = conn.subscriber.get_or_insert_with(new_subscriber);
    let mut new: BTreeSet<&Bytes> =
        names.iter().filter(|it| !subscriber.names(kind).contains(*it)).collect();
    if TopicKind::ALL.iter().map(|kind| subscriber.names(*kind).len()).sum::<usize>() + new.len()
        > MAX_SUBSCRIPTIONS
    {
        return Err(Error::new(format!(
            "ERR a client may have at most {MAX_SUBSCRIPTIONS} subscriptions"
        ))
        .into());
    }
    subscriber.subscribe(kind, &names).await?;
    for name in &names {
        count += usize::from(new.remove(name));
        confirm(conn, kind, "subscribe", Some(name), count);
    }
    Ok(())
}

async fn unsubscribe(conn: &mut Connection, kind: TopicKind, args: Args<'_>) -> Answered {
    let mut count = reported_count(conn, kind);
    let mut names: Vec<Bytes> =
        args.rest().iter().map(|name| Bytes::copy_from_slice(name)).collect();
    let mut ended = BTreeSet::new();
    if let Some(subscriber) = &mut conn.subscriber {
        if names.is_empty() {
            names.extend(subscriber.names(kind).iter().cloned());
        }
        ended.extend(names.iter().filter(|it| subscriber.names(kind).contains(*it)));
        subscriber.unsubscribe(kind, &names).await;
    }
    if !conn.in_exec {
        conn.send_waiting_messages().await?;
    }
    if names.is_empty() {
        confirm(conn, kind, "unsubscribe", None, count);
    }
    for name in &names {
        count -= usize::from(ended.remove(name));
        confirm(conn, kind, "unsubscribe", Some(name), count);
    }
    Ok(())
}

/// Shard channels are counted by themselves, and the other two together.
pub(super) fn reported_count(conn: &Connection, kind: TopicKind) -> usize {
    match kind {
        TopicKind::ShardChannels => conn.subscriptions(kind),
        _ => conn.subscriptions(TopicKind::Channels) + conn.subscriptions(TopicKind::Patterns),
    }
}

pub(super) fn confirm(
    conn: &mut Connection,
    kind: TopicKind,
    verb: &str,
    name: Option<&Bytes>,
    count: usize,
) {
    let prefix = match kind {
        TopicKind::Channels => "",
        TopicKind::Patterns => "p",
        TopicKind::ShardChannels => "s",
    };
    conn.reply.push(3);
    conn.reply.bulk(format!("{prefix}{verb}"));
    match name {
        Some(name) => conn.reply.bulk(name),
        None => conn.reply.null(),
    }
    conn.reply.integer(count);
}
