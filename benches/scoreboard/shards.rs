//! How shards divide the work, and what a move costs. All nodes share this machine, so a rate is measured only
//! with each kept to a small share of a core.

use std::cell::Cell;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use testkit::{Cluster, Shards, Value, ValueExt};
use tokio::task::spawn_blocking;
use tokio::time::sleep;

use crate::Options;
use crate::connection::{Connection, Target};
use crate::load::{Until, drive, payload};
use crate::report::{Samples, Table, decimals, rate};
use crate::streams::PIPELINE;
use crate::systems::RAFTMQ;
use crate::usage::{cpu_time, throttled};

/// Clients for each shard, which have a stream each.
const CLIENTS: usize = 8;
/// Twelve nodes and their clients then leave some of two cores idle.
const CORE_SHARE: f64 = 0.1;
const MOVED_BYTES: usize = 256 << 20;
const MESSAGE_BYTES: usize = 1 << 10;

#[derive(Default)]
struct Figures {
    micros: Samples,
    rates: Samples,
}

/// Each setting starts afresh in each round, so that no other runs beside it. Unrelated clusters share no work at
/// all, so their row shows the most that this machine lets four shards gain.
pub async fn measure(options: &Options) -> Result<String> {
    let settings = [
        ("One cluster", 1, false),
        ("1 shard", 1, true),
        ("2 shards", 2, true),
        ("4 shards", 4, true),
        ("4 unrelated clusters", 4, false),
    ];
    let mut all = settings.map(|_| Figures::default());
    for _ in 0..3 * options.rounds {
        for ((_, count, is_sharded), Figures { micros, rates }) in
            settings.into_iter().zip(&mut all)
        {
            let mut clusters = match is_sharded {
                true => Shards::start(RAFTMQ, count, 3).clusters,
                false => (0..count).map(|_| Cluster::start(RAFTMQ, 3)).collect(),
            };
            let (mut clients, until) = (connect(&clusters).await?, Until::Time(options.duration));
            drive(&mut clients, Until::Messages(1000 * count), cycle).await?;
            let load = drive(&mut clients, until, cycle);
            rates.push(throttled(&mut clusters, CORE_SHARE, load).await?.rate());
            let before = cpu_times(&mut clusters)?;
            let messages = drive(&mut clients, until, cycle).await?.messages;
            let used = cpu_times(&mut clusters)?
                .into_iter()
                .zip(before)
                .map(|(after, before)| after - before);
            micros.push(used.max().unwrap_or_default().as_secs_f64() * 1e6 / messages as f64);
        }
    }
    let mut table = Table::new(&[
        "",
        "Busiest node's CPU for a message, µs",
        "Gain",
        "Messages a second, with a tenth of a core for each node",
        "Gain",
    ]);
    for ((name, ..), Figures { micros, rates }) in settings.iter().zip(&all) {
        let [less_cpu, faster] =
            [all[0].micros.over(micros), rates.over(&all[0].rates)].map(|it| it.show(decimals(2)));
        table.row(name, [micros.show(decimals(1)), less_cpu, rates.show(rate), faster]);
    }
    Ok(table.finish())
}

/// Moves a slot with a backlog back and forth, while one client uses it and one uses another slot of its source.
pub async fn measure_moves(options: &Options) -> Result<String> {
    let (shards, [mut moving, mut staying]) =
        (Shards::start(RAFTMQ, 2, 3), [(); 2].map(|()| Samples::default()));
    let (mut filler, mut body) = (shards.client(0), vec![0; MESSAGE_BYTES]);
    for _ in 0..MOVED_BYTES / MESSAGE_BYTES / 1024 {
        let add = |_| {
            fastrand::fill(&mut body);
            [&b"XADD"[..], b"b", b"*", b"data", &body].map(<[u8]>::to_vec)
        };
        filler.pipeline(&Vec::from_iter((0..1024).map(add))).iter().for_each(|id| _ = id.text());
    }
    // The slots of `b` and `c` begin in the first shard, and that of `a` in the second.
    let rounds = 3 * usize::from(options.rounds);
    for (source, neighbour) in [(0, "c"), (1, "a")].into_iter().cycle().take(rounds) {
        let mut command =
            shards.command(&format!("move --slots {} --to shard-{}", shards.slot("b"), 2 - source));
        let (target, is_over) =
            (Target::plain(shards.clusters[source].nodes[0].address()), Cell::new(false));
        let longest_wait = async |key: &str| {
            let (mut client, mut longest) = (target.connect().await?, Duration::ZERO);
            while !is_over.get() {
                let started = Instant::now();
                client.queue_line(&format!("XADD {key} * data 1"));
                client.send().await?;
                let reply = client.receive().await;
                longest = longest.max(started.elapsed());
                match reply {
                    Err(error) if error.to_string().contains("MOVED") => break,
                    reply => reply?,
                };
                sleep(Duration::from_millis(5)).await;
            }
            anyhow::Ok(longest.as_secs_f64())
        };
        let operator = async {
            let output = spawn_blocking(move || command.output()).await??;
            is_over.set(true);
            ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
            Ok(())
        };
        let (paused, other, ()) =
            tokio::try_join!(longest_wait("b"), longest_wait(neighbour), operator)?;
        moving.push(paused * f64::from(1 << 30) / MOVED_BYTES as f64);
        staying.push(other * 1000.0);
    }
    let mut table = Table::new(&["A write to", "Longest wait"]);
    table.row("The slot that moves, s for each GiB", [moving.show(decimals(1))]);
    table.row("Another slot of its shard, ms", [staying.show(decimals(0))]);
    Ok(table.finish())
}

/// Clients use a follower, as the masters of shards are.
async fn connect(clusters: &[Cluster]) -> Result<Vec<(Connection, String)>> {
    let mut clients = Vec::new();
    for cluster in clusters {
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
    Ok(clients)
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
