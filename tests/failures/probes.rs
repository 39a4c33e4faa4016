//! What `/livez` and `/readyz` say while nodes start, fall behind and stop.

use std::fs;

use testkit::{Cluster, FaultyCluster, Port, Signal, ValueExt, http_get, wait_until};

use crate::support::{BINARY, SMALL_LOG, assert_fails, fill, produce_on, raft_field};

/// The HTTP ports of a cluster's nodes.
pub struct Probes(Vec<Port>);

impl Probes {
    pub fn of(cluster: &mut Cluster) -> Self {
        let ports: Vec<_> = cluster.nodes.iter().map(|_| Port::reserve()).collect();
        for (node, port) in cluster.nodes.iter_mut().zip(&ports) {
            node.flags.push(format!("--http-listen={}", port.address()));
        }
        Self(ports)
    }

    pub fn status(&self, node: usize, path: &str) -> Option<u16> {
        http_get(self.0[node].address(), path).map(|reply| reply.status)
    }

    #[track_caller]
    pub fn wait_until_ready(&self, node: usize) {
        wait_until("the node is ready", || self.status(node, "/readyz") == Some(200));
    }

    #[track_caller]
    pub fn wait_until_unready(&self, node: usize, reason: &str) {
        wait_until(&format!("the node says {reason:?}"), || {
            http_get(self.0[node].address(), "/readyz")
                .is_some_and(|reply| reply.status == 503 && reply.body.contains(reason))
        });
        assert_eq!(self.status(node, "/livez"), Some(200));
    }
}

#[test]
fn a_node_is_live_by_itself_and_ready_only_with_a_majority() {
    let mut cluster = FaultyCluster::new(BINARY, 3, &[]);
    let probes = Probes::of(&mut cluster);
    cluster.nodes[0].start();
    probes.wait_until_unready(0, "not in touch with a leader");
    assert_eq!(probes.status(0, "/"), Some(404));

    cluster.start_all();
    (0..3).for_each(|node| probes.wait_until_ready(node));
    let leader = cluster.leader();
    cluster.network.isolate(&[leader]);
    probes.wait_until_unready(leader, "not in touch with a leader");

    cluster.kill_all();
    cluster.network.heal();
    (0..2).for_each(|node| cluster.nodes[node].spawn());
    (0..2).for_each(|node| probes.wait_until_ready(node));
}

#[test]
fn a_node_that_waits_to_replace_its_data_is_live() {
    let mut cluster = FaultyCluster::new(BINARY, 3, &[]);
    let probes = Probes::of(&mut cluster);
    cluster.start_all();
    cluster.kill_all();
    fs::write(cluster.nodes[0].data_dir().join("raftmq.json"), "damaged").unwrap();
    cluster.nodes[0].spawn();
    wait_until("it waits", || cluster.nodes[0].log().contains("once a majority is in touch"));
    probes.wait_until_unready(0, "starting");
}

#[test]
fn a_restarted_node_is_ready_only_once_it_has_caught_up_and_votes() {
    let mut cluster = FaultyCluster::new(BINARY, 3, &[SMALL_LOG, "--request-timeout=60s"]);
    let probes = Probes::of(&mut cluster);
    cluster.start_all();
    let producers = produce_on(&cluster, &[2]);
    for (node, loses_its_disk) in [(0, false), (1, true)] {
        assert!(cluster.nodes[node].terminate().success());
        fill(&cluster, 2);
        let index = |cluster: &_, node, field| raft_field(cluster, node, field).parse::<u64>();
        let committed = index(&cluster, 2, "raft_commit_index").unwrap();
        if loses_its_disk {
            cluster.nodes[node].wipe();
        }
        cluster.nodes[node].spawn();
        probes.wait_until_ready(node);
        assert!(index(&cluster, node, "raft_applied_index").unwrap() >= committed);
        assert_ne!(raft_field(&cluster, node, "raft_role"), "learner");
    }
    producers.finish(&mut cluster.client(0));
}

#[test]
fn a_stopping_leader_hands_over_then_turns_unready_and_still_serves() {
    let mut cluster = FaultyCluster::new(BINARY, 3, &["--shutdown-delay=1h"]);
    let probes = Probes::of(&mut cluster);
    cluster.start_all();
    let leader = cluster.leader();
    cluster.nodes[leader].process().signal(Signal::TERM);
    probes.wait_until_unready(leader, "stopping");
    assert_ne!(raft_field(&cluster, leader, "raft_role"), "leader");
    cluster.client(leader).run("XADD orders * n 1").text();
}

#[test]
fn an_http_port_that_is_taken_is_refused_before_any_data_is_made() {
    let mut cluster = FaultyCluster::new(BINARY, 1, &[]);
    let probes = Probes::of(&mut cluster);
    let _taken = std::net::TcpListener::bind(probes.0[0].address()).unwrap();
    assert_fails(&cluster.nodes[0].command().output().unwrap(), "cannot listen for HTTP");
    assert!(!cluster.nodes[0].data_dir().join("raftmq.json").exists());
}

#[test]
fn nodes_whose_peers_are_of_two_clusters_are_unready_and_no_one_joins_or_trusts_the_wrong_one() {
    let mut cluster = FaultyCluster::new(BINARY, 3, &[]);
    let probes = Probes::of(&mut cluster);
    cluster.start_all();
    cluster.kill_all();
    cluster.nodes[0].wipe();
    cluster.nodes[0].peers.clear();
    (0..3).for_each(|node| cluster.nodes[node].start());
    (1..3).for_each(|node| probes.wait_until_unready(node, "choose the cluster to keep"));

    // Node 1 alone is no majority, so the only leader is that of the other cluster.
    cluster.nodes[2].kill();
    fs::remove_file(cluster.nodes[2].data_dir().join("raftmq-state/0/CURRENT")).unwrap();
    cluster.nodes[2].spawn();
    wait_until("it keeps its data", || cluster.nodes[2].log().contains("is of another cluster"));

    cluster.nodes[2].kill();
    cluster.nodes[2].wipe();
    cluster.nodes[2].spawn();
    wait_until("it joins neither", || cluster.nodes[2].log().contains("more than one cluster"));
}
