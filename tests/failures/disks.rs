//! Disks that fill up, fail or lose power.

use std::time::Duration;

use testkit::{FaultyCluster, Hang, Value, ValueExt, wait_for, wait_until};

use crate::support::{
    BINARY, OUTAGE_ERRORS, SHORT_TIMEOUT, SMALL_LOG, add_noise, assert_backlog_on_every_node,
    assert_fails, fill, has_purged, patient_cluster, printed,
};

/// A node, and the size of its disk.
const SMALL: usize = 1;
const CAPACITY: u64 = 48 << 20;

/// Adds to `backlog` until the follower [`SMALL`] is nearly full, and returns the entries' ids.
fn nearly_full_cluster() -> (FaultyCluster, Vec<String>) {
    let mut cluster = FaultyCluster::new(BINARY, 3, &["--request-timeout=60s"]);
    cluster.machines[SMALL].set_capacity(CAPACITY);
    cluster.start_all();
    printed(cluster.operate(&["transfer-leader", &cluster.nodes[0].advertise]));
    let mut client = cluster.client(0);
    client.run("XGROUP CREATE backlog workers $ MKSTREAM");
    let mut ids = Vec::new();
    let refusal = wait_for("an add is refused", || match add_noise(&mut client) {
        Value::Error(message) => Some(String::from_utf8(message).unwrap()),
        id => {
            ids.push(id.text().to_owned());
            None
        }
    });
    assert!(refusal.starts_with("OOM ") && refusal.contains("disk is nearly full"), "{refusal}");
    assert!(cluster.machines[SMALL].used_bytes() < CAPACITY);
    (cluster, ids)
}

#[test]
fn a_nearly_full_disk_refuses_data_until_the_backlog_is_drained() {
    let (cluster, ids) = nearly_full_cluster();
    let (mut added, mut client) = (ids.len() as i64, cluster.client(SMALL));
    // Shortening the log may have made a little room again. Each transaction takes some of it.
    let refusal = wait_for("a transaction is refused", || {
        client.run("MULTI");
        client.run(&format!("XTRIM backlog MAXLEN {}", added - 1));
        (0..2).for_each(|_| drop(add_noise(&mut client)));
        let reply = client.run("EXEC");
        added += i64::from(matches!(reply, Value::Array(_)));
        matches!(reply, Value::Error(_)).then_some(reply)
    });
    assert!(refusal.error().starts_with("EXECABORT"));
    assert_eq!(client.run("XLEN backlog").integer(), added);
    for _ in 0..added {
        let read = client.run("XREADGROUP GROUP workers w COUNT 1 STREAMS backlog >");
        let id = read.items()[0].items()[1].items()[0].items()[0].text();
        assert_eq!(client.run(&format!("XACK backlog workers {id}")).integer(), 1);
        client.run(&format!("XTRIM backlog MINID {id}")).integer();
        assert!(cluster.machines[SMALL].used_bytes() < CAPACITY);
    }
    assert_eq!(client.run("XLEN backlog").integer(), 1);
    wait_until("adding works again", || !matches!(add_noise(&mut client), Value::Error(_)));
}

#[test]
fn a_nearly_full_disk_gets_room_from_deletions_that_empty_no_file() {
    let (cluster, ids) = nearly_full_cluster();
    let mut client = cluster.client(SMALL);
    for id in ids.iter().step_by(2) {
        assert_eq!(client.run(&format!("XDEL backlog {id}")).integer(), 1);
    }
    let mut added = 0;
    wait_until("a quarter as many fit again", || {
        assert!(cluster.machines[SMALL].used_bytes() < CAPACITY);
        added += usize::from(!matches!(add_noise(&mut client), Value::Error(_)));
        added == ids.len() / 4
    });
    let backlog = client.run("XRANGE backlog - +");
    assert_eq!(backlog.items().len(), ids.len() / 2 + added);
    assert_backlog_on_every_node(&cluster, &backlog);
}

#[test]
fn a_write_whose_fsyncs_fail_is_not_acknowledged() {
    let mut cluster = FaultyCluster::start(BINARY, 3, &[SHORT_TIMEOUT, OUTAGE_ERRORS]);
    let (leader, others, ids) = (cluster.leader(), cluster.followers(), cluster.wait_until_whole());
    others.iter().for_each(|node| cluster.machines[*node].fail_syncs());
    assert!(cluster.client(leader).run("XADD orders * n 1").error().starts_with("TIMEOUT "));

    for &node in &others {
        assert!(!wait_for("the node stops", || cluster.nodes[node].reap()).success());
        assert!(cluster.nodes[node].log().contains("cannot write the Raft log"));
        cluster.machines[node].repair();
    }
    cluster.start_all();
    assert_eq!(cluster.wait_until_whole(), ids);
}

#[test]
fn acknowledged_writes_survive_a_power_cut_on_every_node() {
    let mut cluster = patient_cluster(&[]);
    cluster.machines.iter().for_each(|machine| machine.delay_syncs(Duration::from_millis(300)));
    let mut client = cluster.client(0);
    assert_eq!(client.run("XADD orders 1-1 n 1").text(), "1-1");
    cluster.kill_all();

    let lost: u64 =
        cluster.machines.iter().map(|machine| machine.lose_unsynced_writes(|| false)).sum();
    assert!(lost > 0, "the power cut must take something, or it tests nothing");
    cluster.machines.iter().for_each(testkit::Machine::repair);
    cluster.start_all();
    assert_eq!(cluster.client(0).run("XLEN orders").integer(), 1);
}

