//! Pub/Sub across the cluster.

use std::thread;

use testkit::{Client, Cluster, Protocol, ValueExt, wait_until};

use crate::support::{one_node_with, three_nodes};

fn subscribe(cluster: &Cluster, node: usize, line: &str) -> Client {
    let mut client = cluster.client(node);
    assert_eq!(client.run(line).items()[2].integer(), 1);
    client
}

fn payload(client: &mut Client) -> String {
    client.receive().items().last().unwrap().text().to_owned()
}

#[test]
fn counts_and_messages_cover_the_whole_cluster() {
    let cluster = three_nodes();
    let mut by_name = [0, 1].map(|node| subscribe(&cluster, node, "SUBSCRIBE news.uk"));
    let mut by_pattern = [1, 2].map(|node| subscribe(&cluster, node, "PSUBSCRIBE news.*"));
    let mut by_shard = subscribe(&cluster, 2, "SSUBSCRIBE news.uk");

    let mut client = cluster.client(2);
    let lines = [
        "PUBSUB NUMSUB news.uk x",
        "PUBSUB NUMPAT",
        "PUBSUB CHANNELS",
        "PUBSUB SHARDNUMSUB news.uk",
        "PUBLISH news.uk a",
        "SPUBLISH news.uk b",
    ];
    let replies = lines.map(|line| client.run(line).to_string());
    assert_eq!(
        replies,
        [r#"["news.uk", 2, "x", 0]"#, "1", r#"["news.uk"]"#, r#"["news.uk", 1]"#, "4", "1"]
    );
    for client in &mut by_name {
        assert_eq!(client.receive().to_string(), r#"["message", "news.uk", "a"]"#);
    }
    for client in &mut by_pattern {
        assert_eq!(client.receive().to_string(), r#"["pmessage", "news.*", "news.uk", "a"]"#);
    }
    assert_eq!(by_shard.receive().to_string(), r#"["smessage", "news.uk", "b"]"#);

    by_name[0].run("UNSUBSCRIBE");
    assert_eq!(client.run("PUBLISH news.uk c").integer(), 3);
    drop((by_name, by_pattern));
    wait_until("closed clients no longer count", || client.run("PUBLISH news.uk d").integer() == 0);
}

#[test]
fn all_subscribers_see_one_order() {
    let cluster = three_nodes();
    let subscribers = [0, 1, 2].map(|node| subscribe(&cluster, node, "SUBSCRIBE news"));
    thread::scope(|scope| {
        for node in 0..3 {
            let mut client = cluster.client(node);
            scope.spawn(move || {
                (0..100).for_each(|n| _ = client.run(&format!("PUBLISH news {node}.{n}")))
            });
        }
    });
    let [a, b, c] =
        subscribers.map(|mut client| (0..300).map(|_| payload(&mut client)).collect::<Vec<_>>());
    assert!(a == b && b == c);
}

#[test]
fn a_failover_loses_no_message_and_a_restart_repeats_none() {
    let mut cluster = three_nodes();
    let (leader, others) = (cluster.leader(), cluster.followers());
    let mut subscriber = subscribe(&cluster, others[0], "SUBSCRIBE news");
    let mut publisher = cluster.client(others[1]);
    for n in 0..40 {
        publisher.begin(&format!("PUBLISH news {n}"));
        if n == 20 {
            cluster.nodes[leader].kill();
        }
        publisher.receive().integer();
    }
    (0..40).for_each(|n| assert_eq!(payload(&mut subscriber), n.to_string()));

    // The old leader now replays, and catches up on, all those messages.
    cluster.nodes[leader].start();
    let mut late = subscribe(&cluster, leader, "SUBSCRIBE news");
    assert_eq!(publisher.run("PUBLISH news last").integer(), 2);
    assert_eq!([payload(&mut late), payload(&mut subscriber)], ["last", "last"]);
}

#[test]
fn a_resp3_subscriber_may_run_commands_and_hears_while_it_is_blocked() {
    let cluster = three_nodes();
    let mut client = cluster.client(0).speaking(Protocol::Resp3);
    assert_eq!(client.run("SUBSCRIBE news").to_string(), r#">["subscribe", "news", 1]"#);
    assert_eq!(client.run("PUBLISH news own").integer(), 1);
    assert_eq!(client.receive().to_string(), r#">["message", "news", "own"]"#);

    client.begin("BLPOP jobs 0");
    cluster.wait_for_blocked_clients(0, 1);
    cluster.client(1).run("PUBLISH news meanwhile");
    assert_eq!(payload(&mut client), "meanwhile");
}

#[test]
fn a_slow_subscriber_is_cut_off_and_the_others_miss_nothing() {
    let limits = [
        ["--subscriber-hard-limit=1MiB", "--subscriber-soft-time=1h"],
        ["--subscriber-soft-limit=1MiB", "--subscriber-soft-time=1ms"],
    ];
    for flags in limits {
        let cluster = one_node_with(&flags);
        let [mut slow, mut quick] = [0, 0].map(|node| subscribe(&cluster, node, "SUBSCRIBE news"));
        let (mut publisher, message) = (cluster.client(0), "x".repeat(256 << 10));
        let mut sent = 0;
        while publisher.call(&["PUBLISH", "news", &message]).integer() == 2 {
            assert!(payload(&mut quick) == message);
            sent += 1;
            assert!(sent < 100, "the default hard limit is near");
        }
        assert!(slow.receive_until_closed().len() < sent);
        assert!(cluster.nodes[0].log().contains("fell too far behind"));
    }
}

#[test]
fn a_name_that_is_too_long_is_refused() {
    let cluster = crate::support::one_node();
    let (mut client, name) = (cluster.client(0), "*".repeat(4097));
    for command in [&["PSUBSCRIBE", &name][..], &["PUBLISH", &name, "x"]] {
        assert!(client.call(command).error().contains("at most 4096 bytes"));
    }
}

#[test]
fn a_subscribers_pong_comes_after_every_message_published_before() {
    let cluster = three_nodes();
    let mut subscriber = subscribe(&cluster, cluster.followers()[0], "SUBSCRIBE news");
    let mut publisher = cluster.client(cluster.leader());
    for _ in 0..50 {
        publisher.run("PUBLISH news a");
        assert_eq!(subscriber.run("PING").items()[0].text(), "message");
        assert_eq!(subscriber.receive().items()[0].text(), "pong");
    }
}

#[test]
fn a_long_pattern_counts_towards_a_slow_subscribers_limit() {
    let cluster = one_node_with(&["--subscriber-hard-limit=1MiB"]);
    let _slow = subscribe(&cluster, 0, &format!("PSUBSCRIBE {}", "*".repeat(4096)));
    // Without their pattern, these would be far below the limit.
    cluster.client(0).pipeline(&vec![["PUBLISH", "a", "b"]; 10_000]);
    wait_until("it is cut off", || cluster.nodes[0].log().contains("fell too far behind"));
}
