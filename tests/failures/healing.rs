//! A node that comes back late, empty or damaged needs no operator.

use std::fs;
use std::path::PathBuf;
use std::process::Command;
use std::time::Duration;

use testkit::{
    FaultyCluster, FlippedBit, Value, ValueExt, files_under, files_with_extension, finish,
    wait_for, wait_until,
};

use crate::support::{
    BINARY, SMALL_LOG, add_noise, assert_backlog_on_every_node, fill, has_purged, patient_cluster,
    produce_on,
};

/// Stops a follower, does something to its disk, and starts it under load. Checks that it comes
/// back as a new voter with all the data.
fn assert_replaced(harm: impl FnOnce(&mut FaultyCluster, usize)) {
    let mut cluster = patient_cluster(&[SMALL_LOG]);
    let backlog = fill(&cluster, 4);
    let (leader, victim, before) =
        (cluster.leader(), cluster.followers()[0], cluster.wait_until_whole());
    assert_backlog_on_every_node(&cluster, &backlog);
    cluster.nodes[victim].terminate();
    let producers = produce_on(&cluster, &[leader]);
    harm(&mut cluster, victim);

    cluster.nodes[victim].spawn();
    wait_until("the node has a new id", || {
        // Damage in the state is found when it is read. It must never be shown.
        let read =
            cluster.nodes[victim].try_client().map(|mut it| it.try_run("XRANGE backlog - +"));
        assert!(!matches!(read, Some(Ok(entries @ Value::Array(_))) if entries != backlog));
        cluster.members().is_some_and(|members| members.iter().all(|it| it.id != before[victim]))
    });
    let after = cluster.wait_until_whole();
    assert_eq!((0..3).filter(|node| before[*node] != after[*node]).collect::<Vec<_>>(), [victim]);
    producers.finish(&mut cluster.client(victim));
    assert_backlog_on_every_node(&cluster, &backlog);
}

fn files(
    cluster: &FaultyCluster,
    node: usize,
    extension: &str,
) -> impl Iterator<Item = PathBuf> + use<> {
    files_with_extension(cluster.nodes[node].data_dir(), extension).into_iter()
}

/// Flips a bit in the largest file that has this extension.
fn flip(cluster: &FaultyCluster, node: usize, extension: &str) {
    let file = files(cluster, node, extension).max_by_key(|file| fs::metadata(file).unwrap().len());
    FlippedBit::at(&file.unwrap(), 100);
}

fn flip_all(cluster: &FaultyCluster, node: usize, extension: &str) {
    files(cluster, node, extension).for_each(|file| drop(FlippedBit::at(&file, 100)));
}

/// Runs a stopped node until a compaction has put the backlog in a blob file, which it returns.
fn make_blob_file(cluster: &mut FaultyCluster, node: usize) -> PathBuf {
    cluster.nodes[node].start();
    let mut client = cluster.client(cluster.leader());
    // The first file is sure to be in use once the next is begun.
    wait_until("there are two blob files", || {
        client.call(&[b"RPUSH".as_slice(), b"ballast", &[0; 64 << 10]]).integer();
        files(cluster, node, "blob").count() > 1
    });
    cluster.nodes[node].terminate();
    files(cluster, node, "blob").min().unwrap()
}

#[test]
fn a_node_with_an_empty_disk_replaces_itself() {
    assert_replaced(|cluster, node| cluster.nodes[node].wipe());
}

#[test]
fn a_node_with_a_damaged_log_replaces_itself() {
    assert_replaced(|cluster, node| flip(cluster, node, "log"));
}

#[test]
fn a_node_with_a_damaged_identity_replaces_itself() {
    assert_replaced(|cluster, node| {
        FlippedBit::at(&cluster.nodes[node].data_dir().join("raftmq.json"), 100);
    });
}

#[test]
fn a_node_that_finds_damage_in_its_state_replaces_itself() {
    assert_replaced(|cluster, node| flip_all(cluster, node, "sst"));
}

#[test]
fn a_node_that_finds_damage_while_it_loads_its_state_replaces_itself() {
    assert_replaced(|cluster, node| {
        cluster.start_all();
        damage_a_user(cluster, node);
    });
}

