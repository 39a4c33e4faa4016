//! One client's heavy work makes the others wait their turn, and gives none of them an error.

use std::process::Command;
use std::time::Duration;

use testkit::{Client, Cluster, ValueExt, raftmq_command, tool, wait_until};

use crate::support::{BINARY, one_node, output_of, started_with, three_nodes};

const STARTED: &str = "a script says: started";
const ENDLESS: &str = "redis.log(redis.LOG_WARNING, 'started') while true do end";
/// Counts in `turns`, and then computes for some milliseconds.
const SLOW: &str = "redis.call('INCR', 'turns') for _ = 1, 300000 do end";

fn wait_for_scripts(cluster: &Cluster, node: usize, count: usize) {
    wait_until("the script runs", || cluster.nodes[node].log().matches(STARTED).count() >= count);
}

/// Returns the client of an endless script that occupies the leader.
fn occupy(cluster: &Cluster, through: usize) -> Client {
    let (leader, mut client) = (cluster.leader(), cluster.client(through));
    client.send(&["EVAL", ENDLESS, "0"]);
    wait_for_scripts(cluster, leader, 1);
    client
}

#[test]
fn writes_wait_for_a_script_that_outlasts_the_request_timeout() {
    let cluster = started_with(3, &["--request-timeout=2s", "--script-timeout=5s"]);
    let (leader, follower) = (cluster.leader(), cluster.followers()[0]);
    let mut writers = [leader, follower].map(|node| cluster.client(node));
    let mut runner = occupy(&cluster, follower);
    writers.iter_mut().for_each(|writer| writer.begin("INCR n"));

    assert!(runner.receive().to_string().contains("ran for more than 5s"));
    assert_eq!(writers.map(|mut writer| writer.receive().integer()).iter().sum::<i64>(), 1 + 2);
    let log = cluster.nodes[leader].log();
    assert!(log.contains("kept all other writes waiting") && log.contains("eval"), "{log}");
}

#[test]
fn reads_go_on_during_a_script() {
    let cluster = three_nodes();
    cluster.client(cluster.leader()).run("SET n 1");
    let _runner = occupy(&cluster, 0);
    (0..3).for_each(|node| assert_eq!(cluster.client(node).run("GET n").text(), "1"));
}

#[test]
fn writes_that_executed_before_a_script_are_answered_while_it_runs() {
    let cluster = started_with(3, &["--script-timeout=1h"]);
    let (leader, follower) = (cluster.leader(), cluster.followers()[0]);
    cluster.client(leader).run("RPUSH jobs a");
    let mut client = cluster.client(follower);
    let script = format!("redis.call('INCR', 'n') {ENDLESS}");
    client.send_raw(format!("INCR n\r\nLPOP jobs\r\nEVAL \"{script}\" 0\r\n").as_bytes());
    assert_eq!((client.receive().integer(), client.receive().text()), (1, "a"));

    // Another client's write is in the open batch when the next script begins.
    let [mut writer, mut second, mut watcher] = [(); 3].map(|()| cluster.client(follower));
    wait_for_scripts(&cluster, leader, 1);
    let mut wait_until_read = |command: &str, count| {
        let has_read = |list: String| list.matches(&format!("cmd={command} ")).count() == count;
        wait_until("the node has read it", || has_read(watcher.run("CLIENT LIST").to_string()));
    };
    writer.begin("INCRBY n 10");
    wait_until_read("incrby", 1);
    second.send(&["EVAL", ENDLESS, "0"]);
    wait_until_read("eval", 2);
    wait_until("it is killed", || watcher.run("SCRIPT KILL").to_string() == "+OK");
    assert_eq!(writer.receive().integer(), 11);
    assert_eq!(cluster.client(leader).run("GET n").text(), "11");
}

#[test]
fn a_script_is_undone_if_its_client_gives_up() {
    let cluster = started_with(3, &["--script-timeout=1h"]);
    let follower = cluster.followers()[0];
    let mut client = cluster.client(follower);
    client.set_timeout(Duration::from_millis(2500));
    assert!(
        client.try_call(&["EVAL", &format!("redis.call('INCR', 'n') {ENDLESS}"), "0"]).is_err()
    );
    drop(client);
    assert_eq!(cluster.client(follower).run("INCR n").integer(), 1);
}

#[test]
fn a_node_that_starts_during_a_script_waits_for_it() {
    let mut cluster = started_with(3, &["--request-timeout=2s", "--script-timeout=6s"]);
    let (leader, follower) = (cluster.leader(), cluster.followers()[0]);
    cluster.nodes[follower].kill();
    let _runner = occupy(&cluster, leader);
    cluster.nodes[follower].start();
    assert_eq!(cluster.client(follower).run("INCR n").integer(), 1);
}

