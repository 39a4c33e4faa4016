//! Format versions, and the upgrade from the last release.
//!
//! The ignored tests need that release's program in `RELEASED_BINARY`. `scripts/soak` builds it.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use testkit::{Cluster, FaultyCluster, Scratch, ValueExt, raftmq_command, wait_until};

use crate::support::{
    BINARY, SMALL_LOG, assert_backlog_on_every_node, assert_fails, fill, printed, produce_on,
    raft_field,
};

const HOLD: &str = "--hold-version";
const FLAGS: &[&str] = &[SMALL_LOG, "--request-timeout=60s"];

fn released() -> PathBuf {
    std::env::var_os("RELEASED_BINARY").expect("RELEASED_BINARY is not set").into()
}

fn stored_format(cluster: &Cluster, node: usize) -> u64 {
    let text = fs::read(cluster.nodes[node].data_dir().join("raftmq.json")).unwrap();
    serde_json::from_slice::<serde_json::Value>(&text).unwrap()["format"].as_u64().unwrap()
}

/// The last column of `raftmq status`, in the order of the nodes.
fn formats(cluster: &FaultyCluster) -> Vec<String> {
    let table = printed(cluster.operate(&["status"]));
    let column = table.find("FORMAT").unwrap();
    let row = |address| table.lines().find(|line| line.starts_with(address)).unwrap();
    cluster.nodes.iter().map(|node| row(&node.advertise)[column..].to_owned()).collect()
}

fn wait_for_format_3(cluster: &FaultyCluster) {
    for node in 0..cluster.nodes.len() {
        wait_until("format 3 is active", || raft_field(cluster, node, "raft_format") == "3");
        assert_eq!(stored_format(cluster, node), 3);
    }
}

/// Restarts a node as `binary`, while the others' clients write and must notice nothing.
fn restart_as(cluster: &mut FaultyCluster, node: usize, binary: impl AsRef<Path>, flags: &[&str]) {
    let others = Vec::from_iter((0..3).filter(|other| *other != node));
    let producers = produce_on(cluster, &others);
    assert!(cluster.nodes[node].terminate().success());
    // It falls so far behind that it needs a snapshot.
    fill(cluster, 2);
    cluster.nodes[node].binary = binary.as_ref().to_owned();
    cluster.nodes[node].flags = FLAGS.iter().chain(flags).map(ToString::to_string).collect();
    cluster.start_all();
    cluster.wait_until_whole();
    producers.finish(&mut cluster.client(node));
}

fn back_up(binary: impl AsRef<Path>, cluster: &Cluster, file: &Path) {
    let mut command = raftmq_command(binary);
    command.arg("backup").arg(file).args(["--peers", &cluster.nodes[0].advertise]);
    printed(command.output().unwrap());
}

/// The command that restores `file` into a cluster of one, and that cluster.
fn restoring(binary: impl AsRef<Path>, file: &Path) -> (Command, FaultyCluster) {
    let (mut command, cluster) = (raftmq_command(&binary), FaultyCluster::new(&binary, 1, &[]));
    command.arg("restore").arg(file).arg("--data-dir").arg(cluster.nodes[0].data_dir());
    (command, cluster)
}

#[test]
fn a_new_cluster_has_the_newest_format_from_its_first_command() {
    let cluster = FaultyCluster::start(BINARY, 3, &[]);
    assert_eq!(formats(&cluster), ["3", "3", "3"]);
}

#[test]
fn the_format_rises_only_when_every_member_is_up_and_none_holds_it() {
    let mut cluster = FaultyCluster::new(BINARY, 3, FLAGS);
    cluster.nodes[2].flags.push(HOLD.into());
    cluster.start_all();
    assert_eq!(formats(&cluster), ["2 (ready for 3)", "2 (ready for 3)", "2 (holds off 3)"]);

    restart_as(&mut cluster, 2, BINARY, &[HOLD]);
    assert_eq!((0..3).map(|node| stored_format(&cluster, node)).max(), Some(2));
    restart_as(&mut cluster, 2, BINARY, &[]);
    wait_for_format_3(&cluster);

    // An empty node learns of the format from its snapshot.
    cluster.nodes[0].kill();
    cluster.nodes[0].wipe();
    fill(&cluster, 2);
    cluster.start_all();
    wait_for_format_3(&cluster);
}

