//! `CLUSTER`, and the other commands of Redis Cluster's clients.

use std::fmt::Write;

use commands::sharding::{SLOTS, slot_of};
use commands::table::{Categories, Command, Flags, Handler};
use commands::{Args, Error, Result};
use resp::Reply;
use shards::{ListedNode, ListedShard};

use crate::connection::Connection;

/// Every node serves reads and writes, and a slot is never half moved, so these change nothing.
const fn no_op(name: &'static str) -> Command {
    Command {
        name,
        arity: 1,
        flags: Flags::FAST,
        extra_categories: Categories::CONNECTION,
        summary: "Changes nothing, since every node of a shard serves all its slots.",
        handler: local!(accept),
        ..Command::DEFAULT
    }
}

pub(super) const COMMANDS: &[Command] = &[
    no_op("asking"),
    no_op("readonly"),
    no_op("readwrite"),
    Command {
        name: "cluster",
        arity: -2,
        summary: "Shows the shards and their slots.",
        handler: Handler::Subcommands(SUBCOMMANDS),
        ..Command::DEFAULT
    },
    Command {
        name: "mq.shard",
        arity: 2,
        flags: Flags::OPERATOR.union(Flags::WRITE),
        syntax: "change",
        summary: "Changes a shard's state. Only the nodes themselves may call it.",
        handler: Handler::Data(commands::shard::change),
        ..Command::DEFAULT
    },
];

const SUBCOMMANDS: &[Command] = &[
    Command {
        name: "cluster|countkeysinslot",
        arity: 3,
        syntax: "slot",
        summary: "Counts this shard's keys in a slot.",
        handler: Handler::Data(commands::shard::count_keys_in_slot),
        ..Command::DEFAULT
    },
    Command {
        name: "cluster|getkeysinslot",
        arity: 4,
        syntax: "slot count",
        summary: "Lists this shard's keys in a slot.",
        handler: Handler::Data(commands::shard::keys_in_slot),
        ..Command::DEFAULT
    },
    Command {
        name: "cluster|info",
        arity: 2,
        summary: "Counts the slots and the nodes.",
        handler: local!(info),
        ..Command::DEFAULT
    },
    Command {
        name: "cluster|keyslot",
        arity: 3,
        syntax: "name",
        summary: "Gives the slot of a key.",
        handler: local!(key_slot),
        ..Command::DEFAULT
    },
    Command {
        name: "cluster|myid",
        arity: 2,
        summary: "Gives this node's id.",
        handler: local!(own_id::<0>),
        ..Command::DEFAULT
    },
    Command {
        name: "cluster|myshardid",
        arity: 2,
        summary: "Gives its shard's id.",
        handler: local!(own_id::<1>),
        ..Command::DEFAULT
    },
    Command {
        name: "cluster|nodes",
        arity: 2,
        summary: "Lists the nodes of all shards, a line each.",
        handler: local!(nodes),
        ..Command::DEFAULT
    },
    Command {
        name: "cluster|replicas",
        arity: 3,
        flags: Flags::OPERATOR,
        syntax: "node-id",
        summary: "Lists the other nodes of a master's shard.",
        handler: local!(replicas),
        ..Command::DEFAULT
    },
    Command {
        name: "cluster|shards",
        arity: 2,
        summary: "Lists the shards, with their slots and nodes.",
        handler: local!(shards),
        ..Command::DEFAULT
    },
    Command {
        name: "cluster|slaves",
        arity: 3,
        flags: Flags::OPERATOR,
        syntax: "node-id",
        summary: "The older name of CLUSTER REPLICAS.",
        handler: local!(replicas),
        ..Command::DEFAULT
    },
    Command {
        name: "cluster|slots",
        arity: 2,
        summary: "Lists the ranges of slots, with the nodes that serve each.",
        handler: local!(slots),
        ..Command::DEFAULT
    },
    Command::help("cluster|help"),
];

fn list(conn: &Connection) -> Result<Vec<ListedShard>> {
    conn.shared.sharding().map(|(shard, state)| shard.list(&state))
}

fn accept(conn: &mut Connection, _: Args) -> Result<()> {
    conn.shared.sharding()?;
    conn.reply.ok();
    Ok(())
}

fn key_slot(conn: &mut Connection, mut args: Args) -> Result<()> {
    conn.shared.sharding()?;
    conn.reply.integer(slot_of(args.take()?));
    Ok(())
}

fn own_id<const INDEX: usize>(conn: &mut Connection, _: Args) -> Result<()> {
    conn.reply.bulk(&conn.shared.sharding()?.0.ids()[INDEX]);
    Ok(())
}