#[test]
fn slow_read_only_scripts_leave_room_for_other_reads() {
    let cluster = one_node();
    let mut client = cluster.client(0);
    let digest = client.call(&["SCRIPT", "LOAD", ENDLESS]);
    let mut runners = [(); 12].map(|()| cluster.client(0));
    runners.iter_mut().for_each(|runner| runner.send(&["EVALSHA_RO", digest.text(), "0"]));
    wait_for_scripts(&cluster, 0, 4);
    assert_eq!(client.run("EXISTS n").integer(), 0);
    assert_eq!(cluster.nodes[0].log().matches(STARTED).count(), 4);
}

#[test]
fn a_waiting_write_is_dropped_if_its_client_gives_up_but_not_if_it_only_stopped_sending() {
    let cluster = one_node();
    let (mut watcher, _runner) = (cluster.client(0), occupy(&cluster, 0));
    let mut half_closed = cluster.client(0);
    half_closed.begin("RPUSH jobs kept");
    half_closed.stream().shutdown(std::net::Shutdown::Write).unwrap();

    let mut in_transaction = cluster.client(0);
    in_transaction.pipeline(&[vec!["MULTI"], vec!["RPUSH", "jobs", "queued"]]);
    for (mut client, command) in [(cluster.client(0), "RPUSH jobs plain"), (in_transaction, "EXEC")]
    {
        client.set_timeout(Duration::from_millis(2500));
        assert!(client.try_run(command).is_err());
    }
    wait_until("both have gone", || watcher.info("clients")["connected_clients"] == "3");

    watcher.run("SCRIPT KILL");
    assert_eq!(half_closed.receive().integer(), 1);
    assert_eq!(watcher.run("RPUSH jobs last").integer(), 2);
}

#[test]
fn a_write_that_redis_py_sends_again_after_its_own_timeout_is_there_once() {
    let cluster = started_with(3, &["--script-timeout=20s"]);
    let follower = cluster.followers()[0];
    let _runner = occupy(&cluster, follower);
    let port = cluster.nodes[follower].address().port();
    let program =
        format!("import redis; print(redis.Redis('127.0.0.1', {port}).lpush('jobs', 'a'))");
    assert_eq!(output_of(Command::new(tool("venv/bin/python")).args(["-c", &program])), "1\n");
}

#[test]
fn a_small_write_goes_ahead_of_others_pipelines() {
    const CLIENTS: usize = 40;
    let cluster = one_node();
    let mut bystander = cluster.client(0);
    let digest = cluster.client(0).call(&["SCRIPT", "LOAD", SLOW]);
    let pipeline = format!("EVALSHA {} 0\r\n", digest.text()).repeat(1000);

    // All are queued behind one script, the small write last.
    let _runner = occupy(&cluster, 0);
    let mut heavy = [(); CLIENTS].map(|()| cluster.client(0));
    heavy.iter_mut().for_each(|client| client.send_raw(pipeline.as_bytes()));
    let mut watcher = cluster.client(0);
    let mut wait_until_read = |command: &str, count| {
        let has_read = |list: String| list.matches(&format!("cmd={command} ")).count() == count;
        wait_until("the node has read it", || has_read(watcher.run("CLIENT LIST").to_string()));
    };
    wait_until_read("evalsha", CLIENTS);
    bystander.begin("INCRBY turns 0");
    wait_until_read("incrby", 1);
    cluster.client(0).run("SCRIPT KILL");
    let turns = bystander.receive().integer();
    assert!(turns < CLIENTS as i64 / 2, "{turns} scripts went first");

    // The first pipeline gives way long before its end.
    heavy.iter_mut().for_each(|client| _ = client.receive());
    assert!(bystander.run("INCRBY turns 0").integer() < 1000 * CLIENTS as i64 / 2);
}

#[test]
fn a_leader_that_hands_over_stops_its_script_and_the_next_runs_it_again() {
    let cluster = three_nodes();
    let (old, new) = (cluster.leader(), cluster.followers()[0]);
    let mut runner = occupy(&cluster, old);
    let mut transfer = raftmq_command(BINARY);
    transfer.args(["transfer-leader", &cluster.nodes[new].advertise]);
    output_of(transfer.args(["--peers", &cluster.nodes[old].advertise]));

    wait_for_scripts(&cluster, new, 1);
    assert_eq!(cluster.client(old).run("EXISTS n").integer(), 0);
    wait_until("it is killed", || cluster.client(old).run("SCRIPT KILL").to_string() == "+OK");
    assert!(runner.receive().to_string().starts_with("-ERR Script killed by user"));
}
