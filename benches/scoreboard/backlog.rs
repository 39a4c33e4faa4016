//! One stream grows far past the nodes' memory, is restarted at each size, and is then deleted.

use std::time::{Duration, Instant};

use anyhow::Result;
use testkit::{Client, Cluster, Node, Value, wait_until};

use crate::Options;
use crate::connection::{Connection, Target};
use crate::load::{PAYLOAD_BYTES, Until, drive};
use crate::report::{Samples, Table, decimals, mebibytes, rate};
use crate::streams::{self, PIPELINE};
use crate::systems::{RAFTMQ, leader_of, raftmq};
use crate::usage::{busiest_share, peak_memory, state_bytes, time_to_shrink};

/// Enough for each measurement to include a compaction, on a fresh cluster too.
const APPENDED: usize = 3_000_000;
const DRAINED: usize = 1_500_000;
const SHRUNK_BYTES: u64 = 64 << 20;
const IDLE_SHARE: f64 = 0.05;
const LITTLE_MEMORY: &str = "--memory=64MiB";

#[derive(Default)]
struct Rates {
    append: Samples,
    drain: Samples,
}

pub async fn measure(options: &Options) -> Result<String> {
    let mut table = Table::new(&[
        "Backlog",
        "Appends per second",
        "To a fresh cluster's",
        "Drained per second",
        "To a fresh cluster's",
        "Peak memory",
        "On disk",
        "Seconds from `kill -9` of all to a write",
    ]);
    let (mut cluster, mut target) = raftmq();
    target.connect().await?.run(streams::CREATE_GROUP).await?;
    let (mut length, mut memory) = (0, 0);
    for size in &options.backlog {
        length +=
            fill(target, (size.as_u64() as usize / PAYLOAD_BYTES).saturating_sub(length)).await?;
        settle(&mut cluster).await?;
        let disk = state_bytes(&mut cluster)?;

        let (mut full, mut empty, mut restarts) = <(Rates, Rates, Samples)>::default();
        for round in 0..options.rounds {
            let (mut peer, fresh) = raftmq();
            fresh.connect().await?.run(streams::CREATE_GROUP).await?;
            // Whichever goes first has an advantage, so they take turns.
            let mut both = [(&mut full, &mut cluster, true), (&mut empty, &mut peer, false)];
            both.rotate_left(usize::from(round % 2));
            for (rates, cluster, is_large) in &mut both {
                length += usize::from(*is_large) * rates.append(cluster).await?;
            }
            for (rates, cluster, _) in both {
                rates.drain(cluster).await?;
            }
            drop(peer);

            memory = peak_memory(&mut cluster)?.max(memory);
            restarts.push(restart(&mut cluster).as_secs_f64());
            target = leader_of(&cluster);
            streams::expect_length(&mut target.connect().await?, length).await?;
        }
        table.row(
            &size.to_string(),
            [
                full.append.show(rate),
                full.append.over(&empty.append).show(decimals(2)),
                full.drain.show(rate),
                full.drain.over(&empty.drain).show(decimals(2)),
                mebibytes(memory),
                mebibytes(disk),
                restarts.show(decimals(1)),
            ],
        );
    }

    target.connect().await?.run("XTRIM bench MAXLEN 0").await?;
    let shrunk = match time_to_shrink(&mut cluster, SHRUNK_BYTES, Duration::from_secs(120)).await? {
        Some(time) => format!("was under {} in {time:.0?}", mebibytes(SHRUNK_BYTES)),
        None => format!("still took {} after two minutes", mebibytes(state_bytes(&mut cluster)?)),
    };
    drop(cluster);
    let (table, small) = (table.finish(), with_little_memory(options).await?);
    Ok(format!("{table}\nAfter `XTRIM MAXLEN 0`, each node's state {shrunk}.\n{small}\n"))
}

/// Returns how many messages it has added, which may be a few more.
async fn fill(target: Target, messages: usize) -> Result<usize> {
    let add = async |client: &mut Connection| streams::add(client, 400).await;
    Ok(drive(&mut target.connect_many(16).await?, Until::Messages(messages), add).await?.messages)
}

async fn with_little_memory(options: &Options) -> Result<String> {
    let mut cluster = Cluster::new(RAFTMQ, 3);
    cluster.nodes.iter_mut().for_each(|node| node.flags.push(LITTLE_MEMORY.into()));
    cluster.start_all();
    let size = options.backlog[0];
    fill(leader_of(&cluster), size.as_u64() as usize / PAYLOAD_BYTES).await?;
    let memory = mebibytes(peak_memory(&mut cluster)?);
    Ok(format!("With `{LITTLE_MEMORY}`, peak memory on the way to {size} was {memory}."))
}

impl Rates {
    /// Returns how many it appended.
    async fn append(&mut self, cluster: &mut Cluster) -> Result<usize> {
        let mut clients = leader_of(cluster).connect_many(50).await?;
        let add = async |client: &mut Connection| streams::add(client, PIPELINE).await;
        let added = drive(&mut clients, Until::Messages(APPENDED), add).await?;
        self.append.push(added.rate());
        settle(cluster).await?;
        Ok(added.messages)
    }

    async fn drain(&mut self, cluster: &mut Cluster) -> Result<()> {
        let mut clients = leader_of(cluster).connect_many(16).await?;
        let drained = drive(&mut clients, Until::Messages(DRAINED), streams::consume).await?;
        self.drain.push(drained.rate());
        settle(cluster).await
    }
}

/// Waits for compactions, which would slow the next measurement.
async fn settle(cluster: &mut Cluster) -> Result<()> {
    while busiest_share(cluster, Duration::from_secs(1)).await? > IDLE_SHARE {}
    Ok(())
}

fn restart(cluster: &mut Cluster) -> Duration {
    cluster.kill_all();
    let start = Instant::now();
    cluster.nodes.iter_mut().for_each(Node::spawn);
    wait_until("the cluster takes a write", || {
        let client = Client::try_connect(cluster.nodes[0].address());
        matches!(client.and_then(|mut it| it.try_run("INCR restarts")), Ok(Value::Integer(_)))
    });
    start.elapsed()
}
