//! The `MQ.*` commands, where they depend on real time, waiters and leaders.

use std::time::{Duration, Instant};

use testkit::{Client, Cluster, ValueExt, wait_until};

use crate::support::{entries, ids, one_node, three_nodes};

/// Longer than any test runs.
const LONG_MS: u64 = 3_600_000;

fn consumers(client: &mut Client) -> Vec<String> {
    let list = client.run("XINFO CONSUMERS s g");
    list.items().iter().map(|consumer| consumer.field("name").text().to_owned()).collect()
}

fn time_of(id: &str) -> u64 {
    id.split_once('-').unwrap().0.parse().unwrap()
}

/// Waits on the cluster's clock, and writes nothing.
fn let_pass(client: &mut Client, ms: u64) {
    assert!(client.run(&format!("XREAD BLOCK {ms} STREAMS nothing $")).is_null());
}

fn commit_index(cluster: &Cluster) -> String {
    cluster.client(cluster.leader()).info("raft")["raft_commit_index"].clone()
}

#[test]
fn timers_wake_the_readers_that_are_blocked_on_any_node() {
    let cluster = three_nodes();
    let mut client = cluster.client(0);
    client.run_all(
        "XGROUP CREATE s g 0 MKSTREAM
         MQ.POLICY s g ACKWAIT 50 MAXDELIVER 2 DEADLETTER dead",
    );
    let [mut first, mut second] = [1, 2].map(|node| {
        cluster.block(node, &format!("XREADGROUP GROUP g c{node} BLOCK 0 STREAMS s >"))
    });
    let mut listener = cluster.block(1, "XREAD BLOCK 0 STREAMS s $");
    let mut undertaker = cluster.block(2, "XREAD BLOCK 0 STREAMS dead $");
    let handle = client.run("MQ.SCHEDULE s IN 100 item book");

    let delivered = first.receive();
    let id = &ids(entries(&delivered))[0];
    assert!(time_of(id) >= time_of(handle.text()));
    assert_eq!(listener.receive(), delivered);
    assert_eq!(second.receive(), delivered);
    assert_eq!(
        entries(&undertaker.receive()).items()[0].items()[1].to_string(),
        format!(
            r#"["item", "book", "mq.source", "s", "mq.id", "{id}", "mq.group", "g", "mq.deliveries", "2", "mq.reason", "timed out", "mq.consumer", "c2"]"#
        )
    );

    let mut third = cluster.block(2, "XREADGROUP GROUP g c3 BLOCK 0 STREAMS s >");
    assert_eq!(client.run("MQ.REPLAY dead s g").to_string(), r#"["0-0", 1]"#);
    assert_eq!(third.receive(), delivered);
}

#[test]
fn each_scheduled_message_arrives_once_through_a_failover_and_a_restart() {
    const MESSAGES: usize = 300;
    let mut cluster = three_nodes();
    let mut client = cluster.client(cluster.followers()[0]);
    client.run_all(&format!(
        "XGROUP CREATE s g $ MKSTREAM
             MQ.POLICY s g ACKWAIT 1500 MAXDELIVER 1 DEADLETTER dead
             MQ.RETENTION s MAXLEN 9999
             MQ.SCHEDULE s IN {LONG_MS} n last"
    ));
    let schedule = |n: usize| format!("MQ.SCHEDULE s IN {} n {n}", n * 8);
    let lines: Vec<String> = (0..MESSAGES).map(schedule).collect();
    let commands: Vec<Vec<&str>> = lines.iter().map(|line| line.split(' ').collect()).collect();
    let handles = client.pipeline(&commands);
    client.run("XREADGROUP GROUP g c COUNT 1 BLOCK 0 STREAMS s >");

    let leader = cluster.leader();
    cluster.nodes[leader].kill();
    wait_until("a third have arrived", || client.run("XLEN s").integer() >= MESSAGES as i64 / 3);
    cluster.nodes[leader].start();
    cluster.kill_all();
    cluster.start_all();

    let mut client = cluster.client(leader);
    wait_until("all are due", || client.run("MQ.SCHEDULED s").items().len() == 1);
    let arrived = client.run("XRANGE s - +");
    assert_eq!(arrived.items().len(), MESSAGES);
    for (n, (entry, handle)) in arrived.items().iter().zip(handles).enumerate() {
        assert_eq!(entry.items()[1].field("n").text(), n.to_string());
        assert!(time_of(entry.items()[0].text()) >= time_of(handle.text()), "{n} came early");
    }
    wait_until("the delivery has timed out", || client.run("XLEN dead").integer() == 1);
    assert_eq!(client.run("MQ.RETENTION s").to_string(), r#"["maxlen", 9999]"#);
}

#[test]
fn a_blocked_consumer_outlives_idle_ones_and_a_failover_until_it_hangs_up() {
    let mut cluster = three_nodes();
    let follower = cluster.followers()[0];
    let mut client = cluster.client(follower);
    client.run("XGROUP CREATE s g 0 MKSTREAM");
    let blocked = cluster.block(follower, "XREADGROUP GROUP g blocked BLOCK 0 STREAMS s >");
    client.run_all("XGROUP CREATECONSUMER s g idle\nMQ.POLICY s g CONSUMERTTL 1000");
    wait_until("the idle consumer has gone", || consumers(&mut client) == ["blocked"]);

    client.run("XGROUP CREATECONSUMER s g idle");
    let_pass(&mut client, 500);
    let (leader, killed_at) = (cluster.leader(), Instant::now());
    let was_there = consumers(&mut client).len() == 2;
    cluster.nodes[leader].kill();
    let survived = was_there && consumers(&mut client).len() == 2;
    wait_until("it has gone again", || consumers(&mut client) == ["blocked"]);
    assert!(!survived || killed_at.elapsed() >= Duration::from_secs(1), "its clock ran on");

    drop(blocked);
    wait_until("both have gone", || consumers(&mut client).is_empty());
}

#[test]
fn an_idle_cluster_with_every_setting_writes_nothing() {
    let cluster = one_node();
    let mut client = cluster.client(0);
    client.run("XGROUP CREATE s g 0 MKSTREAM");
    client.run("XADD s 1 n 1");
    client.run_all("XREADGROUP GROUP g c STREAMS s >\nXACK s g 1");
    let _blocked = cluster.block(0, "XREADGROUP GROUP g c BLOCK 0 STREAMS s >");
    client.run_all(&format!(
        "MQ.POLICY s g ACKWAIT 50 BACKOFF 100 MAXDELIVER 2 DEADLETTER dead CONSUMERTTL 50
             MQ.RETENTION s ACKED MAXAGE 50 MAXLEN 0
             MQ.SCHEDULE s IN {LONG_MS} n 2"
    ));
    wait_until("retention has acted", || client.run("XLEN s").integer() == 0);
    let before = commit_index(&cluster);
    let_pass(&mut client, 600);
    assert_eq!(commit_index(&cluster), before);
    assert_eq!(consumers(&mut client), ["c"]);
}

#[test]
fn they_work_in_transactions_and_what_timers_do_fails_a_watch() {
    let cluster = one_node();
    let [mut client, mut other] = [0, 0].map(|node| cluster.client(node));
    client.run_all(&format!(
        "MULTI
             XGROUP CREATE s g 0 MKSTREAM
             MQ.POLICY s g ACKWAIT {LONG_MS} MAXDELIVER 1 DEADLETTER dead
             MQ.RETENTION s MAXLEN 9
             XADD s 1 n 1
             EXEC
             WATCH s"
    ));
    // These set timers, which go off for nothing.
    other.run_all("XREADGROUP GROUP g c STREAMS s >\nXACK s g 1");
    let_pass(&mut other, 300);
    client.run_all("WATCH dead\nMULTI\nMQ.SCHEDULE s IN 0 n 2");
    assert_eq!(client.run("EXEC").items().len(), 1);

    client.run("XREADGROUP GROUP g c BLOCK 0 STREAMS s >");
    client.run("WATCH dead");
    other.run("MQ.POLICY s g ACKWAIT 1");
    wait_until("it is a dead letter", || other.run("XLEN dead").integer() == 1);
    client.run("MULTI");
    assert!(client.run("EXEC").is_null());
}

#[test]
fn subscribers_hear_of_what_timers_do() {
    let cluster = one_node();
    let [mut client, mut subscriber] = [0, 0].map(|node| cluster.client(node));
    client.run_all("XGROUP CREATE s g 0 MKSTREAM\nMQ.RETENTION s ACKED");
    client.run("CONFIG SET notify-keyspace-events Kt");
    subscriber.run("SUBSCRIBE __keyspace@0__:s");
    client.run_all(
        "XGROUP CREATECONSUMER s g c
         MQ.POLICY s g ACKWAIT 1 MAXDELIVER 1 DEADLETTER dead
         MQ.SCHEDULE s IN 1 n 1
         XREADGROUP GROUP g c BLOCK 0 STREAMS s >",
    );
    for event in
        ["xgroup-createconsumer", "mq-policy", "mq-schedule", "xadd", "mq-deadletter", "xtrim"]
    {
        assert_eq!(subscriber.receive().items()[2].text(), event);
    }
}

#[test]
fn a_user_needs_every_key_that_a_command_names_and_none_that_a_policy_does() {
    let cluster = one_node();
    let [mut admin, mut user] = [0, 0].map(|node| cluster.client(node));
    admin.run_all(
        "XGROUP CREATE s g 0 MKSTREAM
         XGROUP CREATE theirs g 0 MKSTREAM
         ACL SETUSER u on >pw +@stream +eval +multi +exec ~s ~dead %R~seen %W~outbox",
    );
    user.run_all(
        "AUTH u pw
         MQ.POLICY s g ACKWAIT 60000 MAXDELIVER 1 DEADLETTER dead
         MQ.RETENTION s ACKED
         MQ.SCHEDULE outbox IN 60000 n 1
         MQ.CANCEL outbox 1-1
         MQ.SCHEDULED seen",
    );
    for line in [
        "MQ.POLICY theirs g",
        "MQ.POLICY s g DEADLETTER theirs",
        "MQ.POLICY s g clear all ACKWAIT 1 deadletter seen MAXDELIVER 1",
        "MQ.POLICY s g CLEAR DEADLETTER MAXDELIVER 1 DEADLETTER theirs",
        "MQ.RETENTION seen ACKED",
        "MQ.SCHEDULE seen IN 1 n 1",
        "MQ.CANCEL seen 1-1",
        "MQ.SCHEDULED outbox",
        "MQ.REPLAY seen s g",
        "MQ.REPLAY dead theirs g",
        "MQ.NACK theirs g 1",
        "MQ.PAUSE theirs g",
        "MQ.PURGE theirs g",
    ] {
        assert!(user.run(line).error().starts_with("NOPERM"), "{line}");
        let words: Vec<&str> = line.split(' ').collect();
        let script = [&["EVAL", "return redis.call(unpack(ARGV))", "0"], &words[..]].concat();
        assert!(user.call(&script).error().contains("ACL"), "{line} in a script");
        user.run_all("MULTI");
        assert!(user.run(line).error().starts_with("NOPERM"), "{line} in a transaction");
        assert!(user.run("EXEC").error().starts_with("EXECABORT"));
    }

    assert!(user.run("MQ.RULE s MAXLEN 0").error().starts_with("NOPERM"));

    admin.run("MQ.POLICY s g DEADLETTER theirs");
    user.run_all("XADD s 1 n 1\nXREADGROUP GROUP g c STREAMS s >\nXNACK s g FATAL IDS 1 1");
    assert_eq!(admin.run("XLEN theirs").integer(), 1);
    admin.run("ACL SETUSER u -mq.policy");
    assert!(user.run("MQ.POLICY s g").error().starts_with("NOPERM"));
}

#[test]
fn a_read_finds_a_key_behind_more_than_one_command_can_hold() {
    let mut cluster = three_nodes();
    let (leader, mut client) = (cluster.leader(), cluster.client(cluster.followers()[0]));
    client.run_all(&format!(
        "XGROUP CREATE s g 0 MKSTREAM\nMQ.POLICY s g ACKWAIT {LONG_MS} ORDERBY k"
    ));
    let hot = client.pipeline(&[["XADD", "s", "*", "k", "hot"]; 3000]);
    let other = client.run("XADD s * k other");
    let read = ["XREADGROUP", "GROUP", "g", "c", "COUNT", "1", "STREAMS", "s", ">"];
    let replies = client.pipeline(&[read; 3]);
    assert_eq!([0, 1].map(|it| ids(entries(&replies[it]))), [[hot[0].text()], [other.text()]]);
    assert!(replies[2].is_null());

    let mut waiter =
        cluster.block(cluster.followers()[1], "XREADGROUP GROUP g d BLOCK 0 STREAMS s >");
    cluster.nodes[leader].kill();
    client.run(&format!("XACK s g {}", hot[0].text()));
    assert_eq!(ids(entries(&waiter.receive())), [hot[1].text()]);
}

#[test]
fn a_changed_rule_reaches_a_group_whose_readers_are_blocked() {
    let cluster = one_node();
    let mut client = cluster.client(0);
    client.run_all(
        "MQ.RULE s MAXPENDING 1
         XGROUP CREATE s g 0 MKSTREAM
         XADD s 1 n 1
         XADD s 2 n 2
         XREADGROUP GROUP g c STREAMS s >",
    );
    let mut waiter = cluster.block(0, "XREADGROUP GROUP g d BLOCK 0 STREAMS s >");
    client.run("MQ.RULE s CLEAR ALL");
    assert_eq!(ids(entries(&waiter.receive())), ["2-0"]);
}
