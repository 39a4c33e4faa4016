//! Disks that stop answering, as a stuck cloud volume does.

use testkit::{FaultyCluster, Hang, Machine, ValueExt, wait_for, wait_until};

use crate::probes::Probes;
use crate::support::{
    BINARY, SHORT_TIMEOUT, add_noise, assert_fails, fill, printed, produce_on, raft_field,
};

const STALLED: &str = "the disk has not answered";

/// Node 0 leads. Only its timeout is short, so the others' clients never get an error for a slow
/// machine's sake.
fn cluster_led_by_node_0() -> (FaultyCluster, Probes) {
    let mut cluster = FaultyCluster::new(BINARY, 3, &["--memory=16MiB", "--script-timeout=3s"]);
    for (node, timeout) in
        [SHORT_TIMEOUT, "--request-timeout=60s", "--request-timeout=60s"].iter().enumerate()
    {
        cluster.nodes[node].flags.push(timeout.to_string());
    }
    let probes = Probes::of(&mut cluster);
    cluster.start_all();
    lead_with_node_0(&cluster);
    (cluster, probes)
}

fn lead_with_node_0(cluster: &FaultyCluster) {
    printed(cluster.operate(&["transfer-leader", &cluster.nodes[0].advertise]));
    assert_eq!(cluster.leader(), 0);
}

#[track_caller]
fn wait_for_successor(cluster: &FaultyCluster) -> usize {
    wait_for("another node leads", || {
        (1..3).find(|node| raft_field(cluster, *node, "raft_role") == "leader")
    })
}

#[test]
fn a_leader_whose_fsync_hangs_hands_over_and_stays_out_until_its_disk_answers() {
    let (cluster, probes) = cluster_led_by_node_0();
    let (ids, producers) = (cluster.wait_until_whole(), produce_on(&cluster, &[1, 2]));
    cluster.machines[0].hang(Hang::Syncs);
    wait_for_successor(&cluster);
    producers.wait_for_progress();
    probes.wait_until_unready(0, "disk does not answer");
    wait_until("it wants a restart", || probes.status(0, "/livez") == Some(503));

    cluster.machines[0].repair();
    probes.wait_until_ready(0);
    assert_eq!(probes.status(0, "/livez"), Some(200));
    assert_eq!(cluster.wait_until_whole(), ids);
    lead_with_node_0(&cluster);
    producers.finish(&mut cluster.client(1));
}

#[test]
fn a_leader_whose_flush_hangs_hands_over_and_then_only_votes() {
    let (mut cluster, probes) = cluster_led_by_node_0();
    cluster.machines[0].hang(Hang::StateSyncs);
    let mut client = cluster.client(1);
    wait_until("its write buffers are full", || {
        add_noise(&mut client).text();
        cluster.nodes[0].log().contains(STALLED)
    });
    let successor = wait_for_successor(&cluster);
    probes.wait_until_unready(0, "disk does not answer");
    let back = cluster.operate(&["transfer-leader", &cluster.nodes[0].advertise]);
    assert_fails(&back, "has a disk that does not answer");

    cluster.nodes[successor].kill();
    add_noise(&mut cluster.client(3 - successor)).text();
}

#[test]
fn a_leader_whose_executor_hangs_in_a_read_hands_over() {
    let (mut cluster, _probes) = cluster_led_by_node_0();
    fill(&cluster, 1);
    cluster.client(1).run("XGROUP CREATE backlog workers 0");
    // After a restart, the backlog is on its disk and in no cache.
    cluster.nodes[0].terminate();
    cluster.start_all();
    lead_with_node_0(&cluster);

    cluster.machines[0].hang(Hang::Everything);
    let read = cluster.client(1).run("XREADGROUP GROUP workers w STREAMS backlog >");
    assert_eq!(read.items()[0].items()[1].items().len(), 16);
    assert_ne!(raft_field(&cluster, 1, "raft_leader"), cluster.nodes[0].advertise);
}

#[test]
fn a_busy_executor_is_no_hung_disk() {
    let (cluster, _probes) = cluster_led_by_node_0();
    let stopped = cluster.client(1).call(&["EVAL", "while true do end", "0"]);
    assert!(stopped.to_string().contains("ran for more than 3s"));
    assert!(!cluster.nodes[0].log().contains(STALLED));
    assert_eq!(raft_field(&cluster, 0, "raft_role"), "leader");
}

#[test]
fn a_leader_stays_if_no_other_disk_is_better() {
    for size in [1, 3] {
        let cluster = FaultyCluster::start(BINARY, size, &[SHORT_TIMEOUT]);
        let leader = cluster.leader();
        cluster.machines.iter().for_each(|machine| machine.hang(Hang::Syncs));
        // It ends without an outcome, well after the leader has considered its successors.
        cluster.client(leader).try_run("INCR n").ok();
        wait_until("the leader notices", || cluster.nodes[leader].log().contains(STALLED));
        assert!(!cluster.nodes[leader].log().contains(" hand"), "it tried to hand over");
        if size == 1 {
            assert_eq!(cluster.client(leader).run("EXISTS other").integer(), 0);
        }

        cluster.machines.iter().for_each(Machine::repair);
        cluster.wait_until_whole();
    }
}

#[test]
fn a_follower_whose_fsync_hangs_is_unready_and_harms_no_one() {
    let (cluster, probes) = cluster_led_by_node_0();
    printed(cluster.operate(&["transfer-leader", &cluster.nodes[1].advertise]));
    let producers = produce_on(&cluster, &[1, 2]);
    cluster.machines[0].hang(Hang::Syncs);
    probes.wait_until_unready(0, "disk does not answer");
    assert!(printed(cluster.operate(&["transfer-leader"])).contains(&cluster.nodes[2].advertise));
    producers.finish(&mut cluster.client(1));
}
