//! Pub/Sub. The leader executes `PUBLISH`, and the message then travels in the log, so that every
//! node delivers the same messages in the same order. The server keeps each client's subscriptions.

use std::sync::LazyLock;

use bytes::Bytes;
use resp::Reply;

use crate::command::{Access, Args, Command, Context, Flags, Handler, Keys};
use crate::error::{Error, Result};
use crate::glob;
use crate::sharding::{Envelope, Kind, Published};
use crate::topics::MAX_NAME_BYTES;
pub use crate::topics::{Audience, Message, Topic, TopicKind, Topics};

pub(crate) const COMMANDS: &[Command] = &[
    Command {
        name: "publish",
        arity: 3,
        flags: Flags::ON_LEADER.union(Flags::FAST),
        access: Access::Publish,
        syntax: "channel message",
        summary: "Sends a message, and counts its receivers on all nodes.",
        handler: Handler::Data(publish::<false>),
        ..Command::DEFAULT
    },
    Command {
        name: "spublish",
        arity: 3,
        flags: Flags::ON_LEADER.union(Flags::FAST),
        keys: Keys::At(1),
        access: Access::Publish,
        syntax: "shardchannel message",
        summary: "Sends a message to a shard channel.",
        handler: Handler::Data(publish::<true>),
        ..Command::DEFAULT
    },
    Command {
        name: "pubsub",
        arity: -2,
        summary: "Shows the subscriptions of the whole cluster.",
        handler: Handler::Subcommands(SUBCOMMANDS),
        ..Command::DEFAULT
    },
];

const SUBCOMMANDS: &[Command] = &[
    Command {
        name: "pubsub|channels",
        arity: -2,
        flags: Flags::ON_LEADER,
        syntax: "[pattern]",
        summary: "Lists the channels that have subscribers.",
        handler: Handler::Data(channels::<false>),
        ..Command::DEFAULT
    },
    Command {
        name: "pubsub|numpat",
        arity: 2,
        flags: Flags::ON_LEADER,
        summary: "Counts the patterns that have subscribers.",
        handler: Handler::Data(numpat),
        ..Command::DEFAULT
    },
    Command {
        name: "pubsub|numsub",
        arity: -2,
        flags: Flags::ON_LEADER,
        syntax: "[channel [channel ...]]",
        summary: "Counts the subscribers of each channel.",
        handler: Handler::Data(numsub::<false>),
        ..Command::DEFAULT
    },
    Command {
        name: "pubsub|shardchannels",
        arity: -2,
        flags: Flags::ON_LEADER,
        syntax: "[pattern]",
        summary: "Lists the shard channels that have subscribers.",
        handler: Handler::Data(channels::<true>),
        ..Command::DEFAULT
    },
    Command {
        name: "pubsub|shardnumsub",
        arity: -2,
        flags: Flags::ON_LEADER,
        syntax: "[shardchannel [shardchannel ...]]",
        summary: "Counts the subscribers of each shard channel.",
        handler: Handler::Data(numsub::<true>),
        ..Command::DEFAULT
    },
    Command::help("pubsub|help"),
];

/// The name of a channel or a pattern, unless it is too long.
pub fn parse_name(name: &[u8]) -> Result<Bytes> {
    if name.len() > MAX_NAME_BYTES {
        return Err(Error::new(format!(
            "ERR a channel or pattern may be at most {MAX_NAME_BYTES} bytes long"
        )));
    }
    Ok(Bytes::copy_from_slice(name))
}

/// A message is logged even if it has no known subscriber: after a failover, some nodes may not
/// have sent their subscriptions to the new leader yet.
fn publish<const SHARDED: bool>(
    ctx: &mut Context,
    mut args: Args,
    reply: &mut Reply,
) -> Result<()> {
    let (channel, payload) = (parse_name(args.take()?)?, Bytes::copy_from_slice(args.take()?));
    let message = Message { sharded: SHARDED, channel, payload };
    reply.integer(audience(ctx)?.reached_by(&message).map(|(.., count)| count).sum::<u64>());
    if !SHARDED && ctx.is_sharded()? {
        let published =
            Some(Published { channel: message.channel.clone(), payload: message.payload.clone() });
        ctx.send(Kind::Message, Envelope { published, ..Envelope::default() })?;
    }
    ctx.add_message(message);
    ctx.overlay().require_batch();
    Ok(())
}

fn channels<const SHARDED: bool>(ctx: &mut Context, args: Args, reply: &mut Reply) -> Result<()> {
    let pattern = match args.rest() {
        [] => Bytes::from("*"),
        [pattern] => parse_name(pattern)?,
        _ => return Err(Error::subcommand_syntax(args.whole())),
    };
    let names = listed(ctx)?.of(TopicKind::of_channels(SHARDED)).keys();
    let mut names: Vec<_> = names.filter(|name| glob::matches(&pattern, name)).collect();
    names.sort();
    reply.array(names.len());
    names.into_iter().for_each(|name| reply.bulk(name));
    Ok(())
}

fn numsub<const SHARDED: bool>(ctx: &mut Context, args: Args, reply: &mut Reply) -> Result<()> {
    let counts = listed(ctx)?.of(TopicKind::of_channels(SHARDED));
    reply.array(2 * args.rest().len());
    for &name in args.rest() {
        reply.bulk(name);
        reply.integer(counts.get(name).copied().unwrap_or(0));
    }
    Ok(())
}

fn numpat(ctx: &mut Context, _: Args, reply: &mut Reply) -> Result<()> {
    reply.integer(listed(ctx)?.of(TopicKind::Patterns).len());
    Ok(())
}

/// What `PUBSUB` shows. Clients of Redis Cluster add up the answers of all nodes, so there each gives its own.
fn listed<'a>(ctx: &mut Context<'a>) -> Result<&'a Audience> {
    static NOBODY: LazyLock<Audience> = LazyLock::new(Audience::default);
    let all = audience(ctx)?;
    Ok(if ctx.is_sharded()? { ctx.node_audience.unwrap_or(&NOBODY) } else { all })
}

fn audience<'a>(ctx: &Context<'a>) -> Result<&'a Audience> {
    ctx.audience.ok_or_else(|| Error::new("ERR only the leader knows the subscriptions"))
}
