//! Growing and shrinking, and the operator's commands.

use testkit::{FaultyCluster, ValueExt, wait_until};

use crate::support::{
    BINARY, SMALL_LOG, assert_backlog_on_every_node, assert_fails, fill, patient_cluster, printed,
    produce_on,
};

#[test]
fn one_node_grows_to_three_and_five_and_shrinks_to_three_under_load() {
    let mut cluster = FaultyCluster::new(BINARY, 5, &[SMALL_LOG, "--request-timeout=60s"]);
    let addresses = cluster.nodes[0].peers.clone();
    cluster.nodes[0].peers.clear();
    cluster.nodes[0].start();
    let backlog = fill(&cluster, 3);
    let producers = produce_on(&cluster, &[0, 0]);

    for size in [3, 5] {
        for node in &mut cluster.nodes[size - 2..size] {
            node.peers = addresses[..size].to_vec();
            node.start();
        }
        assert_eq!(cluster.wait_until_whole().len(), size);
        producers.wait_for_progress();
    }
    // One of the two that leave is the leader.
    printed(cluster.operate(&["transfer-leader", &addresses[4]]));
    for node in [4, 3] {
        printed(cluster.operate(&["member", "remove", &addresses[node]]));
        assert!(cluster.nodes[node].terminate().success());
    }
    assert_eq!(cluster.wait_until_whole().len(), 3);
    producers.finish(&mut cluster.client(1));
    assert_backlog_on_every_node(&cluster, &backlog);
}

#[test]
fn a_removed_node_stays_out_until_it_is_restarted_and_then_joins_afresh() {
    let mut cluster = patient_cluster(&[]);
    let backlog = fill(&cluster, 1);
    let (node, ids) = (cluster.followers()[0], cluster.wait_until_whole());
    printed(cluster.operate(&["member", "remove", &ids[node]]));
    wait_until("it knows", || cluster.nodes[node].log().contains("restart it to join again"));
    assert_eq!(cluster.members().unwrap().iter().filter(|member| member.voter).count(), 2);

    cluster.nodes[node].kill();
    cluster.nodes[node].spawn();
    assert_ne!(cluster.wait_until_whole()[node], ids[node]);
    assert_backlog_on_every_node(&cluster, &backlog);
}

#[test]
fn a_removal_that_would_cost_the_majority_is_refused() {
    let mut cluster = patient_cluster(&[]);
    let others = cluster.followers();
    cluster.nodes[others[0]].kill();
    let (dead, alive) = (&cluster.nodes[others[0]].advertise, &cluster.nodes[others[1]].advertise);
    assert_fails(&cluster.operate(&["member", "remove", alive]), "which is no majority");
    assert_fails(
        &cluster.operate(&["member", "remove", "nobody:1"]),
        "no member has the address or id",
    );
    assert_fails(&cluster.operate(&["transfer-leader", dead]), "is not a voter in touch");

    printed(cluster.operate(&["member", "remove", dead]));
    assert_eq!(cluster.wait_until_whole().len(), 2);
}

#[test]
fn the_leadership_moves_without_any_client_noticing() {
    let cluster = patient_cluster(&[]);
    let producers = produce_on(&cluster, &[0, 1, 2]);
    for node in [0, 1, 2] {
        let address = &cluster.nodes[node].advertise;
        assert_eq!(
            printed(cluster.operate(&["transfer-leader", address])),
            format!("{address} is the leader.\n")
        );
        assert_eq!(cluster.leader(), node);
    }
    printed(cluster.operate(&["transfer-leader"]));
    assert_ne!(cluster.leader(), 2);
    producers.finish(&mut cluster.client(0));
}

#[test]
fn status_lists_every_member_and_needs_the_secret() {
    let mut cluster = FaultyCluster::start(BINARY, 3, &["--cluster-secret=hush"]);
    let (leader, others) = (cluster.leader(), cluster.followers());
    cluster.nodes[others[0]].kill();
    assert_fails(&cluster.operate(&["status"]), "another cluster secret");

    let table = printed(cluster.operate(&["status", "--cluster-secret=hush"]));
    let row = |node: usize| -> Vec<&str> {
        let line = table.lines().find(|line| line.starts_with(&cluster.nodes[node].advertise));
        line.unwrap().split_whitespace().collect()
    };
    assert!(table.starts_with("ADDRESS ") && table.lines().count() == 4, "{table}");
    assert_eq!([row(leader)[2], row(others[1])[2]], ["leader", "follower"]);
    assert_eq!(row(others[0])[2..], ["unreachable", "yes", "-", "-", "-", "-", "-", "-"]);

    cluster.nodes[leader].kill();
    assert_fails(&cluster.operate(&["status", "--cluster-secret=hush"]), "no leader");
}

#[test]
fn the_directory_of_another_node_or_cluster_is_refused() {
    let (mut ours, mut theirs) = (patient_cluster(&[]), testkit::Cluster::start(BINARY, 1));
    theirs.client(0).run("XADD theirs * n 1").text();
    theirs.kill_all();
    ours.nodes[0].kill();
    ours.nodes[1].kill();
    let [mine, sibling, foreign] =
        [&ours.nodes[0], &ours.nodes[1], &theirs.nodes[0]].map(|it| it.data_dir().to_owned());
    ours.nodes[0].wipe();

    std::fs::rename(&sibling, &mine).unwrap();
    assert_fails(&ours.nodes[0].command().output().unwrap(), "belongs to the node at");
    std::fs::rename(&mine, &sibling).unwrap();
    ours.nodes[1].start();

    std::fs::rename(foreign, &mine).unwrap();
    assert_fails(&ours.nodes[0].command().output().unwrap(), "and most of --peers to another");
}

#[test]
fn a_removed_node_cannot_have_a_write_executed_twice() {
    let cluster = FaultyCluster::start(BINARY, 3, &["--request-timeout=10s"]);
    let (leader, node) = (cluster.leader(), cluster.followers()[0]);
    let (mut unheard, mut client) = (cluster.client(node), cluster.client(leader));
    // Its write commits, but it hears neither of that nor of its removal, which drops the receipt.
    cluster.network.cut_one_way(leader, node);
    unheard.begin("XADD orders * n 1");
    wait_until("the write commits", || client.run("XLEN orders").integer() == 1);
    wait_until("its link breaks", || cluster.client(node).info("raft")["raft_ready"] == "0");
    let mut removal = testkit::raftmq_command(BINARY);
    removal.args(["member", "remove", &cluster.nodes[node].advertise]);
    printed(removal.args(["--peers", &cluster.nodes[leader].advertise]).output().unwrap());

    cluster.network.heal();
    unheard.receive();
    assert_eq!(client.run("XLEN orders").integer(), 1);
}
