//! Lets a client that knows Sentinel find a working node, with no load balancer.
//!
//! Every node answers as a sentinel that names itself as the master, for as long as it has a
//! leader. A client given all the addresses therefore stays with the first that works.

use std::sync::atomic::Ordering::Relaxed;

use commands::table::{Command, Handler};
use commands::{Args, Error};
use resp::Reply;

use crate::clients::Client;
use crate::connection::{Answered, Connection};
use crate::relay::{self, NodeAddress};
use crate::shared::Shared;

pub(super) const COMMANDS: &[Command] = &[Command {
    name: "sentinel",
    arity: -2,
    summary: "Answers as a Sentinel would, naming this node as the master.",
    handler: Handler::Subcommands(SUBCOMMANDS),
    ..Command::DEFAULT
}];

const SUBCOMMANDS: &[Command] = &[
    Command {
        name: "sentinel|get-master-addr-by-name",
        arity: 3,
        syntax: "master-name",
        summary: "Gives this node's address, while it has a leader.",
        handler: local!(master_address),
        ..Command::DEFAULT
    },
    Command {
        name: "sentinel|master",
        arity: 3,
        syntax: "master-name",
        summary: "Describes this node as the master.",
        handler: local!(master),
        ..Command::DEFAULT
    },
    Command {
        name: "sentinel|masters",
        arity: 2,
        summary: "The same, as a list of one.",
        handler: local!(masters),
        ..Command::DEFAULT
    },
    Command {
        name: "sentinel|replicas",
        arity: 3,
        syntax: "master-name",
        summary: "Lists none, since every node takes writes.",
        handler: local!(replicas),
        ..Command::DEFAULT
    },
    Command {
        name: "sentinel|slaves",
        arity: 3,
        syntax: "master-name",
        summary: "The older name of SENTINEL REPLICAS.",
        handler: local!(replicas),
        ..Command::DEFAULT
    },
    Command {
        name: "sentinel|sentinels",
        arity: 3,
        syntax: "master-name",
        summary: "Lists the other nodes that answer.",
        handler: local!(async sentinels),
        ..Command::DEFAULT
    },
    Command::help("sentinel|help"),
];

fn master_address(conn: &mut Connection, args: Args) -> commands::Result<()> {
    if check_name(&conn.shared, args).is_ok() && conn.shared.node.status().ready {
        let (host, port) = address_for(&conn.shared, &conn.session.client);
        conn.reply.array(2);
        conn.reply.bulk(host);
        conn.reply.bulk(port);
    } else {
        conn.reply.null_array();
    }
    Ok(())
}

fn master(conn: &mut Connection, args: Args) -> commands::Result<()> {
    let shared = &conn.shared;
    check_name(shared, args)?;
    let (status, (host, port)) = (shared.node.status(), address_for(shared, &conn.session.client));
    let others = status.voters.saturating_sub(1);
    write_fields(
        &mut conn.reply,
        &[
            ("name", &shared.config.sentinel_name),
            ("ip", &host),
            ("port", &port),
            ("runid", &shared.run_id),
            ("flags", if status.ready { "master" } else { "s_down,o_down,master" }),
            ("role-reported", "master"),
            ("num-slaves", "0"),
            ("num-other-sentinels", &others.to_string()),
            ("quorum", &(others.div_ceil(2) + 1).to_string()),
        ],
    );
    Ok(())
}

fn masters(conn: &mut Connection, args: Args) -> commands::Result<()> {
    conn.reply.array(1);
    master(conn, args)
}

fn replicas(conn: &mut Connection, args: Args) -> commands::Result<()> {
    check_name(&conn.shared, args)?;
    conn.reply.array(0);
    Ok(())
}

async fn sentinels(conn: &mut Connection, args: Args<'_>) -> Answered {
    check_name(&conn.shared, args)?;
    let others = relay::other_addresses(&conn.shared).await;
    conn.reply.array(others.len());
    for NodeAddress { run_id, host, port } in &others {
        let port = port.to_string();
        write_fields(
            &mut conn.reply,
            &[
                ("name", run_id),
                ("ip", host),
                ("port", &port),
                ("runid", run_id),
                ("flags", "sentinel"),
            ],
        );
    }
    Ok(())
}

/// Fails if the arguments name another master. Otherwise it notes that this node has Sentinel
/// clients.
fn check_name(shared: &Shared, mut args: Args) -> commands::Result<()> {
    if args.take_optional().is_some_and(|name| name != shared.config.sentinel_name.as_bytes()) {
        return Err(Error::new("ERR No such master with that name"));
    }
    shared.has_sentinel_clients.store(true, Relaxed);
    Ok(())
}

/// The configured client address, or else the one at which this client has reached the node.
fn address_for(shared: &Shared, client: &Client) -> (String, String) {
    let reached =
        || (client.local_address.ip().to_canonical().to_string(), client.local_address.port());
    let (host, port) = shared.config.client_address.clone().unwrap_or_else(reached);
    (host, port.to_string())
}

fn write_fields(reply: &mut Reply, fields: &[(&str, &str)]) {
    reply.map(fields.len());
    for (name, value) in fields {
        reply.bulk(name);
        reply.bulk(value);
    }
}
