//! Nodes that follow the size of a StatefulSet. `tests/kubernetes` does so on a real one.

mod pods;

use testkit::{Producers, Scratch, Signal, ValueExt, raftmq_command, wait_until};

use self::pods::{Answer, Pods};
use crate::probes::Probes;
use crate::support::{BINARY, assert_fails, printed};

fn voters(pods: &Pods, pod: usize) -> String {
    pods.client(pod).info("raft")["raft_voters"].clone()
}

#[test]
fn pods_leave_before_they_stop_and_come_back_with_their_old_volumes() {
    let mut pods = Pods::start(3);
    let producers = Producers::start([pods.nodes[0].address()]);
    for smaller in [3, 1] {
        pods.run(5);
        producers.wait_for_progress();
        pods.answer(Answer::Replicas(smaller));
        pods.stop(smaller..5);
        producers.wait_for_progress();
        assert_eq!(voters(&pods, 0), smaller.to_string());
        (smaller..5).for_each(|pod| pods.wait_for_log(pod, "left the cluster"));
    }
    producers.finish(&mut pods.client(0));
}

#[test]
fn a_pod_that_could_not_leave_is_removed_and_one_that_is_only_down_is_not() {
    let mut pods = Pods::start(5);
    pods.nodes[1].kill();
    pods.nodes[4].kill();
    pods.answer(Answer::Replicas(4));
    wait_until("one is removed", || voters(&pods, 0) == "4");
    pods.run(4);
    assert!(!pods.nodes[1].log().contains("set the old data aside"));
}

#[test]
fn a_pod_that_is_removed_while_the_set_has_it_joins_again() {
    let mut pods = Pods::start(3);
    let (leader, pod) = (&pods.nodes[pods.leader()], pods.followers()[0]);
    let mut removal = raftmq_command(BINARY);
    removal.args(["member", "remove", &pods.nodes[pod].advertise, "--peers", &leader.advertise]);
    printed(removal.envs(&leader.environment).output().unwrap());
    pods.wait_for_log(pod, "set the old data aside");
    pods.run(3);
}

#[test]
fn departing_pods_wait_for_the_one_that_stays() {
    let mut pods = Pods::start(3);
    pods.nodes[0].kill();
    pods.client(1).run("XADD orders * n 1").text();
    pods.answer(Answer::Replicas(1));
    (1..3).for_each(|pod| pods.nodes[pod].process().signal(Signal::TERM));
    pods.wait_for_log(1, "cannot leave the cluster");

    pods.run(1);
    (1..3).for_each(|pod| pods.wait_for_exit(pod));
    assert_eq!(pods.client(0).run("XLEN orders").integer(), 1);
}

#[test]
fn a_pod_that_the_majority_depends_on_serves_until_the_other_is_back() {
    let mut pods = Pods::start(3);
    pods.nodes[0].kill();
    let producers = Producers::start([pods.nodes[1].address()]);
    pods.leader();
    pods.nodes[2].process().signal(Signal::TERM);
    pods.wait_for_log(2, "are no majority");
    producers.wait_for_progress();

    pods.nodes[0].spawn();
    pods.wait_for_exit(2);
    assert!(!pods.nodes[2].log().contains("although"));
    producers.finish(&mut pods.client(1));
}

#[test]
fn stopping_or_deleting_the_whole_set_changes_no_membership() {
    let mut pods = Pods::start(3);
    for answer in [Answer::Replicas(0), Answer::NotFound, Answer::Forbidden] {
        pods.answer(answer);
        pods.stop(0..1);
        pods.stop(1..3);
        // Nodes that have data need no answer to start, either.
        (0..3).for_each(|pod| pods.nodes[pod].start());
        pods.leader();
        assert_eq!(voters(&pods, 0), "3");
    }
    assert!(pods.nodes.iter().all(|node| !node.log().contains("although")));
}

#[test]
fn an_empty_pod_that_cannot_read_the_set_says_so_and_founds_nothing() {
    let mut pods = Pods::new(Answer::Forbidden);
    pods.nodes[0].start();
    pods.wait_for_log(0, "cannot read StatefulSet mq: the pod's service account is not allowed");
    assert_eq!(voters(&pods, 0), "0");
    pods.run(1);
}

#[test]
fn a_backup_restored_on_the_first_volume_fills_the_whole_set() {
    let (mut pods, scratch) = (Pods::start(3), Scratch::new("backup"));
    pods.client(0).run("XADD orders * n 1").text();
    let (mut backup, mut restore) = (raftmq_command(BINARY), raftmq_command(BINARY));
    backup.args(["backup", "--peers", &pods.nodes[0].advertise]).arg(scratch.join("backup"));
    printed(backup.envs(&pods.nodes[0].environment).output().unwrap());
    pods.answer(Answer::Replicas(0));
    pods.stop(0..3);

    (0..3).for_each(|pod| pods.nodes[pod].wipe());
    restore.arg("restore").arg(scratch.join("backup"));
    printed(restore.env("RAFTMQ_DATA_DIR", pods.nodes[0].data_dir()).output().unwrap());
    pods.answer(Answer::Replicas(3));
    (0..3).for_each(|pod| pods.nodes[pod].spawn());
    pods.run(3);
    assert_eq!(pods.client(2).run("XLEN orders").integer(), 1);
}

#[test]
fn a_name_that_has_led_to_another_pod_is_looked_up_again() {
    let mut pods = Pods::start(3);
    pods.kill_all();
    pods.point_name(2, 1);
    (0..2).for_each(|pod| pods.nodes[pod].spawn());
    pods.leader();
    pods.client(0).run("XADD orders * n 1").text();

    pods.point_name(2, 2);
    pods.run(3);
}

#[test]
fn flags_that_do_not_fit_a_pod_are_refused() {
    let mut pods = Pods::new(Answer::NotFound);
    pods.nodes[0].advertise = "elsewhere:7379".into();
    pods.nodes[1].peers = vec!["elsewhere:7379".into()];
    pods.nodes[2].environment.insert("KUBERNETES_SERVICE_PORT".into(), "https".into());
    let causes = ["must begin with a pod's name", "--peers must not", "KUBERNETES_SERVICE_PORT"];
    for (node, cause) in pods.nodes.iter().zip(causes) {
        assert_fails(&node.command().output().unwrap(), cause);
    }
}

#[test]
fn pods_of_two_clusters_are_unready_until_the_volume_of_one_is_deleted() {
    let mut pods = Pods::new(Answer::Replicas(3));
    let probes = Probes::of(&mut pods);
    pods.run(3);
    assert_eq!(pods.client(1).run("INCRBY n 7").integer(), 7);
    pods.answer(Answer::Replicas(0));
    pods.stop(0..3);
    pods.nodes[0].wipe();
    pods.run(1);
    probes.wait_until_ready(0);

    pods.answer(Answer::Replicas(3));
    (1..3).for_each(|pod| pods.nodes[pod].spawn());
    (0..3).for_each(|pod| probes.wait_until_unready(pod, "with empty data directories"));
    pods.wait_for_log(1, "but its peer mq-0.test");

    pods.stop(0..1);
    pods.nodes[0].wipe();
    pods.run(3);
    (0..3).for_each(|pod| probes.wait_until_ready(pod));
    assert_eq!(pods.client(0).run("INCR n").integer(), 8);
}