#[test]
fn a_log_survives_a_kill_while_it_moves_to_a_new_file_and_then_a_power_cut() {
    let mut cluster = patient_cluster(&[SMALL_LOG]);
    let (node, ids) = (cluster.followers()[0], cluster.wait_until_whole());
    cluster.machines[node].delay_syncs(Duration::from_millis(500));
    let mut client = cluster.client(cluster.leader());
    (0..3).for_each(|_| _ = add_noise(&mut client).text());
    let second = cluster.nodes[node].data_dir().join("raftmq-log/000000000001.log");
    wait_until("it has made the next file", || second.exists());
    // The first file now names its successor, and is being synced.
    cluster.nodes[node].kill();
    cluster.machines[node].repair();

    cluster.start_all();
    let backlog = client.run("XRANGE backlog - +");
    assert_backlog_on_every_node(&cluster, &backlog);
    cluster.nodes[node].kill();
    cluster.machines[node].lose_unsynced_writes(|| false);
    cluster.start_all();
    assert_eq!(cluster.wait_until_whole(), ids);
    assert_backlog_on_every_node(&cluster, &backlog);
}

/// A stopped follower needs a snapshot, and has room for it only in place of its own data.
fn cluster_with_a_late_small_node() -> (FaultyCluster, usize, Value) {
    let mut cluster = patient_cluster(&[SMALL_LOG]);
    let late = cluster.followers()[0];
    let backlog = fill(&cluster, 10);
    assert_backlog_on_every_node(&cluster, &backlog);
    cluster.nodes[late].terminate();
    let backlog = fill(&cluster, 3);
    let log = cluster.nodes[cluster.leader()].data_dir().join("raftmq-log");
    wait_until("the log is purged", || testkit::files_under(&log).len() < 12);

    cluster.machines[late].set_capacity(25 << 20);
    (cluster, late, backlog)
}

#[test]
fn a_late_node_without_room_keeps_its_data_while_it_is_needed_and_a_larger_disk_mends_it() {
    let (mut cluster, late, backlog) = cluster_with_a_late_small_node();
    let (leader, down) = (cluster.leader(), cluster.followers()[0]);
    cluster.nodes[down].kill();
    cluster.nodes[late].spawn();
    wait_until("it says why", || cluster.nodes[late].log().contains("keeps its old copy"));

    cluster.nodes[late].kill();
    cluster.machines[late].repair();
    cluster.nodes[late].start();
    cluster.client(leader).run("INCR n").integer();
    assert_backlog_on_every_node(&cluster, &backlog);
    assert!(!cluster.nodes[late].log().contains("set the old data aside"));
}

#[test]
fn a_late_node_keeps_its_data_if_the_majority_goes_while_it_restarts_to_give_that_up() {
    let (mut cluster, late, backlog) = cluster_with_a_late_small_node();
    let (leader, other) = (cluster.leader(), cluster.followers()[0]);
    cluster.network.isolate(&[late]);
    cluster.nodes[late].start();
    // The restart is then held up at the fsync of the note that it leaves in `raftmq.json`.
    cluster.machines[late].hang(Hang::IdentitySyncs);
    cluster.network.heal();
    let note = cluster.nodes[late].data_dir().join("raftmq.json.new");
    wait_until("it resolves to restart", || note.exists());
    cluster.nodes[other].kill();
    cluster.machines[late].repair();

    wait_until("it thinks again", || cluster.nodes[late].log().contains("but it keeps its data"));
    cluster.client(leader).run("INCR n").integer();
    cluster.leader();
    assert_backlog_on_every_node(&cluster, &backlog);
}

#[test]
fn a_disk_that_is_full_at_the_start_is_no_damage() {
    let mut cluster = patient_cluster(&[]);
    let (node, ids) = (cluster.followers()[0], cluster.wait_until_whole());
    cluster.nodes[node].kill();
    cluster.machines[node].fill_disk();
    assert_fails(&cluster.nodes[node].command().output().unwrap(), "No space left on device");
    cluster.machines[node].repair();
    cluster.start_all();
    assert_eq!(cluster.wait_until_whole(), ids);
}

#[test]
fn a_late_node_whose_disk_cannot_hold_the_data_twice_gives_up_the_old_copy() {
    let (mut cluster, late, backlog) = cluster_with_a_late_small_node();
    cluster.nodes[late].spawn();
    wait_until("it makes room", || {
        cluster.nodes[late].log().contains("deleted data that had been set aside")
    });
    cluster.wait_until_whole();
    assert_backlog_on_every_node(&cluster, &backlog);
}

#[test]
fn a_newcomer_whose_disk_is_too_small_harms_no_one_and_can_be_removed() {
    let mut cluster = FaultyCluster::new(BINARY, 2, &[SMALL_LOG]);
    cluster.nodes[0].peers.clear();
    cluster.nodes[0].start();
    fill(&cluster, 8);
    wait_until("the log is purged", || has_purged(&cluster, 0));
    cluster.machines[1].set_capacity(4 << 20);
    cluster.nodes[1].start();
    wait_until("the leader says why", || cluster.nodes[0].log().contains("too small for the data"));
    add_noise(&mut cluster.client(0)).text();

    printed(cluster.operate(&["member", "remove", &cluster.nodes[1].advertise]));
    wait_until("it stays out", || cluster.nodes[1].log().contains("restart it to join again"));
    assert!(cluster.members().unwrap().iter().any(|member| member.role == "removed"));
}
