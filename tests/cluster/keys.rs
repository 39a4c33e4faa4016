//! Expiry and scans, across nodes.

use std::collections::BTreeSet;

use testkit::{ValueExt, wait_until};

use crate::support::three_nodes;

#[test]
fn expired_keys_are_deleted_though_no_one_asks_for_them_and_the_leader_changes() {
    let mut cluster = three_nodes();
    let (leader, others) = (cluster.leader(), cluster.followers());
    let mut client = cluster.client(others[0]);
    let commands = |key: usize| [format!("RPUSH {key} x"), format!("PEXPIRE {key} 500")];
    let lines: Vec<String> = (0..1000).flat_map(commands).collect();
    client.pipeline(&lines.iter().map(|line| line.split(' ').collect()).collect::<Vec<Vec<_>>>());
    client.run("RPUSH kept x");
    client.run("EXPIRE kept 100000");

    cluster.nodes[leader].kill();
    cluster.leader();
    wait_until("one key is left", || client.run("DBSIZE").integer() == 1);
    assert_eq!(client.info("keyspace")["db0"], "keys=1,expires=1,avg_ttl=0");
}

#[test]
fn a_key_that_one_node_has_shown_as_expired_is_gone_on_all() {
    let cluster = three_nodes();
    let mut clients = [0, 1, 2].map(|node| cluster.client(node));
    for round in 0..30 {
        clients[0].pipeline(&[["RPUSH", "lock", "x"], ["PEXPIRE", "lock", "5"]]);
        while clients[round % 3].run("EXISTS lock").integer() == 1 {}
        assert_eq!(clients[(round + 1) % 3].run("PERSIST lock").integer(), 0);
    }
}

#[test]
fn a_group_reader_is_told_when_its_stream_expires() {
    let cluster = three_nodes();
    cluster.client(0).run("XGROUP CREATE jobs workers $ MKSTREAM");
    let mut reader = cluster.block(1, "XREADGROUP GROUP workers w BLOCK 0 STREAMS jobs >");
    cluster.client(2).run("PEXPIRE jobs 1");
    assert!(reader.receive().error().starts_with("NOGROUP"));
}

#[test]
fn a_scan_may_go_on_at_any_node_while_keys_come_and_go() {
    let cluster = three_nodes();
    let mut clients = [0, 1, 2].map(|node| cluster.client(node));
    let stable: BTreeSet<String> = (0..100).map(|key| format!("stable:{key}")).collect();
    clients[0].pipeline(&stable.iter().map(|key| ["RPUSH", key, "x"]).collect::<Vec<_>>());

    let (mut cursor, mut found) = ("0".to_owned(), Vec::new());
    for page in 0.. {
        let reply = clients[page % 3].run(&format!("SCAN {cursor} COUNT 7 MATCH stable:*"));
        found.extend(reply.items()[1].items().iter().map(|key| key.text().to_owned()));
        cursor = reply.items()[0].text().to_owned();
        clients[0].run(&format!("RPUSH passing:{page} x"));
        if cursor == "0" {
            break;
        }
    }
    found.sort();
    assert_eq!(found, Vec::from_iter(stable));
}
