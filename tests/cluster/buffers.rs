//! The pool of memory that a node's clients share.

use std::thread;
use std::time::Duration;

use testkit::{Client, Cluster, Value, ValueExt, raftmq_command, wait_until};

use crate::metrics::{scrape, scrape_when, watched};
use crate::support::{BINARY, one_node_with, output_of};

/// More than a pair of sockets holds.
const LARGE: usize = 16 << 20;

#[test]
fn clients_that_want_more_than_there_is_room_for_take_turns() {
    let cluster = one_node_with(&["--client-buffers=1MiB"]);
    let body = "x".repeat(2 << 20);
    thread::scope(|scope| {
        for number in 0..6 {
            let (mut client, body, key) = (cluster.client(0), &body, format!("k{number}"));
            scope.spawn(move || {
                let round =
                    [vec!["RPUSH", &key, body], vec!["LINDEX", &key, "0"], vec!["LPOP", &key]];
                let replies = client.pipeline(&[round.clone(), round].concat());
                assert_eq!(replies.iter().filter(|it| **it == Value::Integer(1)).count(), 2);
                assert!([1, 2, 4, 5].iter().all(|place| replies[*place].text() == body));
                assert!(client.call(&["SET", &key, body]).text() == "OK");
                assert!(client.call(&["GET", &key]).text() == body);
            });
        }
    });
}

/// A client that has asked for a reply which is larger than the pool, and does not read it yet.
fn fill_pool(cluster: &Cluster, node: usize) -> Client {
    let mut holder = cluster.client(node);
    holder.call(&["SET", "large", &"x".repeat(LARGE)]);
    holder.begin("GET large");
    holder.stream().peek(&mut [0]).unwrap();
    holder
}

#[test]
fn a_stalled_client_gives_way_and_delays_only_large_replies() {
    let (cluster, ports) = watched(1, &["--client-buffers=8MiB"]);
    let [mut waiting, mut worker] = [(); 2].map(|()| cluster.client(0));
    let mut stalled = fill_pool(&cluster, 0);
    waiting.begin("GET large");
    scrape_when(&ports[0], "clients_waiting_for_memory", 1.0);

    let moderate = "y".repeat(300_000);
    worker.run("XGROUP CREATE jobs workers $ MKSTREAM");
    worker.call(&["XADD", "jobs", "1-1", "body", &moderate]);
    assert!(
        worker.run("XREADGROUP GROUP workers w STREAMS jobs >").to_string().contains(&moderate)
    );
    assert_eq!(worker.run("XACK jobs workers 1-1").integer(), 1);
    assert_eq!(worker.run("GETRANGE large 1 200000").text().len(), 200_000);
    assert_eq!(scrape(&ports[0])["clients_waiting_for_memory"], 1.0);

    assert_eq!(waiting.receive().text().len(), LARGE);
    wait_until("the log says why", || cluster.nodes[0].log().contains("others are waiting"));
    assert_eq!(stalled.receive_until_closed(), []);
    scrape_when(&ports[0], "client_buffers_bytes", 0.0);
}

#[test]
fn an_open_transaction_counts_and_gives_way() {
    let cluster = one_node_with(&["--client-buffers=8MiB"]);
    let (body, [mut idle, mut busy]) = ("x".repeat(1 << 20), [(); 2].map(|()| cluster.client(0)));
    let queued = [vec![vec!["MULTI"]], vec![vec!["RPUSH", "jobs", &body]; 5]].concat();
    idle.pipeline(&queued);
    busy.pipeline(&queued);
    assert_eq!(busy.run("EXEC").to_string(), "[1, 2, 3, 4, 5]");
    assert_eq!(idle.receive_until_closed(), []);
}

#[test]
fn the_replies_to_writes_wait_on_disk_through_a_failover_or_are_given_back() {
    let (mut cluster, ports) = watched(3, &["--client-buffers=8MiB"]);
    let (leader, follower) = (cluster.leader(), cluster.followers()[0]);
    let (mut other, jobs) = (cluster.client(leader), ["a", "b", "c"].map(|it| it.repeat(2 << 20)));
    jobs.iter().for_each(|job| _ = other.call(&["RPUSH", "jobs", job]));
    let mut holder = fill_pool(&cluster, follower);

    let [mut first, mut gone, mut reader] = [(); 3].map(|()| cluster.client(follower));
    first.begin("LPOP jobs");
    scrape_when(&ports[follower], "clients_waiting_for_memory", 1.0);
    gone.begin("BLPOP jobs 0");
    scrape_when(&ports[follower], "clients_waiting_for_memory", 2.0);
    reader.pipeline(&[vec!["MULTI"], vec!["LINDEX", "jobs", "0"], vec!["PING"]]);
    reader.begin("EXEC");
    let metrics = scrape_when(&ports[follower], "clients_waiting_for_memory", 3.0);
    assert!(metrics["client_buffers_bytes"] < (LARGE + (1 << 20)) as f64);

    cluster.nodes[leader].kill();
    drop(gone);
    let mut other = cluster.client(follower);
    wait_until("its job is back", || other.run("LLEN jobs").integer() == 2);
    drop(holder.try_receive());
    assert!(first.receive().text() == jobs[0]);
    assert!(reader.receive().items()[0].text() == jobs[2]);
    assert!(other.run("LPOP jobs").text() == jobs[1]);
}

