//! Damage in data that no client reads is found all the same.

use std::fs;
use std::path::PathBuf;

use testkit::{FaultyCluster, FlippedBit, Node, Value, ValueExt, files_with_extension, wait_until};

use crate::support::{assert_backlog_on_every_node, fill, patient_cluster};

const FOUND: &str = "the scrub has found";

/// Each node has a backlog in its files. Its log is too long to be purged, so nothing reads them.
fn cluster_with_flushed_backlog(mebibytes: usize) -> (FaultyCluster, Value) {
    let mut cluster = patient_cluster(&[]);
    let backlog = fill(&cluster, mebibytes);
    assert_backlog_on_every_node(&cluster, &backlog);
    for node in &mut cluster.nodes {
        wait_until("its first pass has ended", || node.log().contains("found no damage"));
        node.terminate();
    }
    cluster.start_all();
    (cluster, backlog)
}

fn largest(node: &Node, extension: &str) -> (PathBuf, u64) {
    let files = files_with_extension(node.data_dir(), extension).into_iter();
    let sized = files.map(|file| (file.clone(), fs::metadata(file).unwrap().len()));
    sized.max_by_key(|(_, bytes)| *bytes).unwrap()
}

/// Flips a bit near the end of the backlog, but not in the last entries, which a start may read.
fn rot_backlog(node: &Node) {
    let (blobs, bytes) = largest(node, "blob");
    FlippedBit::at(&blobs, bytes / 8 * 7);
}

#[track_caller]
fn wait_until_replaced(cluster: &FaultyCluster, old_ids: &[&String]) {
    wait_until("the damaged nodes have new ids", || {
        cluster.members().is_some_and(|all| all.iter().all(|it| !old_ids.contains(&&it.id)))
    });
    cluster.wait_until_whole();
}

#[test]
fn two_nodes_that_have_rotted_heal_one_after_the_other() {
    let (cluster, backlog) = cluster_with_flushed_backlog(1);
    let (ids, rotten) = (cluster.wait_until_whole(), cluster.followers());
    rot_backlog(&cluster.nodes[rotten[0]]);
    FlippedBit::at(&largest(&cluster.nodes[rotten[1]], "log").0, 500_000);
    rotten.iter().for_each(|node| cluster.nodes[*node].begin_scrub());

    wait_until_replaced(&cluster, &[&ids[rotten[0]], &ids[rotten[1]]]);
    assert!(rotten.iter().all(|node| cluster.nodes[*node].log().contains(FOUND)));
    assert_backlog_on_every_node(&cluster, &backlog);
}

#[test]
fn a_node_that_cannot_read_its_backlog_serves_on_until_the_majority_can_spare_it() {
    let (mut cluster, backlog) = cluster_with_flushed_backlog(1);
    let (ids, others) = (cluster.wait_until_whole(), cluster.followers());
    let (node, down) = (others[0], others[1]);
    cluster.nodes[down].kill();
    cluster.machines[node].fail_reads();
    cluster.nodes[node].begin_scrub();
    wait_until("it finds the damage", || cluster.nodes[node].log().contains(FOUND));
    cluster.machines[node].repair();
    wait_until("it waits", || cluster.nodes[node].log().contains("until a majority can spare it"));
    cluster.client(node).run("INCR n").integer();

    cluster.nodes[down].start();
    wait_until_replaced(&cluster, &[&ids[node]]);
    assert_backlog_on_every_node(&cluster, &backlog);
}

#[test]
fn a_node_that_restarts_after_every_slice_still_gets_through_its_data() {
    let (mut cluster, _) = cluster_with_flushed_backlog(7);
    let index = cluster.followers()[0];
    let node = &mut cluster.nodes[index];
    node.kill();
    rot_backlog(node);
    node.begin_scrub();
    let mut reached = None;
    while !node.log().contains(FOUND) {
        node.spawn();
        wait_until("it gets further than before", || {
            node.log().contains(FOUND) || fs::read(node.scrub_progress()).ok() != reached
        });
        node.kill();
        reached = fs::read(node.scrub_progress()).ok();
    }
    assert!(reached.is_some(), "the damage must lie beyond the first slice");
}
