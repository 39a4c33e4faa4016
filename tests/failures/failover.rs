//! What the clients of the surviving nodes see: a pause, and nothing else.

use std::time::Duration;

use testkit::{FaultyCluster, Signal, ValueExt, wait_until};

use crate::support::{
    SMALL_LOG, add_noise, fill, has_purged, patient_cluster, produce_on, raft_field,
};

/// Loses the leader while the other nodes have producers and blocked readers.
fn assert_invisible(lose: impl Fn(&mut FaultyCluster, usize)) {
    let mut cluster = patient_cluster(&[]);
    let (leader, others) = (cluster.leader(), cluster.followers());
    cluster.client(leader).run("XGROUP CREATE jobs workers $ MKSTREAM");
    let mut worker = cluster.block(others[0], "XREADGROUP GROUP workers w BLOCK 0 STREAMS jobs >");
    let mut reader = cluster.block(others[1], "XREAD BLOCK 0 STREAMS jobs $");
    let producers = produce_on(&cluster, &[others[0], others[0], others[1], others[1]]);

    lose(&mut cluster, leader);
    wait_until("another node leads", || {
        others.iter().any(|it| raft_field(&cluster, *it, "raft_role") == "leader")
    });
    let mut client = cluster.client(others[0]);
    producers.finish(&mut client);

    client.run("XADD jobs 1-1 job a");
    for blocked in [&mut worker, &mut reader] {
        assert_eq!(blocked.receive().to_string(), r#"[["jobs", [["1-1", ["job", "a"]]]]]"#);
    }
}

#[test]
fn a_killed_leader_goes_unnoticed() {
    assert_invisible(|cluster, leader| cluster.nodes[leader].kill());
}

#[test]
fn a_silent_leader_goes_unnoticed() {
    assert_invisible(|cluster, leader| cluster.nodes[leader].process().signal(Signal::STOP));
}

#[test]
fn a_leader_that_cannot_hear_goes_unnoticed() {
    assert_invisible(|cluster, leader| {
        (0..3).for_each(|from| cluster.network.cut_one_way(from, leader))
    });
}

#[test]
fn a_write_whose_answer_its_node_never_sees_executes_once() {
    let cluster = patient_cluster(&[SMALL_LOG]);
    let (leader, deaf) = (cluster.leader(), cluster.followers()[0]);
    let (mut unanswered, mut client) = (cluster.client(deaf), cluster.client(leader));
    cluster.network.cut_one_way(leader, deaf);
    unanswered.begin("XADD orders * n 1");
    wait_until("the write commits", || client.run("XLEN orders").integer() == 1);
    cluster.network.reset_connections();

    // The node will skip that entry by snapshot and send the run again, with only its receipt to
    // say that it has executed.
    wait_until("the log is purged", || {
        add_noise(&mut client);
        has_purged(&cluster, leader)
    });
    cluster.network.heal();
    let id = unanswered.receive();
    assert_eq!(client.run("XRANGE orders - +").to_string(), format!(r#"[[{id}, ["n", "1"]]]"#));
}

#[test]
fn a_returning_node_does_not_unseat_the_leader() {
    let cluster = patient_cluster(&[]);
    let (leader, away) = (cluster.leader(), cluster.followers()[0]);
    let term = raft_field(&cluster, leader, "raft_term");
    cluster.network.isolate(&[away]);
    wait_until("the node gives up on the leader", || {
        raft_field(&cluster, away, "raft_ready") == "0"
    });
    cluster.network.heal();
    assert_eq!((cluster.leader(), raft_field(&cluster, away, "raft_term")), (leader, term));
}

#[test]
fn disks_slower_than_the_election_timeout_cause_no_election() {
    let cluster = patient_cluster(&[]);
    let leader = cluster.leader();
    let term = raft_field(&cluster, leader, "raft_term");
    cluster.machines.iter().for_each(|machine| machine.delay_syncs(Duration::from_secs(2)));
    let mut client = cluster.client(cluster.followers()[0]);
    for n in 1..=2 {
        assert_eq!(client.run(&format!("XADD orders {n}-1 n 1")).text(), format!("{n}-1"));
    }
    assert_eq!(raft_field(&cluster, leader, "raft_term"), term);
}

#[test]
fn the_largest_message_goes_unnoticed_by_other_clients() {
    let cluster = patient_cluster(&[]);
    let others = cluster.followers();
    let producers = produce_on(&cluster, &others);
    let mut client = cluster.client(others[0]);
    let body = vec![b'x'; resp::MAX_ARGUMENT_BYTES];
    assert_eq!(client.call(&[b"XADD".as_slice(), b"large", b"1-1", b"body", &body]).text(), "1-1");
    producers.finish(&mut client);
}

#[test]
fn a_node_that_is_far_behind_takes_no_writes_and_no_leadership() {
    let mut cluster = patient_cluster(&[SMALL_LOG]);
    let (leader, late) = (cluster.leader(), cluster.followers()[0]);
    let mut client = cluster.client(leader);
    let mut next_time = || {
        client.run("XADD orders * n 1").text().split('-').next().unwrap().parse::<u64>().unwrap()
    };
    let left_at = next_time();
    cluster.nodes[late].kill();
    wait_until("over a second of the log has passed", || next_time() > left_at + 1500);
    fill(&cluster, 4);
    wait_until("the log is purged", || has_purged(&cluster, leader));

    // Its snapshot never finishes.
    cluster.network.isolate(&[late]);
    cluster.nodes[late].start();
    cluster.machines[late].delay_syncs(Duration::from_secs(3600));
    cluster.network.heal();
    wait_until("it hears from the leader", || {
        !raft_field(&cluster, late, "raft_leader").is_empty()
    });
    let term = raft_field(&cluster, leader, "raft_term");
    let refused = cluster.operate(&["transfer-leader", &cluster.nodes[late].advertise]);
    assert!(!refused.status.success());
    assert_eq!(
        [raft_field(&cluster, late, "raft_ready"), raft_field(&cluster, leader, "raft_term")],
        ["0".into(), term]
    );
}

#[test]
fn the_waiters_of_a_killed_node_take_nothing() {
    let mut cluster = patient_cluster(&[]);
    let (leader, others) = (cluster.leader(), cluster.followers());
    let mut client = cluster.client(leader);
    client.run("XGROUP CREATE jobs workers $ MKSTREAM");
    let _doomed = cluster.block(others[0], "XREADGROUP GROUP workers gone BLOCK 0 STREAMS jobs >");
    cluster.nodes[others[0]].kill();
    wait_until("the leader knows", || cluster.nodes[leader].log().contains("lost the link"));

    client.run("XADD jobs 1-1 job a");
    assert_eq!(client.run("XPENDING jobs workers").items()[0].integer(), 0);
}

#[test]
fn a_pop_whose_client_goes_while_there_is_no_leader_takes_nothing() {
    let cluster = patient_cluster(&[]);
    let (leader, node) = (cluster.leader(), cluster.followers()[0]);
    cluster.client(leader).run("RPUSH jobs a");
    cluster.network.isolate(&[node]);
    let mut observer = cluster.client(node);
    wait_until("it has no link", || observer.info("raft")["raft_ready"] == "0");
    let mut gone = cluster.client(node);
    gone.run("PING");
    gone.begin("BLPOP jobs 0");
    drop(gone);
    wait_until("it notices", || observer.info("clients")["connected_clients"] == "1");

    cluster.network.heal();
    cluster.leader();
    assert_eq!(observer.run("LPOP jobs").text(), "a");
}