#[test]
fn a_node_starts_again_once_a_bad_read_has_passed() {
    let mut cluster = FaultyCluster::start(BINARY, 1, &[]);
    let flipped = damage_a_user(&mut cluster, 0);
    let (started, output) = finish(&mut cluster.nodes[0].command());
    assert!(!started && output.contains("has no peers to copy from"), "{output}");
    flipped.into_iter().for_each(FlippedBit::restore);
    cluster.start_all();
    assert_eq!(cluster.client(0).run("ACL USERS").items().len(), 61);
}

/// Stops a node, and damages a block that holds only users, which it loads at the start.
fn damage_a_user(cluster: &mut FaultyCluster, node: usize) -> Vec<FlippedBit> {
    let mut random = fastrand::Rng::with_seed(1);
    // Each user is a little too small for a blob file.
    let mut pattern = || String::from_iter((0..1100).map(|_| random.alphanumeric()));
    let patterns = Vec::from_iter((0..60).map(|_| format!("~{}", pattern())));
    let users = patterns.iter().zip(100..).map(|(pattern, number)| {
        ["ACL".into(), "SETUSER".into(), format!("user{number}"), pattern.clone()]
    });
    let mut client = cluster.client(node);
    client.pipeline(&Vec::from_iter(users));
    client.run("ACL GETUSER user159").field("keys");
    cluster.nodes[node].terminate();

    let middle = &patterns[30].as_bytes()[100..116];
    let flipped = files(cluster, node, "sst").filter_map(|file| {
        let offset = fs::read(&file).unwrap().windows(16).position(|it| it == middle)?;
        Some(FlippedBit::at(&file, offset as u64))
    });
    let flipped = Vec::from_iter(flipped);
    assert!(!flipped.is_empty());
    flipped
}

#[test]
fn a_node_with_a_damaged_blob_file_replaces_itself() {
    assert_replaced(|cluster, node| drop(FlippedBit::at(&make_blob_file(cluster, node), 2000)));
}

#[test]
fn a_node_that_has_lost_a_blob_file_replaces_itself() {
    assert_replaced(|cluster, node| fs::remove_file(make_blob_file(cluster, node)).unwrap());
}

#[test]
fn a_node_that_has_lost_its_log_or_its_state_replaces_itself() {
    for part in ["raftmq-log", "raftmq-state"] {
        assert_replaced(|cluster, node| {
            fs::remove_dir_all(cluster.nodes[node].data_dir().join(part)).unwrap()
        });
    }
}

#[test]
fn a_node_that_has_lost_current_or_its_manifest_replaces_itself() {
    for name in ["/CURRENT", "/MANIFEST-"] {
        assert_replaced(|cluster, node| {
            let files = files_under(cluster.nodes[node].data_dir()).into_iter();
            let lost = files.filter(|it| it.to_string_lossy().contains(name));
            lost.for_each(|file| fs::remove_file(file).unwrap());
        });
    }
}

#[test]
fn a_node_restored_from_an_old_copy_replaces_itself() {
    assert_replaced(|cluster, node| {
        let data = cluster.nodes[node].data_dir().to_owned();
        let copy = data.with_extension("copy");
        assert!(Command::new("cp").arg("-a").args([&data, &copy]).status().unwrap().success());
        cluster.start_all();
        // With the third node cut off, this commits only once the victim has acknowledged it.
        let third = cluster.followers().into_iter().find(|it| *it != node).unwrap();
        let mut client = cluster.client(cluster.leader());
        cluster.network.isolate(&[third]);
        client.run("XADD acknowledged * n 1");
        cluster.network.heal();

        cluster.nodes[node].kill();
        cluster.nodes[node].wipe();
        fs::rename(copy, data).unwrap();
    });
}

#[test]
fn a_damaged_node_keeps_its_data_until_a_majority_lives() {
    let mut cluster = patient_cluster(&[]);
    let backlog = fill(&cluster, 1);
    cluster.kill_all();
    flip(&cluster, 0, "log");
    cluster.nodes[1].start();
    cluster.nodes[0].spawn();
    wait_until("it says why it waits", || {
        cluster.nodes[0].log().contains("waiting: this node's data")
    });
    assert!(!cluster.nodes[0].log().contains("set the old data aside"));

    cluster.nodes[2].start();
    cluster.wait_until_whole();
    assert_backlog_on_every_node(&cluster, &backlog);
    let files = files_under(cluster.nodes[0].data_dir());
    assert!(files.iter().any(|file| file.to_string_lossy().contains("raftmq-set-aside-")));
}

