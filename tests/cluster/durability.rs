//! What was acknowledged stays, and every node shows it.

use std::iter;
use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::thread::{self, JoinHandle};

use testkit::{Client, Cluster, Value, ValueExt, wait_until};

use crate::support::{BINARY, entries, ids, three_nodes};

#[test]
fn entries_cursors_and_pending_messages_survive_killing_every_node() {
    let mut cluster = three_nodes();
    let [mut producer, mut ada, mut bob] = [0, 1, 2].map(|node| cluster.client(node));
    assert_eq!(producer.run("XGROUP CREATE orders shipping $ MKSTREAM").text(), "OK");
    let add = |number| producer.run(&format!("XADD orders * number {number}")).text().to_owned();
    let added: Vec<_> = (0..100).map(add).collect();

    let for_ada = ada.run("XREADGROUP GROUP shipping ada COUNT 30 STREAMS orders >");
    let for_bob = bob.run("XREADGROUP GROUP shipping bob COUNT 30 STREAMS orders >");
    assert_eq!(ids(entries(&for_ada)), added[..30]);
    assert_eq!(ids(entries(&for_bob)), added[30..60]);
    let acknowledge = format!("XACK orders shipping {}", added[..20].join(" "));
    assert_eq!(ada.run(&acknowledge).integer(), 20);
    let questions = ["XRANGE orders - +", "XINFO GROUPS orders", "XPENDING orders shipping"];
    let answers = questions.map(|question| producer.run(question));

    cluster.kill_all();
    cluster.start_all();

    for node in 0..3 {
        let mut client = cluster.client(node);
        assert_eq!(questions.map(|question| client.run(question)), answers, "node {node}");
    }
    let read = |consumer: &str, from: &str| {
        let command = format!("XREADGROUP GROUP shipping {consumer} STREAMS orders {from}");
        ids(entries(&cluster.client(1).run(&command)))
    };
    assert_eq!(read("ada", "0"), added[20..30]);
    assert_eq!(read("bob", "0"), added[30..60]);
    assert_eq!(read("bob", ">"), added[60..]);
}

#[test]
fn a_write_is_visible_on_every_node_as_soon_as_it_is_acknowledged() {
    let cluster = three_nodes();
    let mut clients = [0, 1, 2].map(|node| cluster.client(node));
    for length in 1..=150 {
        clients[length % 3].run("XADD s * f v").text();
        for client in &mut clients {
            assert_eq!(client.run("XLEN s").integer(), length as i64);
        }
    }
}

#[test]
fn nothing_acknowledged_is_lost_when_the_leader_is_killed() {
    let mut cluster = three_nodes();
    let producers = Producers::start(&cluster, 0..3);
    for _ in 0..2 {
        producers.wait_for_progress();
        let leader = cluster.leader();
        cluster.nodes[leader].kill();
        cluster.leader();
        producers.wait_for_progress();
        cluster.start_all();
    }
    producers.stop_and_check(&cluster);
}

#[test]
fn nothing_acknowledged_is_lost_when_every_node_is_killed_under_load() {
    let mut cluster = three_nodes();
    let producers = Producers::start(&cluster, 0..3);
    producers.wait_for_progress();
    cluster.kill_all();
    cluster.start_all();
    producers.stop_and_check(&cluster);
}

#[test]
fn a_leader_told_to_stop_costs_the_other_nodes_clients_no_error() {
    let mut cluster = three_nodes();
    let leader = cluster.leader();
    let producers = Producers::start(&cluster, cluster.followers());
    producers.wait_for_progress();
    assert!(cluster.nodes[leader].terminate().success());
    producers.wait_for_progress();
    cluster.start_all();
    assert_eq!(producers.stop_and_check(&cluster), Vec::<String>::new());
}

#[test]
fn a_node_told_to_stop_answers_every_command_that_it_executed() {
    let mut cluster = three_nodes();
    for node in 0..3 {
        let (mut producer, mut observer) = (cluster.client(node), cluster.client((node + 1) % 3));
        let producer = thread::spawn(move || {
            let replies = iter::repeat_with(|| producer.try_run("XADD s * f v"));
            replies.map_while(Result::ok).map(|id| id.text().to_owned()).collect::<Vec<_>>()
        });
        wait_until("it is under load", || observer.run("XLEN s").integer() >= 20);
        assert!(cluster.nodes[node].terminate().success(), "{}", cluster.nodes[node].log());
        assert_eq!(ids(&observer.run("XRANGE s - +")), producer.join().unwrap());
        observer.run("DEL s");
        cluster.start_all();
    }
}

