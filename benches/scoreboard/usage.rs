//! What a cluster's nodes take of the machine, as Linux reports it.

use std::fs;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use testkit::{Cluster, Node, Signal, files_under};
use tokio::time::sleep;

/// The highest resident size that any node has had since it started.
pub fn peak_memory(cluster: &mut Cluster) -> Result<u64> {
    highest(cluster, |node| {
        let status = fs::read_to_string(format!("/proc/{}/status", node.process().id()))?;
        let line = status.lines().find_map(|line| line.strip_prefix("VmHWM:"));
        Ok(line.context("no VmHWM")?.trim_end_matches("kB").trim().parse::<u64>()? << 10)
    })
}

pub fn reset_peak_memory(cluster: &mut Cluster) -> Result<()> {
    let reset =
        |node: &mut Node| fs::write(format!("/proc/{}/clear_refs", node.process().id()), "5");
    Ok(cluster.nodes.iter_mut().try_for_each(reset)?)
}

/// The CPU time that a node has used, in threads that have ended too.
pub fn cpu_time(node: &mut Node) -> Result<Duration> {
    const TICK: Duration = Duration::from_millis(10);
    let stat = fs::read_to_string(format!("/proc/{}/stat", node.process().id()))?;
    let after_name = stat.rsplit(')').next().unwrap_or_default().split_whitespace();
    let user_and_system = after_name.skip(11).take(2).map(str::parse::<u32>);
    Ok(TICK * user_and_system.sum::<Result<u32, _>>()?)
}

/// The CPU time of a node's thread that has this name.
pub fn thread_cpu_time(node: &mut Node, name: &str) -> Result<Duration> {
    let mut threads = fs::read_dir(format!("/proc/{}/task", node.process().id()))?.flatten();
    let has_name = |thread: &fs::DirEntry| {
        fs::read_to_string(thread.path().join("comm")).is_ok_and(|it| it.trim_end() == name)
    };
    Ok(Duration::from_nanos(thread_nanos(&threads.find(has_name).context("no such thread")?)?))
}

/// The largest state on any node's disk. The Raft log, whose size is fixed, is left out.
pub fn state_bytes(cluster: &mut Cluster) -> Result<u64> {
    highest(cluster, |node| {
        let files = files_under(&node.data_dir().join("raftmq-state"));
        Ok(files.iter().flat_map(fs::metadata).map(|file| file.len()).sum())
    })
}

/// How long it takes until no state is above `bytes`, if that happens within `limit`.
pub async fn time_to_shrink(
    cluster: &mut Cluster,
    bytes: u64,
    limit: Duration,
) -> Result<Option<Duration>> {
    let start = Instant::now();
    while state_bytes(cluster)? > bytes {
        if start.elapsed() > limit {
            return Ok(None);
        }
        sleep(Duration::from_millis(100)).await;
    }
    Ok(Some(start.elapsed()))
}

/// The share of a core that the busiest node uses over the next `duration`.
pub async fn busiest_share(cluster: &mut Cluster, duration: Duration) -> Result<f64> {
    let mut used = || cluster.nodes.iter_mut().map(cpu_nanos).collect::<Result<Vec<_>>>();
    let before = used()?;
    sleep(duration).await;
    let most = used()?.iter().zip(before).map(|(after, before)| after.saturating_sub(before)).max();
    Ok(most.unwrap_or(0) as f64 / duration.as_nanos() as f64)
}

fn cpu_nanos(node: &mut Node) -> Result<u64> {
    let threads = fs::read_dir(format!("/proc/{}/task", node.process().id()))?;
    // A thread may end meanwhile.
    Ok(threads.flatten().flat_map(|thread| thread_nanos(&thread)).sum())
}

fn thread_nanos(thread: &fs::DirEntry) -> Result<u64> {
    let figures = fs::read_to_string(thread.path().join("schedstat"))?;
    Ok(figures.split(' ').next().unwrap_or_default().parse()?)
}

fn highest(cluster: &mut Cluster, figure: impl Fn(&mut Node) -> Result<u64>) -> Result<u64> {
    cluster.nodes.iter_mut().try_fold(0, |most, node| Ok(figure(node)?.max(most)))
}

/// Keeps each node to `share` of a core while `work` runs, by stopping it whenever it has had more.
pub async fn throttled<T>(
    clusters: &mut [Cluster],
    share: f64,
    work: impl Future<Output = Result<T>>,
) -> Result<T> {
    /// A node that has been idle may use this much at once.
    const BURST_NANOS: f64 = 10e6;
    let mut nodes = Vec::new();
    for node in clusters.iter_mut().flat_map(|cluster| &mut cluster.nodes) {
        nodes.push((process_nanos(node)?, 0.0, node));
    }
    let mut throttle = async || {
        loop {
            let started = Instant::now();
            sleep(Duration::from_millis(5)).await;
            let earned = share * started.elapsed().as_nanos() as f64;
            for (used, credit, node) in &mut nodes {
                let (before, was_stopped) =
                    (std::mem::replace(used, process_nanos(node)?), *credit < 0.0);
                *credit = BURST_NANOS.min(*credit + earned - (*used - before));
                if was_stopped != (*credit < 0.0) {
                    node.process().signal_if_running(if was_stopped {
                        Signal::CONT
                    } else {
                        Signal::STOP
                    });
                }
            }
        }
    };
    let outcome = tokio::select! {
        outcome = work => outcome,
        failure = throttle() => failure,
    };
    nodes.into_iter().for_each(|(.., node)| node.process().signal(Signal::CONT));
    outcome
}

fn process_nanos(node: &mut Node) -> Result<f64> {
    Ok(cpu_time(node)?.as_nanos() as f64)
}
