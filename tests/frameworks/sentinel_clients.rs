//! Clients that are given the three nodes as sentinels, and lose the node that they use.

use std::process::Command;

use testkit::ValueExt;

use crate::programs::{node, python};
use crate::stage::{Address, Stage};

/// The client starts on the leader, so the other nodes have none when it first asks them.
fn assert_moves(client: Command) {
    let mut stage = Stage::new(Address::Sentinel);
    stage.start(client, stage.cluster.leader());
    let port = stage.wait_for_cue("kill the node on port ");
    let mut nodes = stage.cluster.nodes.iter_mut();
    nodes.find(|node| node.address().port().to_string() == port).unwrap().kill();
    stage.finish();

    let notes = stage.cluster.client(stage.cluster.leader()).run("LRANGE notes 0 -1");
    assert_eq!(Vec::from_iter(notes.items().iter().map(ValueExt::text)), ["before", "after"]);
}

#[test]
fn ioredis_moves_to_another_node() {
    assert_moves(node("sentinel-clients.js", "ioredis"));
}

#[test]
fn node_redis_moves_to_another_node() {
    assert_moves(node("sentinel-clients.js", "nodeRedis"));
}

#[test]
fn redis_py_moves_to_another_node() {
    assert_moves(python("sentinel_client", "check"));
}
