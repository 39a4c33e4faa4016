//! Lets a client that knows Sentinel find a working node, with no load balancer.
//!
//! Every node answers as a sentinel that names itself as the master, for as long as it has a
//! leader. A client given all the addresses therefore stays with the first that works.

use std::sync::atomic::Ordering::Relaxed;

use bytes::Bytes;
use commands::node::Sentinel;
use commands::{Args, Error, Result};
use resp::{Reply, Request, Requests};

use crate::clients::Card;
use crate::relay;
use crate::shared::Shared;

pub(crate) async fn answer(
    shared: &Shared,
    card: &Card,
    question: Sentinel,
    mut args: Args<'_>,
    reply: &mut Reply,
) -> Result<()> {
    let is_ours =
        args.take_optional().is_none_or(|name| name == shared.config.sentinel_name.as_bytes());
    let (is_ready, (host, port)) = (shared.node.status().ready, address_for(shared, card));
    shared.has_sentinel_clients.fetch_or(is_ours, Relaxed);
    match question {
        Sentinel::Address if is_ours && is_ready => {
            reply.array(2);
            reply.bulk(host);
            reply.bulk(port);
        }
        Sentinel::Address => reply.null_array(),
        _ if !is_ours => return Err(Error::new("ERR No such master with that name")),
        Sentinel::Master | Sentinel::Masters => {
            if question == Sentinel::Masters {
                reply.array(1);
            }
            let others = shared.node.status().voters.saturating_sub(1);
            write_fields(
                reply,
                &[
                    ("name", &shared.config.sentinel_name),
                    ("ip", &host),
                    ("port", &port),
                    ("runid", &shared.run_id),
                    ("flags", if is_ready { "master" } else { "s_down,o_down,master" }),
                    ("role-reported", "master"),
                    ("num-slaves", "0"),
                    ("num-other-sentinels", &others.to_string()),
                    ("quorum", &(others.div_ceil(2) + 1).to_string()),
                ],
            );
        }
        Sentinel::Replicas => reply.array(0),
        Sentinel::Sentinels => {
            let others =
                shared.node.ask_others(Request::new(&[relay::ADDRESS]).frame().clone()).await;
            let (array, mut count) = (reply.open_array(), 0);
            for other in others.iter().flat_map(|answer| Requests::new(answer)) {
                let words: Vec<_> =
                    other.iter().map(|word| String::from_utf8_lossy(word)).collect();
                let [id, host, port] = &words[..] else { continue };
                write_fields(
                    reply,
                    &[
                        ("name", id),
                        ("ip", host),
                        ("port", port),
                        ("runid", id),
                        ("flags", "sentinel"),
                    ],
                );
                count += 1;
            }
            reply.close_array(array, count);
        }
    }
    Ok(())
}

/// Whether to close a connection whose command the cluster did not answer. A Sentinel client looks
/// for another master only when it loses its connection, and nothing marks which clients those are.
pub(crate) fn sends_clients_away(shared: &Shared) -> bool {
    shared.has_sentinel_clients.load(Relaxed) && !shared.node.status().ready
}

/// This node's run id, host and port, for another node to pass on.
pub(crate) fn introduce(shared: &Shared) -> Bytes {
    let (host, port) = match &shared.config.client_address {
        Some(address) => address.clone(),
        None if shared.address.ip().is_unspecified() => {
            (shared.config.cluster_host.clone(), shared.address.port())
        }
        None => (shared.address.ip().to_string(), shared.address.port()),
    };
    Request::new(&[shared.run_id.clone(), host, port.to_string()]).frame().clone()
}

/// Unless the operator knows better, the address at which this client has just reached us.
fn address_for(shared: &Shared, card: &Card) -> (String, String) {
    let reached =
        || (card.local_address.ip().to_canonical().to_string(), card.local_address.port());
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
