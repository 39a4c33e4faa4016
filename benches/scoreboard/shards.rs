//! How shards divide the work. All nodes share this machine, so this shows CPU time and no rate.

use std::time::Duration;

use anyhow::{Result, ensure};
use testkit::{Cluster, Value, ValueExt, raftmq_command};

use crate::Options;
use crate::connection::{Connection, Target};
use crate::load::{Until, drive, payload};
use crate::report::{Samples, Table, decimals};
use crate::streams::PIPELINE;
use crate::systems::RAFTMQ;
use crate::usage::cpu_time;

/// Clients for each shard, which have a stream each.
const CLIENTS: usize = 8;

struct Setting {
    clusters: Vec<Cluster>,
    clients: Vec<(Connection, String)>,
    micros: Samples,
}

pub async fn measure(options: &Options) -> Result<String> {
    let counts = [None, Some(1), Some(2), Some(4)];
    let mut settings = Vec::new();
    for count in counts {
        settings.push(start(count).await?);
    }
    for _ in 0..options.rounds {
        for Setting { clusters, clients, micros } in &mut settings {
            drive(clients, Until::Time(options.duration / 5), cycle).await?;
            let before = cpu_times(clusters)?;
            let messages = drive(clients, Until::Time(options.duration), cycle).await?.messages;
            let most = cpu_times(clusters)?
                .into_iter()
                .zip(before)
                .map(|(after, before)| after - before)
                .max();
            micros.push(most.unwrap_or_default().as_secs_f64() * 1e6 / messages as f64);
        }
    }
    let mut table =
        Table::new(&["Shards", "Busiest node's CPU for a message, µs", "Gain over no shards"]);
    for (count, Setting { micros, .. }) in counts.iter().zip(&settings) {
        let gain = settings[0].micros.over(micros).show(decimals(2));
        table.row(
            &count.map_or("None".to_owned(), |it| it.to_string()),
            [micros.show(decimals(1)), gain],
        );
    }
    Ok(table.finish())
}

/// Clients use a follower, as the masters of shards are.
async fn start(shards: Option<usize>) -> Result<Setting> {
    let mut clusters = Vec::from_iter((0..shards.unwrap_or(1)).map(|_| Cluster::new(RAFTMQ, 3)));
    let seeds = Vec::from_iter(clusters.iter().map(|it| it.nodes[0].advertise.clone())).join(",");
    for (index, cluster) in clusters.iter_mut().enumerate() {
        let flags =
            shards.map(|_| [format!("--shard=shard-{index}"), format!("--shard-seeds={seeds}")]);
        cluster
            .nodes
            .iter_mut()
            .for_each(|node| node.flags.extend(flags.iter().flatten().cloned()));
        cluster.start_all();
    }
    if shards.is_some() {
        let output = raftmq_command(RAFTMQ).args(["shards", "init", "--peers", &seeds]).output()?;
        ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    }
    let mut clients = Vec::new();
    for cluster in &clusters {
        let follower = &cluster.nodes[cluster.followers()[0]];
        let mut admin = follower.client();
        let is_here = |key: &String| {
            !matches!(admin.run(&format!("XGROUP CREATE {key} g 0 MKSTREAM")), Value::Error(_))
        };
        for key in (0..1000).map(|number| format!("orders:{number}")).filter(is_here).take(CLIENTS)
        {
            clients.push((Target::plain(follower.address()).connect().await?, key));
        }
    }
    Ok(Setting { clusters, clients, micros: Samples::default() })
}

async fn cycle((client, key): &mut (Connection, String)) -> Result<usize> {
    (0..PIPELINE).for_each(|_| client.queue(&[b"XADD", key.as_bytes(), b"*", b"data", &payload()]));
    let ids =
        Vec::from_iter(client.round_trip().await?.iter().map(|id| id.text().to_owned())).join(" ");
    client.run(&format!("XREADGROUP GROUP g w COUNT {PIPELINE} STREAMS {key} >")).await?;
    let acknowledged = client.run(&format!("XACK {key} g {ids}")).await?.integer();
    ensure!(acknowledged == PIPELINE as i64, "{acknowledged} messages were delivered");
    Ok(PIPELINE)
}

fn cpu_times(clusters: &mut [Cluster]) -> Result<Vec<Duration>> {
    clusters.iter_mut().flat_map(|cluster| &mut cluster.nodes).map(cpu_time).collect()
}
