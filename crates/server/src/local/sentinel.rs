//! Lets a client that knows Sentinel find a working node, with no load balancer.
//!
//! On its client port, every node answers as a sentinel that names itself as the master, for as long
//! as it has a leader. A client given all the addresses therefore stays with the first that works.
//! On the sentinel port, all nodes name the [same one](crate::masters).

use commands::table::{Command, Handler};
use commands::{Args, Error};
use resp::Reply;

use crate::connection::{Answered, Connection, Port};
use crate::masters::{NodeAddress, NodeState};
use crate::relay;
use crate::shared::Shared;

pub(super) const COMMANDS: &[Command] = &[Command {
    name: "sentinel",
    arity: -2,
    summary: "Answers as a Sentinel would.",
    handler: Handler::Subcommands(SUBCOMMANDS),
    ..Command::DEFAULT
}];

const SUBCOMMANDS: &[Command] = &[
    Command {
        name: "sentinel|get-master-addr-by-name",
        arity: 3,
        syntax: "master-name",
        summary: "Gives the address of a node that is serving clients.",
        handler: local!(master_address),
        ..Command::DEFAULT
    },
    Command {
        name: "sentinel|master",
        arity: 3,
        syntax: "master-name",
        summary: "Describes that node as the master.",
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
    match (check_name(&conn.shared, args), named_master(conn)) {
        (Ok(()), (NodeAddress { host, port, .. }, true)) => {
            conn.reply.array(2);
            conn.reply.bulk(host);
            conn.reply.bulk(port.to_string());
        }
        _ => conn.reply.null_array(),
    }
    Ok(())
}

fn master(conn: &mut Connection, args: Args) -> commands::Result<()> {
    let shared = &conn.shared;
    check_name(shared, args)?;
    let (status, (NodeAddress { run_id, host, port }, is_up)) =
        (shared.node.status(), named_master(conn));
    let others = status.voters.saturating_sub(1);
    write_fields(
        &mut conn.reply,
        &[
            ("name", &shared.config.sentinel_name),
            ("ip", &host),
            ("port", &port.to_string()),
            ("runid", &run_id),
            ("flags", if is_up { "master" } else { "s_down,o_down,master" }),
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
    let others = match conn.port {
        Port::Client => relay::other_addresses(&conn.shared).await,
        Port::Sentinel => {
            let is_other =
                |it: &NodeState| it.sentinel_port != 0 && it.address.run_id != conn.shared.run_id;
            let others = conn.shared.masters.serving().into_iter().filter(is_other);
            others.map(|it| NodeAddress { port: it.sentinel_port, ..it.address }).collect()
        }
    };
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

/// Fails if the arguments name another master.
fn check_name(shared: &Shared, mut args: Args) -> commands::Result<()> {
    if args.take_optional().is_some_and(|name| name != shared.config.sentinel_name.as_bytes()) {
        return Err(Error::new("ERR No such master with that name"));
    }
    Ok(())
}

/// The node to name, and whether it is serving. This node is at its configured client address, or
/// else at the one at which this client has reached it.
fn named_master(conn: &Connection) -> (NodeAddress, bool) {
    let shared = &conn.shared;
    if let Some(master) = shared.masters.master().filter(|_| conn.port == Port::Sentinel) {
        return (master, true);
    }
    let reached = || {
        (conn.session.client.local_address.ip().to_canonical().to_string(), shared.address.port())
    };
    let (host, port) = shared.config.client_address.clone().unwrap_or_else(reached);
    let is_up = conn.port == Port::Client && shared.node.status().ready;
    (NodeAddress { run_id: shared.run_id.clone(), host, port }, is_up)
}

fn write_fields(reply: &mut Reply, fields: &[(&str, &str)]) {
    reply.map(fields.len());
    for (name, value) in fields {
        reply.bulk(name);
        reply.bulk(value);
    }
}
