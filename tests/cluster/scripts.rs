//! Scripts, across nodes and failovers.

use testkit::{ValueExt, wait_until};

use crate::support::{one_node, started_with, three_nodes};

const ENDLESS: &str = "redis.call('RPUSH', 'jobs', 'half done') while true do end";

#[test]
fn a_script_loaded_on_one_node_runs_on_another_after_a_failover_and_a_restart() {
    let mut cluster = three_nodes();
    let (leader, follower) = (cluster.leader(), cluster.followers()[0]);
    let script = "return redis.call('RPUSH', KEYS[1], ARGV[1])";
    let digest = cluster.client(leader).call(&["SCRIPT", "LOAD", script]);
    let push = ["EVALSHA", digest.text(), "1", "jobs", "a"];

    cluster.nodes[leader].kill();
    assert_eq!(cluster.client(follower).call(&push).integer(), 1);
    cluster.kill_all();
    cluster.start_all();
    assert_eq!(cluster.client(leader).call(&push).integer(), 2);
}

#[test]
fn a_read_only_script_sent_to_a_follower_becomes_known_to_all() {
    let cluster = three_nodes();
    let script = "return redis.sha1hex(ARGV[1])";
    let digest = cluster.client(cluster.followers()[0]).call(&["EVAL_RO", script, "0", script]);
    for node in 0..3 {
        assert_eq!(cluster.client(node).call(&["EVALSHA_RO", digest.text(), "0", script]), digest);
    }
}

#[test]
fn a_follower_kills_the_leaders_script_and_its_writes_are_dropped() {
    let cluster = three_nodes();
    let followers = cluster.followers();
    let (mut runner, mut killer) = (cluster.client(followers[0]), cluster.client(followers[1]));
    assert!(killer.run("SCRIPT KILL").to_string().starts_with("-NOTBUSY"));

    runner.send(&["EVAL", ENDLESS, "0"]);
    wait_until("the script is killed", || killer.run("SCRIPT KILL").to_string() == "+OK");
    assert!(runner.receive().to_string().starts_with("-ERR Script killed by user"));
    assert_eq!(killer.run("RPUSH jobs next").integer(), 1);
}

#[test]
fn a_script_past_its_time_takes_its_transaction_with_it_and_the_leader_stays() {
    let cluster = started_with(3, &["--script-timeout=2s"]);
    let (leader, mut client) = (cluster.leader(), cluster.client(cluster.followers()[0]));
    let replies = client.pipeline(&[
        vec!["MULTI"],
        vec!["RPUSH", "jobs", "before"],
        vec!["EVAL", "redis.call('RPUSH', 'jobs', 'whole')", "0"],
        vec!["EVAL", ENDLESS, "0"],
        vec!["EXEC"],
        vec!["RPUSH", "jobs", "next"],
    ]);
    let refusal = replies[4].to_string();
    assert!(
        refusal.starts_with("-EXECABORT") && refusal.contains("ran for more than"),
        "{refusal}"
    );
    assert_eq!(replies[5].integer(), 1);
    assert_eq!(cluster.leader(), leader);
}

#[test]
fn a_waiter_sees_only_a_scripts_outcome() {
    let cluster = one_node();
    let mut waiter = cluster.block(0, "BLPOP jobs 0");
    let script = "redis.call('RPUSH', 'jobs', 'a', 'b') return redis.call('LPOP', 'jobs')";
    assert_eq!(cluster.client(0).call(&["EVAL", script, "0"]).text(), "a");
    assert_eq!(waiter.receive().to_string(), r#"["jobs", "b"]"#);
}
