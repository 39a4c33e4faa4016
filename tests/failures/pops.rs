//! A pop whose reply reaches no client gives its element back.

use std::collections::BTreeSet;
use std::net::Shutdown;

use testkit::{Client, Cluster, FaultyCluster, Signal, Value, ValueExt, wait_until};

use crate::support::{BINARY, patient_cluster, printed};

const WORKERS: usize = 5;
const JOBS: usize = 12;

/// Has workers wait on a follower, does `silence` to that node, and pushes jobs. Returns the
/// follower and its workers once all the jobs are in the queue, in their order.
fn push_past(
    cluster: &mut FaultyCluster,
    silence: impl Fn(&mut FaultyCluster, usize),
    meanwhile: impl Fn(&mut FaultyCluster, usize),
) -> (usize, Vec<Client>) {
    let [silent, other, ..] = cluster.followers()[..] else { unreachable!() };
    let workers = (0..WORKERS).map(|_| cluster.block(silent, "BRPOP q 0")).collect();
    silence(cluster, silent);
    let mut producer = cluster.client(other);
    (0..JOBS).for_each(|job| _ = producer.run(&format!("LPUSH q {job}")).integer());
    meanwhile(cluster, other);
    wait_until("all jobs are queued", || producer.run("LLEN q").integer() == JOBS as i64);
    assert_eq!(numbers(&producer.run("LRANGE q 0 -1")), Vec::from_iter((0..JOBS).rev()));
    (silent, workers)
}

fn numbers(reply: &Value) -> Vec<usize> {
    reply.items().iter().map(|item| item.text().parse().unwrap()).collect()
}

fn freeze(cluster: &mut FaultyCluster, node: usize) {
    cluster.nodes[node].process().signal(Signal::STOP);
}

/// Each worker gets one job, and the others stay in the queue.
fn assert_each_job_goes_out_once(cluster: &Cluster, workers: Vec<Client>) {
    let taken = workers.into_iter().map(|mut it| it.receive().items()[1].text().parse().unwrap());
    assert_eq!(BTreeSet::from_iter(taken), (0..WORKERS).collect());
    let left = numbers(&cluster.client(0).run("LRANGE q 0 -1"));
    assert_eq!(left, Vec::from_iter((WORKERS..JOBS).rev()));
}

#[test]
fn jobs_pushed_after_a_node_froze_go_back_once_whether_it_returns_with_its_disk_or_empty() {
    for is_empty in [false, true] {
        let mut cluster = patient_cluster(&[]);
        let (node, _workers) = push_past(&mut cluster, freeze, |_, _| {});
        cluster.nodes[node].kill();
        if is_empty {
            cluster.nodes[node].wipe();
        }
        cluster.start_all();
        cluster.wait_until_whole();
        assert_eq!(cluster.client(node).run("LPUSH q last").integer(), JOBS as i64 + 1);
    }
}

#[test]
fn the_workers_of_a_node_that_wakes_again_see_only_a_pause() {
    let mut cluster = patient_cluster(&[]);
    let (node, workers) = push_past(&mut cluster, freeze, |_, _| {});
    cluster.nodes[node].process().signal(Signal::CONT);
    assert_each_job_goes_out_once(&cluster, workers);
}

#[test]
fn a_node_that_hears_the_leader_but_is_not_heard_delivers_nothing() {
    let mut cluster = patient_cluster(&[]);
    let leader = cluster.leader();
    let mute = |cluster: &mut FaultyCluster, node| cluster.network.cut_one_way(node, leader);
    let (_, workers) = push_past(&mut cluster, mute, |_, _| {});
    cluster.network.heal();
    assert_each_job_goes_out_once(&cluster, workers);
}

#[test]
fn the_next_leader_gives_back_what_the_last_had_not_granted() {
    let mut cluster = patient_cluster(&[]);
    let hand_over = |cluster: &mut FaultyCluster, to: usize| {
        let address = &cluster.nodes[to].advertise;
        let mut command = testkit::raftmq_command(BINARY);
        printed(command.args(["transfer-leader", address, "--peers", address]).output().unwrap());
    };
    let (node, workers) = push_past(&mut cluster, freeze, hand_over);
    cluster.nodes[node].process().signal(Signal::CONT);
    assert_each_job_goes_out_once(&cluster, workers);
}