#[test]
fn empty_nodes_never_found_a_second_cluster() {
    let mut cluster = patient_cluster(&[]);
    cluster.kill_all();
    let survivor = (0..3).max_by_key(|node| &cluster.nodes[*node].advertise).unwrap();
    let empty: Vec<usize> = (0..3).filter(|node| *node != survivor).collect();
    for &node in &empty {
        cluster.nodes[node].wipe();
        cluster.nodes[node].start();
    }
    for &node in &empty {
        wait_until("it waits for all peers", || {
            cluster.nodes[node].log().contains("needs all its peers")
        });
        assert_eq!(cluster.client(node).info("raft")["raft_voters"], "0");
    }
}

#[test]
fn a_late_follower_catches_up_by_snapshot_though_it_is_killed_midway() {
    let mut cluster = patient_cluster(&[SMALL_LOG]);
    let (leader, late, ids) =
        (cluster.leader(), cluster.followers()[0], cluster.wait_until_whole());
    cluster.nodes[late].kill();
    let backlog = fill(&cluster, 24);
    let log = cluster.nodes[leader].data_dir().join("raftmq-log");
    wait_until("the log is purged", || {
        files_under(&log).iter().flat_map(fs::metadata).map(|file| file.len()).sum::<u64>()
            < 2 << 20
    });

    let producers = produce_on(&cluster, &[leader]);
    let state = cluster.nodes[late].data_dir().join("raftmq-state");
    let partial =
        || files_under(&state).into_iter().find(|it| it.to_string_lossy().contains("checkpoint-"));
    cluster.machines[late].delay_syncs(Duration::from_millis(200));
    cluster.nodes[late].start();
    let first_attempt = wait_for("a snapshot begins to arrive", partial);
    cluster.nodes[late].kill();
    cluster.machines[late].lose_unsynced_writes(|| false);
    cluster.machines[late].repair();

    cluster.nodes[late].start();
    assert_eq!(cluster.wait_until_whole(), ids);
    producers.finish(&mut cluster.client(late));
    assert_backlog_on_every_node(&cluster, &backlog);
    assert!(cluster.nodes[late].log().contains("installed a snapshot") && !first_attempt.exists());
}

#[test]
fn a_node_that_skips_messages_by_snapshot_disconnects_its_subscribers() {
    let cluster = patient_cluster(&[SMALL_LOG]);
    let (leader, late) = (cluster.leader(), cluster.followers()[0]);
    let mut subscriber = cluster.client(late);
    subscriber.run("SUBSCRIBE news");
    cluster.network.isolate(&[late]);
    wait_until("its connections break", || cluster.client(late).info("raft")["raft_ready"] == "0");
    wait_until("the leader gives up on it", || {
        let mut client = cluster.client(leader);
        client.run("PUBLISH news missed");
        add_noise(&mut client);
        has_purged(&cluster, leader)
    });

    cluster.network.heal();
    subscriber.receive_until_closed();
    wait_until("it says why", || cluster.nodes[late].log().contains("missed messages"));
}

#[test]
fn a_leader_whose_state_is_damaged_spreads_none_of_it() {
    let mut cluster =
        FaultyCluster::start(BINARY, 5, &[SMALL_LOG, "--memory=16MiB", "--request-timeout=60s"]);
    let backlog = fill(&cluster, 4);
    let (leader, empty, before) =
        (cluster.leader(), cluster.followers()[0], cluster.wait_until_whole());
    wait_until("the log is purged", || has_purged(&cluster, leader));
    flip_all(&cluster, leader, "sst");

    cluster.nodes[empty].kill();
    cluster.nodes[empty].wipe();
    cluster.nodes[empty].start();
    wait_until("the leader is replaced", || {
        cluster.members().is_some_and(|all| all.iter().all(|it| it.id != before[leader]))
    });
    cluster.wait_until_whole();
    assert_backlog_on_every_node(&cluster, &backlog);
}
