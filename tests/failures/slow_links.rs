//! Links that are slow must carry anything, and links that are dead must still be noticed.

use std::time::Instant;

use testkit::{FaultyCluster, Scratch, Signal, ValueExt, files_under, wait_until};

use crate::support::{
    BINARY, SMALL_LOG, assert_backlog_on_every_node, fill, patient_cluster, printed,
};

const BYTES_PER_SECOND: u64 = 1 << 20;
/// This takes longer than a connection may be silent, and fits in the window of flow control. So
/// a ping that is sent after it is answered too late.
const MEBIBYTES: usize = 5;

#[test]
fn a_snapshot_crosses_a_slow_link_at_the_first_attempt() {
    let mut cluster = patient_cluster(&[SMALL_LOG]);
    let (leader, late) = (cluster.leader(), cluster.followers()[0]);
    cluster.nodes[late].kill();
    let backlog = fill(&cluster, MEBIBYTES);
    let log = cluster.nodes[leader].data_dir().join("raftmq-log");
    wait_until("the log is purged", || files_under(&log).len() < 12);

    cluster.network.limit_bandwidth(BYTES_PER_SECOND);
    cluster.nodes[late].start();
    wait_until("it has the snapshot", || {
        assert!(!cluster.nodes[leader].log().contains("cannot send a snapshot"));
        cluster.nodes[late].log().contains("installed a snapshot")
    });
    assert_backlog_on_every_node(&cluster, &backlog);
}

#[test]
fn a_large_write_is_forwarded_and_replicated_over_slow_links() {
    let cluster = patient_cluster(&[]);
    let mut client = cluster.client(cluster.followers()[0]);
    let value = vec![b'x'; MEBIBYTES << 20];
    cluster.network.limit_bandwidth(BYTES_PER_SECOND);
    assert_eq!(client.call(&[b"SET".as_slice(), b"large", &value]).text(), "OK");
    assert!(cluster.nodes.iter().all(|node| !node.log().contains("cannot replicate")));
}

#[test]
fn a_backup_crosses_a_slow_link() {
    let (cluster, scratch) = (patient_cluster(&[]), Scratch::new("backup"));
    fill(&cluster, MEBIBYTES);
    cluster.network.limit_bandwidth(BYTES_PER_SECOND);
    printed(cluster.operate(&["backup", &scratch.join("backup").to_string_lossy()]));
}

#[test]
fn the_leader_closes_the_link_of_a_node_that_is_frozen_or_cut_off() {
    let mut cluster = FaultyCluster::start(BINARY, 5, &[]);
    let (leader, others) = (cluster.leader(), cluster.followers());
    for &node in &others[..2] {
        cluster.client(node).run("INCR n").integer();
    }
    let before = cluster.nodes[leader].log().len();
    cluster.nodes[others[0]].process().signal(Signal::STOP);
    cluster.network.cut_one_way(others[1], leader);
    for &node in &others[..2] {
        wait_until("the leader closes the link", || {
            cluster.nodes[leader].log()[before..].lines().any(|line| {
                line.contains("lost the link") && line.contains(&cluster.nodes[node].advertise)
            })
        });
    }
}

#[test]
fn a_leader_that_cannot_replicate_says_so_now_and_then() {
    let mut cluster = patient_cluster(&[]);
    let (leader, down, start) = (cluster.leader(), cluster.followers()[0], Instant::now());
    let (mut client, address) = (cluster.client(leader), cluster.nodes[down].advertise.clone());
    cluster.nodes[down].kill();
    let warnings = || {
        let is_warning = |line: &&str| line.contains("cannot replicate") && line.contains(&address);
        cluster.nodes[leader].log().lines().filter(is_warning).count() as u64
    };
    wait_until("it warns", || client.run("INCR n").integer() > 0 && warnings() > 0);
    (0..200).for_each(|_| _ = client.run("INCR n").integer());
    assert!(warnings() <= 1 + start.elapsed().as_secs() / 10);
}