#[test]
fn a_node_that_was_down_catches_up() {
    let mut cluster = three_nodes();
    let (leader, absent) = (cluster.leader(), cluster.followers()[0]);
    cluster.nodes[absent].kill();
    let added = cluster.client(leader).pipeline(&[["XADD", "s", "*", "f", "v"]; 5000]);
    cluster.start_all();
    let added: Vec<_> = added.iter().map(ValueExt::text).collect();
    assert_eq!(ids(&cluster.client(absent).run("XRANGE s - +")), added);
}

#[test]
fn without_a_majority_no_data_is_served_but_the_node_still_answers() {
    let mut cluster = Cluster::new(BINARY, 3);
    for node in &mut cluster.nodes {
        node.flags.extend(["--request-timeout=1s", "--outage-errors"].map(String::from));
    }
    cluster.start_all();
    let mut client = cluster.client(0);
    cluster.nodes[1].kill();
    cluster.nodes[2].kill();

    let commands: [&[&str]; 4] =
        [&["XLEN", "s"], &["PING"], &["XADD", "s", "*", "f", "v"], &["XLEN", "s"]];
    let mut replies = client.pipeline(&commands);
    assert_eq!(replies.remove(1).text(), "PONG");
    for reply in &replies {
        let code = reply.error().split(' ').next();
        assert!(matches!(code, Some("CLUSTERDOWN" | "TIMEOUT")), "{reply}");
    }
    assert_eq!(client.info("all")["role"], "master");

    cluster.start_all();
    wait_until("the same connection is served", || {
        matches!(client.run("XLEN s"), Value::Integer(_))
    });
}

/// Clients that each add 0, 1, 2… to a stream of their own, and never send a number twice.
struct Producers {
    shared: Arc<Progress>,
    threads: Vec<JoinHandle<Record>>,
}

#[derive(Default)]
struct Progress {
    stop: AtomicBool,
    acknowledged: AtomicUsize,
}

#[derive(Default)]
struct Record {
    acknowledged: Vec<usize>,
    failures: Vec<String>,
}

impl Producers {
    fn start(cluster: &Cluster, nodes: impl IntoIterator<Item = usize>) -> Self {
        let shared = Arc::new(Progress::default());
        let spawn = |(stream, node): (usize, usize)| {
            let (shared, address) = (Arc::clone(&shared), cluster.nodes[node].address());
            thread::spawn(move || produce(address, stream, &shared))
        };
        Self { threads: nodes.into_iter().enumerate().map(spawn).collect(), shared }
    }

    fn wait_for_progress(&self) {
        let goal = self.shared.acknowledged.load(Relaxed) + 100;
        wait_until("more writes are acknowledged", || {
            self.shared.acknowledged.load(Relaxed) >= goal
        });
    }

    /// Checks the streams on every node, and returns the failures that the producers saw.
    fn stop_and_check(mut self, cluster: &Cluster) -> Vec<String> {
        self.shared.stop.store(true, Relaxed);
        let records: Vec<_> = self.threads.drain(..).map(|it| it.join().unwrap()).collect();
        for (stream, record) in records.iter().enumerate() {
            for node in &cluster.nodes {
                let stored = node.client().run(&format!("XRANGE {stream} - +"));
                let number = |entry: &Value| entry.items()[1].field("n").text().parse().unwrap();
                let stored: Vec<usize> = stored.items().iter().map(number).collect();
                assert!(stored.is_sorted_by(|a, b| a < b), "repeated or reordered: {stored:?}");
                let lost = record.acknowledged.iter().find(|it| stored.binary_search(it).is_err());
                assert_eq!(lost, None, "stream {stream} on {}", node.address());
            }
        }
        records.into_iter().flat_map(|record| record.failures).collect()
    }
}

impl Drop for Producers {
    fn drop(&mut self) {
        self.shared.stop.store(true, Relaxed);
    }
}

fn produce(address: SocketAddr, stream: usize, shared: &Progress) -> Record {
    let mut record = Record::default();
    let mut connection = Client::try_connect(address);
    for number in (0..).take_while(|_| !shared.stop.load(Relaxed)) {
        let Ok(client) = &mut connection else {
            wait_until("the node is back", || {
                connection = Client::try_connect(address);
                connection.is_ok() || shared.stop.load(Relaxed)
            });
            continue;
        };
        match client.try_run(&format!("XADD {stream} * n {number}")) {
            Ok(Value::Bulk(_)) => {
                record.acknowledged.push(number);
                shared.acknowledged.fetch_add(1, Relaxed);
            }
            Ok(refusal) => record.failures.push(refusal.to_string()),
            Err(error) => {
                record.failures.push(error.to_string());
                connection = Err(error);
            }
        }
    }
    record
}
