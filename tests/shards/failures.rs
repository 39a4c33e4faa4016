//! Leaders and operators die while slots move, and shards die whole.

use std::collections::BTreeSet;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::thread;

use testkit::{
    Client, Cluster, Process, Router, Scratch, Shards, Signal, Value, ValueExt, moved_to, wait_for,
    wait_until,
};

use crate::BINARY;

const QUEUES: usize = 48;

/// What one client has been told of its messages.
#[derive(Default)]
struct Told {
    added: BTreeSet<usize>,
    /// The connection broke, so each may have been added.
    unknown: BTreeSet<usize>,
}

fn produce(mut client: Router, numbers: &AtomicUsize, stop: &AtomicBool) -> Told {
    let mut told = Told::default();
    while !stop.load(Relaxed) {
        let n = numbers.fetch_add(1, Relaxed);
        match client.try_run(&format!("XADD q{} * n {n}", n % QUEUES)) {
            Some(Value::Bulk(_)) => told.added.insert(n),
            Some(error) => panic!("a client that follows redirects got {error}"),
            None => told.unknown.insert(n),
        };
    }
    told
}

/// Returns the numbers in the order of their delivery. No message is to be delivered twice.
fn consume(mut client: Router, stop: &AtomicBool) -> Vec<usize> {
    let mut numbers = Vec::new();
    for queue in (0..QUEUES).cycle().take_while(|_| !stop.load(Relaxed)) {
        let reply = client.try_run(&format!("XREADGROUP GROUP g w STREAMS q{queue} >"));
        numbers.extend(
            reply
                .iter()
                .filter(|it| !it.is_null())
                .flat_map(|it| numbers_in(&it.items()[0].items()[1])),
        );
    }
    numbers
}

fn numbers_in(entries: &Value) -> Vec<usize> {
    entries
        .items()
        .iter()
        .map(|entry| entry.items()[1].field("n").text().parse().unwrap())
        .collect()
}

/// Sets the flag even if the test fails, so that its threads end.
struct Stop<'a>(&'a AtomicBool);

impl Drop for Stop<'_> {
    fn drop(&mut self) {
        self.0.store(true, Relaxed);
    }
}

/// `RAFTMQ_MOVES` sets the number of moves, for `scripts/soak`.
#[test]
fn nothing_is_lost_or_doubled_when_leaders_and_operators_die_during_moves() {
    let moves = testkit::number_from_env("RAFTMQ_MOVES").unwrap_or(3) as usize;
    let (mut shards, scratch) = (Shards::start(BINARY, 2, 3), Scratch::new("moves"));
    let mut client = shards.router();
    (0..QUEUES)
        .for_each(|queue| _ = client.run(&format!("XGROUP CREATE q{queue} g 0 MKSTREAM")).text());
    let (numbers, stop, routers) =
        (AtomicUsize::new(0), AtomicBool::new(false), [(); 3].map(|()| shards.router()));
    let (told, delivered) = thread::scope(|scope| {
        let ([first, second, third], guard) = (routers, Stop(&stop));
        let producers =
            [first, second].map(|client| scope.spawn(|| produce(client, &numbers, &stop)));
        let consumer = scope.spawn(|| consume(third, &stop));
        for round in 0..moves {
            let target = 1 - round % 2;
            let line = format!("move --slots 0-4095 --to shard-{}", target + 1);
            let steps = |shards: &Shards| -> usize {
                shards.clusters[1 - target]
                    .nodes
                    .iter()
                    .map(|node| node.log().matches("handed over").count())
                    .sum()
            };
            let wanted = steps(&shards) + 1 + round % 7;
            let mut operator =
                Process::spawn(&mut shards.command(&line), &scratch.join(format!("{round}.log")));
            wait_until("the move is under way", || steps(&shards) >= wanted);
            // In turn: the source's leader, the target's, and the operator.
            let Some(cluster) =
                [1 - target, target].get(round % 3).map(|index| &mut shards.clusters[*index])
            else {
                operator.signal_if_running(Signal::KILL);
                shards.run(&line);
                continue;
            };
            let leader = cluster.leader();
            cluster.nodes[leader].kill();
            assert!(operator.wait().success(), "{}", operator.output());
            cluster.start_all();
        }
        drop(guard);
        (producers.map(|it| it.join().unwrap()), consumer.join().unwrap())
    });

    let mut client = shards.router();
    let stored = Vec::from_iter(
        (0..QUEUES).flat_map(|queue| numbers_in(&client.run(&format!("XRANGE q{queue} - +")))),
    );
    let distinct = BTreeSet::from_iter(stored.iter().copied());
    assert_eq!(stored.len(), distinct.len(), "a message was added twice");
    assert!(
        told.iter().all(|it| !it.added.is_empty() && it.added.is_subset(&distinct)),
        "a message was lost"
    );
    assert!(
        distinct
            .iter()
            .all(|n| told.iter().any(|it| it.added.contains(n) || it.unknown.contains(n)))
    );
    assert_eq!(
        delivered.len(),
        BTreeSet::from_iter(&delivered).len(),
        "a message was delivered twice"
    );
    let pending: i64 = (0..QUEUES)
        .map(|queue| client.run(&format!("XPENDING q{queue} g")).items()[0].integer())
        .sum();
    assert!(
        !delivered.is_empty() && pending as usize >= delivered.len(),
        "a pending entry was lost"
    );
    let keys =
        || shards.clusters.iter().map(|it| it.client(0).run("DBSIZE").integer()).sum::<i64>();
    wait_until("each key is in one shard", || keys() == QUEUES as i64);
    shards.run("status");
}

#[test]
fn a_dead_shard_stays_listed_and_stops_no_other() {
    let mut shards = Shards::start(BINARY, 2, 1);
    let slots = shards.client(0).run("CLUSTER SLOTS");
    shards.clusters[1].kill_all();
    let mut client = shards.client(0);
    wait_until("it is seen to be down", || {
        client.run("CLUSTER NODES").text().contains("master,fail")
    });
    assert_eq!(client.run("CLUSTER SLOTS"), slots);
    assert!(client.run("CLUSTER INFO").text().starts_with("cluster_state:ok"));
    assert_eq!(client.run("RPUSH b job").integer(), 1);
    assert_eq!(client.run("PUBLISH news x").integer(), 0);
    shards.assert_refuses("status", "shard-2 has no majority");
}

#[test]
fn a_stopping_node_sends_its_clients_to_another_of_its_shard() {
    let mut cluster = Cluster::new(BINARY, 3);
    cluster.nodes.iter_mut().for_each(|node| node.flags.push("--shutdown-delay=4s".into()));
    let mut shards = Shards::start_these(vec![cluster]);
    let (mut client, mut blocked) = (shards.client(0), shards.clusters[0].block(0, "BLPOP jobs 0"));
    let others = [1, 2].map(|node| shards.clusters[0].nodes[node].address());
    shards.clusters[0].nodes[0].process().signal(Signal::TERM);
    let mut counted = 0;
    let successor = wait_for("it redirects", || {
        let reply = client.run("INCR count");
        counted += i64::from(moved_to(&reply).is_none());
        moved_to(&reply)
    });
    assert!(others.contains(&successor));
    assert_eq!(Client::connect(successor).run("INCRBY count 0").integer(), counted);
    assert!(others.contains(&moved_to(&blocked.receive()).unwrap()));
}
