//! How nodes find each other.

use testkit::{Cluster, ValueExt, wait_until};

use crate::support::{BINARY, one_node};

/// Writes through every node, and checks that they are one cluster.
#[track_caller]
fn assert_formed(cluster: &Cluster) {
    let size = cluster.nodes.len();
    cluster.leader();
    for node in &cluster.nodes {
        node.client().run("XADD s * f v").text();
    }
    for node in &cluster.nodes {
        assert_eq!(node.client().run("XLEN s").integer(), size as i64);
        wait_until("all are voters", || {
            node.raft_info().unwrap()["raft_voters"] == size.to_string()
        });
    }
}

#[test]
fn nodes_may_start_in_any_order() {
    for order in [[0, 1, 2], [1, 2, 0], [2, 0, 1]] {
        let mut cluster = Cluster::new(BINARY, 3);
        // The lowest address founds the cluster, so it gets to be first, last and in between.
        cluster.nodes.sort_by_key(|node| node.cluster_address());
        for node in order {
            cluster.nodes[node].start();
        }
        assert_formed(&cluster);
    }
}

#[test]
fn peers_may_be_names() {
    let mut cluster = Cluster::new(BINARY, 3);
    cluster.advertise(|node| format!("localhost:{}", node.cluster_address().port()));
    cluster.start_all();
    assert_formed(&cluster);
}

#[test]
fn five_nodes_with_a_secret_form_a_cluster() {
    let mut cluster = Cluster::new(BINARY, 5);
    for node in &mut cluster.nodes {
        node.environment.insert("RAFTMQ_CLUSTER_SECRET".into(), "sésame, ouvre-toi".into());
        node.peers.push(" ".into());
    }
    cluster.start_all();
    assert_formed(&cluster);
    assert!(cluster.nodes.iter().all(|node| !node.log().contains("ouvre")));
}

#[test]
fn a_node_that_waits_for_its_peers_answers_info_and_executes_nothing() {
    let mut cluster = Cluster::new(BINARY, 3);
    cluster.nodes[0].flags.extend(["--request-timeout=1s", "--outage-errors"].map(String::from));
    cluster.nodes[0].start();
    let mut client = cluster.client(0);
    let info = client.info("all");
    assert_eq!([&info["raft_leader"], &info["raft_ready"]], ["", "0"]);
    assert!(client.run("XADD refused * f v").error().starts_with("CLUSTERDOWN"));

    cluster.start_all();
    assert_eq!(cluster.client(1).run("EXISTS refused").integer(), 0);
}

#[test]
fn one_node_without_peers_is_a_broker_that_keeps_its_data() {
    let mut cluster = one_node();
    assert_formed(&cluster);
    cluster.nodes[0].restart();
    assert_eq!(cluster.client(0).run("XLEN s").integer(), 1);

    assert!(cluster.nodes[0].terminate().success());
    cluster.start_all();
    assert_eq!(cluster.client(0).run("XLEN s").integer(), 1);
}
