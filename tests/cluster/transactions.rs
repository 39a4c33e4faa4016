//! `MULTI` and `WATCH`, across nodes and failovers.

use testkit::{Client, ValueExt, wait_until};

use crate::oracle::compare_in_both_protocols;
use crate::support::{one_node, three_nodes};

fn exec(client: &mut Client, lines: &[&str]) -> String {
    assert_eq!(client.run("MULTI").text(), "OK");
    lines.iter().for_each(|line| assert_eq!(client.run(line).text(), "QUEUED"));
    client.run("EXEC").to_string()
}

#[test]
fn transactions_reply_as_in_redis() {
    compare_in_both_protocols(
        "EXEC
         DISCARD
         FLUSHALL
         MULTI
         RPUSH a 1
         SELECT 1
         RPUSH a 1 2
         SELECT 16
         CLIENT SETNAME inside
         ZCARD a
         XREAD BLOCK 0 STREAMS none $
         BRPOPLPUSH none a 0
         SSUBSCRIBE news
         WAIT 1 0
         EXEC
         LLEN a
         CLIENT GETNAME
         MULTI
         EXEC now
         EXEC
         MULTI
         RESET
         EXEC",
    );
}

#[test]
fn a_watch_sees_changes_through_other_nodes_even_if_they_are_undone() {
    let cluster = three_nodes();
    let (mut watcher, mut other) = (cluster.client(0), cluster.client(1));
    for (changes, outcome) in [
        (["RPUSH unrelated x", "LPOP watched"], "[1]"),
        (["RPUSH watched x", "DEL watched"], "(nil array)"),
        (["RPUSH unrelated x", "FLUSHALL"], "[1]"),
    ] {
        watcher.run("WATCH watched");
        changes.iter().for_each(|line| _ = other.run(line));
        assert_eq!(exec(&mut watcher, &["RPUSH done x"]), outcome, "{changes:?}");
    }
}

#[test]
fn a_watched_key_that_expires_has_changed() {
    let cluster = one_node();
    let mut client = cluster.client(0);
    // The watch must have begun while the key lived.
    wait_until("the key is watched in time", || {
        for line in ["UNWATCH", "RPUSH lock x", "PEXPIRE lock 300", "WATCH lock"] {
            client.run(line);
        }
        client.run("EXISTS lock").integer() == 1
    });
    wait_until("it expires", || client.run("EXISTS lock").integer() == 0);
    assert_eq!(exec(&mut client, &["PING"]), "(nil array)");
}

#[test]
fn a_watch_outlasts_a_failover() {
    let mut cluster = three_nodes();
    let (leader, others) = (cluster.leader(), cluster.followers());
    let [mut untouched, mut touched] = [0, 1].map(|node| cluster.client(others[node]));
    untouched.run("WATCH quiet");
    touched.run("WATCH busy");
    for line in ["RPUSH busy x", "DEL busy"] {
        cluster.client(leader).run(line);
    }

    cluster.nodes[leader].kill();
    cluster.leader();
    assert_eq!(exec(&mut untouched, &["RPUSH done x"]), "[1]");
    assert_eq!(exec(&mut touched, &["RPUSH done x"]), "(nil array)");
}

#[test]
fn a_waiter_sees_only_the_outcome_of_a_transaction() {
    let cluster = three_nodes();
    let (mut waiter, mut client) = (cluster.block(1, "BLPOP jobs 0"), cluster.client(2));
    assert_eq!(exec(&mut client, &["RPUSH jobs gone", "DEL jobs"]), "[1, 1]");
    assert_eq!(exec(&mut client, &["RPUSH jobs second", "LPUSH jobs first"]), "[1, 2]");
    assert_eq!(waiter.receive().to_string(), r#"["jobs", "first"]"#);
}

#[test]
fn a_transaction_whose_replies_are_too_large_has_no_effect() {
    let cluster = crate::support::one_node_with(&["--request-timeout=60s"]);
    let mut client = cluster.client(0);
    client.call(&[b"RPUSH".as_slice(), b"large", &vec![b'x'; 8 << 20]]);
    let lines = [&["RPUSH first x", "PUBLISH news x"][..], &["LINDEX large 0"; 20]].concat();
    assert!(exec(&mut client, &lines).starts_with("-EXECABORT"));
    assert_eq!(client.run("EXISTS first").integer(), 0);
}

#[test]
fn polls_and_failed_conditions_add_nothing_to_the_log() {
    let cluster = three_nodes();
    let (leader, mut client) = (cluster.leader(), cluster.client(cluster.followers()[0]));
    for line in ["ZADD set 1 a", "WATCH set", "ZADD set 2 a"] {
        client.run(line);
    }
    let commits = || cluster.client(leader).info("raft")["raft_commit_index"].clone();
    let before = commits();
    assert_eq!(exec(&mut client, &["DEL set"]), "(nil array)");
    assert_eq!(exec(&mut client, &["LPOP none", "ZCARD set"]), "[(nil), 1]");
    for line in
        ["BLPOP none 0.01", "ZPOPMIN none", "ZADD set NX 3 a", "EXPIRE set 9 XX", "RENAME none x"]
    {
        client.run(line);
    }
    assert_eq!(commits(), before);
}
