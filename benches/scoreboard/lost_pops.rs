//! Counts the jobs that a node takes with it when it fails under load, with their replies in flight.

use std::collections::BTreeSet;
use std::net::SocketAddr;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::thread;
use std::time::Duration;

use testkit::{Client, Cluster, Signal, ValueExt};

use crate::report::{Samples, Table, decimals};

const PRODUCERS: usize = 20;
const WORKERS: usize = 20;

pub fn measure(cluster: &mut Cluster, rounds: u32) -> String {
    let mut table = Table::new(&["The workers' node", "Jobs lost"]);
    for (event, on_leader, signal) in [
        ("A follower, killed", false, Signal::KILL),
        ("A follower, frozen and then killed", false, Signal::STOP),
        ("The leader, killed", true, Signal::KILL),
    ] {
        let lost = (0..rounds).map(|_| lost_jobs(cluster, on_leader, signal) as f64);
        table.row(event, [lost.collect::<Samples>().show(decimals(0))]);
    }
    table.finish()
}

fn lost_jobs(cluster: &mut Cluster, on_leader: bool, signal: Signal) -> usize {
    let (leader, followers) = (cluster.leader(), cluster.followers());
    let (failing, sound) = (if on_leader { leader } else { followers[0] }, followers[1]);
    let [to_failing, to_sound] = [failing, sound].map(|node| cluster.nodes[node].address());
    let stop = &AtomicBool::new(false);
    let (mut missing, taken) = thread::scope(|scope| {
        let producers =
            Vec::from_iter((0..PRODUCERS).map(|id| scope.spawn(move || push(to_sound, id, stop))));
        let workers = Vec::from_iter((0..WORKERS).map(|_| scope.spawn(move || pop(to_failing))));
        thread::sleep(Duration::from_millis(fastrand::u64(500..1000)));
        cluster.nodes[failing].process().signal(signal);
        thread::sleep(Duration::from_millis(500));
        stop.store(true, Relaxed);
        cluster.nodes[failing].process().signal_if_running(Signal::KILL);
        let pushed = producers.into_iter().flat_map(|it| it.join().expect("a producer has failed"));
        let taken = workers.into_iter().flat_map(|it| it.join().expect("a worker has failed"));
        (BTreeSet::from_iter(pushed), Vec::from_iter(taken))
    });
    testkit::wait_until("the node ends", || cluster.nodes[failing].reap().is_some());
    cluster.start_all();

    // A write through the restarted node comes after all that is given back for it.
    let mut client = cluster.client(failing);
    client.run("RENAMENX jobs left");
    let left = client.run("LRANGE left 0 -1");
    client.run("DEL left");
    for job in taken.iter().map(String::as_str).chain(left.items().iter().map(ValueExt::text)) {
        assert!(missing.remove(job), "{job} came out twice");
    }
    missing.len()
}

fn push(address: SocketAddr, id: usize, stop: &AtomicBool) -> Vec<String> {
    let mut client = Client::connect(address);
    let jobs = (0..).take_while(|_| !stop.load(Relaxed)).map(|number| format!("{id}.{number}"));
    jobs.inspect(|job| _ = client.call(&["LPUSH", "jobs", job]).integer()).collect()
}

fn pop(address: SocketAddr) -> Vec<String> {
    let mut client = Client::connect(address);
    let replies = std::iter::from_fn(|| client.try_run("BRPOP jobs 0").ok());
    replies.map(|reply| reply.items()[1].text().to_owned()).collect()
}