#[test]
#[ignore = "needs the released program"]
fn the_release_upgrades_one_node_at_a_time_and_can_go_back_until_the_format_rises() {
    let mut cluster = FaultyCluster::new(BINARY, 3, FLAGS);
    cluster.nodes.iter_mut().for_each(|node| node.binary = released());
    cluster.start_all();
    let (ids, scratch) = (cluster.wait_until_whole(), Scratch::new("backups"));
    let assert_pops_work_everywhere = |cluster: &FaultyCluster| {
        for (node, leader) in (0..3).flat_map(|leader| (0..3).map(move |node| (node, leader))) {
            printed(cluster.operate(&["transfer-leader", &cluster.nodes[leader].advertise]));
            let (gone, mut worker) =
                (cluster.block(node, "BRPOP q 0"), cluster.block(node, "BRPOP q 0"));
            drop(gone);
            cluster.wait_for_blocked_clients(node, 1);
            cluster.client(node).run("LPUSH q job");
            assert_eq!(worker.receive().items()[1].text(), "job");
        }
    };

    for node in 0..3 {
        restart_as(&mut cluster, node, BINARY, &[HOLD]);
        assert_pops_work_everywhere(&cluster);
    }
    let backlog = cluster.client(0).run("XRANGE backlog - +");
    back_up(BINARY, &cluster, &scratch.join("held"));
    (0..3).for_each(|node| restart_as(&mut cluster, node, released(), &[]));
    let later_backlog = cluster.client(0).run("XRANGE backlog - +");
    back_up(released(), &cluster, &scratch.join("released"));
    for (binary, file, backlog) in
        [(released(), "held", &backlog), (BINARY.into(), "released", &later_backlog)]
    {
        let (mut restore, mut restored) = restoring(binary, &scratch.join(file));
        printed(restore.output().unwrap());
        restored.start_all();
        assert_backlog_on_every_node(&restored, backlog);
    }

    (0..2).for_each(|node| restart_as(&mut cluster, node, BINARY, &[]));
    assert_eq!(formats(&cluster), ["2 (ready for 3)", "2 (ready for 3)", "2"]);
    let producers = produce_on(&cluster, &[0, 1]);
    restart_as(&mut cluster, 2, BINARY, &[]);
    wait_for_format_3(&cluster);
    producers.finish(&mut cluster.client(2));
    assert_pops_work_everywhere(&cluster);
    assert_eq!(cluster.wait_until_whole(), ids);
    let backlog = cluster.client(0).run("XRANGE backlog - +");
    assert_eq!(backlog.items().len(), 9 * 2 * 16);
    assert_backlog_on_every_node(&cluster, &backlog);
}

#[test]
#[ignore = "needs the released program"]
fn the_release_is_refused_once_the_format_has_risen() {
    let (mut cluster, scratch) = (FaultyCluster::start(BINARY, 3, FLAGS), Scratch::new("backups"));
    wait_for_format_3(&cluster);
    back_up(BINARY, &cluster, &scratch.join("new"));
    let refusal = "has format 3, and this version reads format 2";
    assert_fails(&restoring(released(), &scratch.join("new")).0.output().unwrap(), refusal);

    let node = &mut cluster.nodes[0];
    node.kill();
    node.binary = released();
    assert_fails(&node.command().output().unwrap(), refusal);
    node.wipe();
    node.start();
    wait_until("it says why it cannot join", || node.log().contains("upgrade this node"));
}