#[test]
fn a_leader_that_is_told_to_stop_first_passes_on_what_it_had_not_granted() {
    let mut cluster = FaultyCluster::start(BINARY, 5, &["--request-timeout=60s"]);
    let leader = cluster.leader();
    let stop =
        |cluster: &mut FaultyCluster, _| assert!(cluster.nodes[leader].terminate().success());
    push_past(&mut cluster, freeze, stop);
}

#[test]
fn a_large_element_reaches_its_client_over_a_slow_link() {
    let cluster = patient_cluster(&[]);
    let mut client = cluster.client(cluster.followers()[0]);
    let element = "x".repeat(2 << 20);
    cluster.client(cluster.leader()).call(&["RPUSH", "q", &element]);
    assert_eq!(client.run("LLEN q").integer(), 1);
    // One follower gets the pop at once, so the other is seconds behind its commit.
    cluster.network.limit_bandwidth_to(cluster.followers()[0], 400_000);
    assert!(client.run("BRPOP q 1").items()[1].text() == element);
}

#[test]
fn a_client_that_has_gone_takes_nothing_and_one_that_has_only_stopped_sending_is_served() {
    let mut cluster = patient_cluster(&[]);
    let mut observer = cluster.client(0);
    observer.run("RPUSH q a b c d");
    observer.run("ZADD z 1.5 m");
    observer.run("CONFIG SET notify-keyspace-events Elz");
    for node in [cluster.leader(), cluster.followers()[0]] {
        let (mut events, mut gone) = (cluster.client(0), cluster.client(node));
        events.run("PSUBSCRIBE __keyevent@0__:*");
        gone.run("PING");
        // The node reads the request only once its client has gone.
        freeze(&mut cluster, node);
        gone.send_raw(b"LPOP q\r\nRPOP q 2\r\nZPOPMIN z\r\n");
        drop(gone);
        cluster.nodes[node].process().signal(Signal::CONT);
        for event in ["lpop", "rpop", "zpopmin", "zadd", "rpush", "lpush"] {
            assert_eq!(events.receive().items()[2].text(), format!("__keyevent@0__:{event}"));
        }
        assert_eq!(observer.run("LRANGE q 0 -1").to_string(), r#"["a", "b", "c", "d"]"#);
        assert_eq!(observer.run("ZSCORE z m").text(), "1.5");
    }

    let mut listening = cluster.client(cluster.followers()[0]);
    listening.begin("LPOP q");
    listening.stream().shutdown(Shutdown::Write).unwrap();
    assert_eq!(listening.receive_until_closed(), [Value::Bulk("a".into())]);
    let mut silenced = cluster.client(cluster.followers()[0]);
    silenced.send_raw(b"CLIENT REPLY SKIP\r\nLPOP q\r\n");
    assert_eq!(silenced.run("RPUSH q e").integer(), 3);
    assert_eq!(silenced.run("LRANGE q 0 -1").to_string(), r#"["c", "d", "e"]"#);
}

#[test]
fn a_client_that_goes_in_the_middle_of_a_reply_takes_only_the_pops_before_it() {
    let cluster = Cluster::start(BINARY, 1);
    let (mut observer, mut worker) = (cluster.client(0), cluster.client(0));
    // More than the sockets' buffers hold.
    observer.call(&["RPUSH", "q", "small", &"x".repeat(32 << 20)]);
    worker.send_raw(b"LPOP q\r\nLPOP q\r\n");
    assert_eq!(worker.receive().text(), "small");
    wait_until("both have been popped", || observer.run("LLEN q").integer() == 0);
    drop(worker);
    wait_until("one is back", || observer.run("LLEN q").integer() > 0);
    let left = observer.run("LRANGE q 0 -1");
    assert_eq!(Vec::from_iter(left.items().iter().map(|it| it.text().len())), [32 << 20]);
}