#[test]
fn a_large_write_through_a_follower_waits_for_the_leaders_pool() {
    let (cluster, ports) = watched(3, &["--client-buffers=8MiB"]);
    let (leader, follower) = (cluster.leader(), cluster.followers()[0]);
    scrape_when(&ports[follower], "format_version", 3.0);
    let (mut holder, mut writer) = (fill_pool(&cluster, leader), cluster.client(follower));
    writer.send(&["RPUSH", "jobs", &"x".repeat(5 << 20)]);
    scrape_when(&ports[leader], "clients_waiting_for_memory", 1.0);
    assert_eq!(cluster.client(follower).run("RPUSH jobs small").integer(), 1);

    drop(holder.try_receive());
    assert_eq!(writer.receive().integer(), 2);
    scrape_when(&ports[leader], "client_buffers_bytes", 0.0);
}

#[test]
fn large_writes_that_wait_on_two_nodes_get_through_a_change_of_leader() {
    let (cluster, ports) = watched(3, &["--client-buffers=8MiB"]);
    let (old, new) = (cluster.leader(), cluster.followers()[0]);
    scrape_when(&ports[new], "format_version", 3.0);
    let (mut holder, body) = (fill_pool(&cluster, old), "x".repeat(5 << 20));
    let push = |node| cluster.client(node).call(&["RPUSH", "jobs", &body]).integer();
    thread::scope(|scope| {
        // The first will hold the old leader's pool, and want the new one's. The second holds that.
        let first = scope.spawn(|| push(old));
        scrape_when(&ports[old], "clients_waiting_for_memory", 1.0);
        let second = scope.spawn(|| push(new));
        scrape_when(&ports[old], "clients_waiting_for_memory", 2.0);
        let mut transfer = raftmq_command(BINARY);
        transfer.args(["transfer-leader", &cluster.nodes[new].advertise]);
        output_of(transfer.args(["--peers", &cluster.nodes[old].advertise]));
        drop(holder.try_receive());
        assert_eq!(first.join().unwrap() + second.join().unwrap(), 1 + 2);
    });
}

#[test]
fn a_write_whose_client_gives_up_while_it_waits_for_memory_is_dropped() {
    let (cluster, ports) = watched(1, &["--client-buffers=8MiB"]);
    let (mut holder, mut client) = (fill_pool(&cluster, 0), cluster.client(0));
    client.set_timeout(Duration::from_millis(2500));
    // It is small enough for the kernel's buffers to take it whole.
    assert!(client.try_call(&["RPUSH", "jobs", &"x".repeat(1100 << 10)]).is_err());
    drop(client);
    drop(holder.try_receive());
    drop(holder);
    scrape_when(&ports[0], "clients", 0.0);
    assert_eq!(cluster.client(0).run("RPUSH jobs last").integer(), 1);
}

#[test]
fn stalled_subscribers_go_largest_first_until_their_messages_fit() {
    let (cluster, ports) = watched(1, &["--client-buffers=16MiB"]);
    let (mut publisher, body) = (cluster.client(0), "x".repeat(1 << 20));
    let mut subscribers = [("large", 30), ("medium", 20), ("small", 12)].map(|(channel, count)| {
        let mut subscriber = cluster.client(0);
        subscriber.call(&["SUBSCRIBE", channel]);
        publisher.pipeline(&vec![["PUBLISH", channel, &body]; count]);
        subscriber
    });
    wait_until("one has gone", || cluster.nodes[0].log().contains("others need the memory"));
    assert!(subscribers[0].receive_until_closed().len() < 30);
    (0..12).for_each(|_| assert!(subscribers[2].receive().items()[2].text() == body));
    drop(subscribers);
    scrape_when(&ports[0], "client_buffers_bytes", 0.0);
}

#[test]
fn a_read_only_script_gets_as_much_memory_as_any_other() {
    let cluster = one_node_with(&["--client-buffers=1MiB"]);
    let mut client = cluster.client(0);
    let script = "local t, s = {}, ('x'):rep(1024):rep(1024) for i = 1, ARGV[1] do t[i] = s .. i end return #t";
    let mut run = |mebibytes| client.call(&["EVAL_RO", script, "0", mebibytes]).to_string();
    assert_eq!([run("20"), run("200")], ["20", "200"]);
    assert!(run("300").contains("more than 256 MiB"));
}