/// The state is always `ok`, since one shard that is down does not stop the others.
fn info(conn: &mut Connection, _: Args) -> Result<()> {
    let shards = list(conn)?;
    let down = shards.iter().filter(|shard| !shard.nodes[0].is_up).flat_map(|shard| &shard.slots);
    let down = down.map(|range| u64::from(range.end() - range.start() + 1)).sum::<u64>();
    let own = shards.iter().find(|shard| shard.nodes.iter().any(|node| node.is_myself));
    let fields = [
        ("slots_assigned", SLOTS.into()),
        ("slots_ok", u64::from(SLOTS) - down),
        ("slots_pfail", 0),
        ("slots_fail", down),
        ("known_nodes", shards.iter().map(|shard| shard.nodes.len() as u64).sum()),
        ("size", shards.iter().filter(|shard| !shard.slots.is_empty()).count() as u64),
        ("current_epoch", shards.iter().map(|shard| shard.epoch).max().unwrap_or(0)),
        ("my_epoch", own.map_or(0, |shard| shard.epoch)),
    ];
    let lines = fields.map(|(name, value)| format!("cluster_{name}:{value}\r\n"));
    conn.reply.verbatim(format!("cluster_state:ok\r\n{}", lines.concat()));
    Ok(())
}

fn slots(conn: &mut Connection, _: Args) -> Result<()> {
    let (shards, reply) = (list(conn)?, &mut conn.reply);
    let mut ranges = Vec::from_iter(
        shards.iter().flat_map(|shard| shard.slots.iter().map(move |range| (range, shard))),
    );
    ranges.sort_by_key(|(range, _)| *range.start());
    reply.array(ranges.len());
    for (range, shard) in ranges {
        let nodes = &shard.nodes[..shard.nodes.iter().filter(|node| node.is_up).count().max(1)];
        reply.array(2 + nodes.len());
        reply.integer(*range.start());
        reply.integer(*range.end());
        for ListedNode { id, address, .. } in nodes {
            reply.array(4);
            reply.bulk(&address.host);
            reply.integer(address.port);
            reply.bulk(id);
            reply.map(0);
        }
    }
    Ok(())
}

fn shards(conn: &mut Connection, _: Args) -> Result<()> {
    let (shards, reply) = (list(conn)?, &mut conn.reply);
    reply.array(shards.len());
    for ListedShard { slots, nodes, .. } in &shards {
        reply.map(2);
        reply.bulk("slots");
        reply.array(2 * slots.len());
        slots
            .iter()
            .flat_map(|range| [range.start(), range.end()])
            .for_each(|slot| reply.integer(*slot));
        reply.bulk("nodes");
        reply.array(nodes.len());
        nodes.iter().enumerate().for_each(|(index, node)| describe(node, index == 0, reply));
    }
    Ok(())
}

fn describe(
    ListedNode { id, address, is_up, .. }: &ListedNode,
    is_master: bool,
    reply: &mut Reply,
) {
    let role = if is_master { "master" } else { "replica" };
    reply.map(7);
    ["id", id, "port"].into_iter().for_each(|word| reply.bulk(word));
    reply.integer(address.port);
    ["ip", &address.host, "endpoint", &address.host, "role", role, "replication-offset"]
        .into_iter()
        .for_each(|word| reply.bulk(word));
    reply.integer(0);
    ["health", if *is_up { "online" } else { "fail" }]
        .into_iter()
        .for_each(|word| reply.bulk(word));
}

fn nodes(conn: &mut Connection, _: Args) -> Result<()> {
    let text: String = list(conn)?.iter().flat_map(lines).map(|line| line + "\n").collect();
    conn.reply.verbatim(text);
    Ok(())
}

fn replicas(conn: &mut Connection, mut args: Args) -> Result<()> {
    let (shards, id) = (list(conn)?, args.take()?);
    let shard = shards.iter().find(|shard| shard.nodes.iter().any(|node| node.id.as_bytes() == id));
    let shard = shard.ok_or_else(|| Error::quoting("ERR Unknown node {}", &[id]))?;
    if shard.nodes[0].id.as_bytes() != id {
        return Err(Error::new("ERR The specified node is not a master"));
    }
    conn.reply.array(shard.nodes.len() - 1);
    lines(shard).skip(1).for_each(|line| conn.reply.bulk(line));
    Ok(())
}

/// A shard's lines of `CLUSTER NODES`.
fn lines(shard: &ListedShard) -> impl Iterator<Item = String> {
    shard.nodes.iter().enumerate().map(|(index, ListedNode { id, address, is_up, is_myself })| {
        let (role, master) =
            if index == 0 { ("master", "-") } else { ("slave", &*shard.nodes[0].id) };
        let (failure, link) = if *is_up { ("", "connected") } else { (",fail", "disconnected") };
        let myself = if *is_myself { "myself," } else { "" };
        let (host, port, bus) = (
            &address.host,
            address.port,
            address.cluster_address.rsplit(':').next().unwrap_or_default(),
        );
        let mut line = format!(
            "{id} {host}:{port}@{bus} {myself}{role}{failure} {master} 0 0 {} {link}",
            shard.epoch
        );
        for range in shard.slots.iter().filter(|_| index == 0) {
            let _ = write!(line, " {}", range.start());
            let _ = (range.start() != range.end()).then(|| write!(line, "-{}", range.end()));
        }
        line
    })
}
