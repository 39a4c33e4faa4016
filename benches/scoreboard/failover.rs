//! Measures how long the clients of the other nodes pause when the leader goes, and how long an
//! empty node takes to become a voter. The clients never retry, and any error ends the run.

use std::time::{Duration, Instant};

use testkit::{Cluster, Producers, Signal, ValueExt, wait_until};

use crate::Options;
use crate::report::{Samples, Table, decimals};
use crate::systems::RAFTMQ;

const BACKLOG_MIB: usize = 50;

pub fn measure(options: &Options) -> String {
    // These are quick to take, and vary more than a rate does.
    let rounds = 3 * u32::from(options.rounds);
    let mut cluster = Cluster::new(RAFTMQ, 3);
    cluster.nodes.iter_mut().for_each(|node| node.flags.push("--max-log-size=16MiB".into()));
    cluster.start_all();

    let mut table = Table::new(&["Event", "Milliseconds"]);
    let events = [
        ("Longest pause, leader undisturbed", None),
        ("Longest pause, leader sent SIGTERM", Some(Signal::TERM)),
        ("Longest pause, leader killed", Some(Signal::KILL)),
        ("Longest pause, leader silent (SIGSTOP)", Some(Signal::STOP)),
    ];
    for (event, signal) in events {
        report(&mut table, event, (0..rounds).map(|_| pause(&mut cluster, signal)));
    }

    let term = |cluster: &Cluster| cluster.client(0).info("raft")["raft_term"].parse::<u64>().ok();
    let before = term(&cluster);
    report(
        &mut table,
        "Longest pause, a 64 MiB message through a follower",
        (0..rounds).map(|_| largest_message(&cluster)),
    );
    let elections = term(&cluster).zip(before).map(|(after, before)| after - before);

    let mut client = cluster.client(0);
    for _ in 0..BACKLOG_MIB * 16 {
        let body: Vec<u8> = std::iter::repeat_with(|| fastrand::u8(..)).take(64 << 10).collect();
        client.call(&[b"XADD".as_slice(), b"backlog", b"*", b"body", &body]).text();
    }
    let event = format!("From an empty disk to a voter, {BACKLOG_MIB} MiB of data");
    report(&mut table, &event, (0..rounds).map(|_| replacement(&mut cluster)));
    format!(
        "{}\nElections during the 64 MiB messages: {}.\n\n{}",
        table.finish(),
        elections.unwrap_or_default(),
        crate::lost_pops::measure(&mut cluster, rounds),
    )
}

fn pause(cluster: &mut Cluster, signal: Option<Signal>) -> Duration {
    let (leader, followers) = (cluster.leader(), cluster.followers());
    let producers = Producers::start(followers.iter().map(|node| cluster.nodes[*node].address()));
    let Some(signal) = signal else { return producers.finish(&mut cluster.client(leader)) };

    let survivor =
        |cluster: &Cluster| cluster.client(followers[0]).info("raft")["raft_leader"].clone();
    let old = survivor(cluster);
    cluster.nodes[leader].process().signal(signal);
    wait_until("another node leads", || ![old.as_str(), ""].contains(&survivor(cluster).as_str()));
    let pause = producers.finish(&mut cluster.client(followers[0]));

    cluster.nodes[leader].process().signal_if_running(Signal::KILL);
    wait_until("the old leader ends", || cluster.nodes[leader].reap().is_some());
    cluster.start_all();
    pause
}

fn largest_message(cluster: &Cluster) -> Duration {
    let producers = Producers::start(cluster.nodes.iter().map(|node| node.address()));
    let (mut client, mut body) =
        (cluster.client(cluster.followers()[0]), vec![0; resp::MAX_ARGUMENT_BYTES]);
    fastrand::fill(&mut body);
    client.call(&[b"XADD".as_slice(), b"large", b"*", b"body", &body]).text();
    client.run("DEL large");
    producers.finish(&mut client)
}

fn replacement(cluster: &mut Cluster) -> Duration {
    let node = cluster.followers()[0];
    let node = &mut cluster.nodes[node];
    node.kill();
    node.wipe();
    let started = Instant::now();
    node.start();
    wait_until("the node is one of three voters", || {
        node.raft_info()
            .is_some_and(|info| info["raft_role"] == "follower" && info["raft_voters"] == "3")
    });
    started.elapsed()
}

fn report(table: &mut Table, event: &str, times: impl Iterator<Item = Duration>) {
    let millis: Samples = times.map(|time| time.as_secs_f64() * 1000.0).collect();
    table.row(event, [millis.show(decimals(0))]);
}
