//! `raftmq recover`, for when a majority is gone for good.

use std::io::Write;
use std::process::{Output, Stdio};

use testkit::{Node, raftmq_command};

use crate::support::{
    BINARY, SMALL_LOG, assert_backlog_on_every_node, assert_fails, fill, patient_cluster, printed,
};

fn recover(node: &Node, answer: &str) -> Output {
    let mut command = raftmq_command(BINARY);
    command.arg("recover").arg("--data-dir").arg(node.data_dir());
    let mut child = command
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    // It may have refused, and gone, without reading this.
    child.stdin.take().unwrap().write_all(answer.as_bytes()).ok();
    child.wait_with_output().unwrap()
}

#[test]
fn one_survivor_becomes_a_cluster_that_empty_nodes_join() {
    let mut cluster = patient_cluster(&[SMALL_LOG]);
    let backlog = fill(&cluster, 3);
    assert_backlog_on_every_node(&cluster, &backlog);
    let (survivor, lost) = (cluster.leader(), cluster.followers());
    cluster.nodes[survivor].client().run("XADD last * n 1");
    cluster.kill_all();
    // Under a supervisor the replacements are up, and waiting, before the operator arrives.
    lost.iter().for_each(|node| cluster.nodes[*node].wipe());
    cluster.nodes.iter_mut().for_each(Node::start);
    assert_fails(&recover(&cluster.nodes[survivor], "yes\n"), "locked by another process");
    cluster.nodes[survivor].kill();

    let declined = recover(&cluster.nodes[survivor], "no\n");
    assert_fails(&declined, "nothing was changed");
    let warning = String::from_utf8(declined.stdout).unwrap();
    assert!(
        warning.contains("will be LOST") && warning.contains(&cluster.nodes[lost[0]].advertise)
    );
    assert_fails(&recover(&cluster.nodes[survivor], ""), "nothing was changed");

    assert!(printed(recover(&cluster.nodes[survivor], " Yes\r\n")).contains("Recovered"));
    cluster.nodes[survivor].start();
    assert_eq!(cluster.wait_until_whole().len(), 3);
    assert_backlog_on_every_node(&cluster, &backlog);
    assert_eq!(cluster.client(lost[0]).run("XLEN last").to_string(), "1");
}

#[test]
fn a_cluster_that_has_a_leader_is_not_recovered() {
    let mut cluster = patient_cluster(&[]);
    let node = cluster.followers()[0];
    cluster.nodes[node].kill();
    assert_fails(&recover(&cluster.nodes[node], "yes\n"), "still has a leader");

    cluster.nodes[node].wipe();
    assert_fails(&recover(&cluster.nodes[node], "yes\n"), "holds no data");
}

#[test]
fn members_that_refuse_the_secret_are_not_taken_for_dead() {
    let mut cluster = patient_cluster(&["--cluster-secret=hush"]);
    cluster.nodes[0].kill();
    assert_fails(&recover(&cluster.nodes[0], "yes\n"), "needs the right --cluster-secret");
}
