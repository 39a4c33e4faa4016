//! What an open console costs a cluster.

use std::net::SocketAddr;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, mpsc};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use testkit::{Cluster, Port, http_get};

use crate::Options;
use crate::connection::Connection;
use crate::load::warmed;
use crate::report::{Samples, Table, decimals, rate};
use crate::streams;
use crate::systems::{RAFTMQ, leader_of, raftmq};
use crate::usage::busiest_share;

/// Long enough to hold a census of the most queues.
const IDLE_TIME: Duration = Duration::from_secs(90);

pub async fn measure(options: &Options) -> Result<String> {
    let mut table = Table::new(&[
        "Queues",
        "Messages per second",
        "To the rate without",
        "Share of a core",
        "Without",
        "A page takes",
    ]);
    for (title, queues) in [("100", 100), ("100,000", 100_000)] {
        let (mut cluster, ports) = (Cluster::new(RAFTMQ, 3), [(); 3].map(|()| Port::reserve()));
        for (node, port) in cluster.nodes.iter_mut().zip(&ports) {
            node.flags.push(format!("--console-listen={}", port.address()));
        }
        cluster.start_all();
        let (watched, (mut other, plain)) = (leader_of(&cluster), raftmq());
        for target in [watched, plain] {
            fill(&mut target.connect().await?, queues).await?;
        }
        let (is_open, (took, times)) = (Arc::new(AtomicBool::new(true)), mpsc::channel());
        let (address, stays_open) = (ports[cluster.leader()].address(), is_open.clone());
        let browser = thread::spawn(move || browse(address, &stays_open, &took));

        let (with_cpu, without_cpu) = tokio::join!(
            busiest_share(&mut cluster, IDLE_TIME),
            busiest_share(&mut other, IDLE_TIME)
        );
        let [mut with, mut without, mut page] = <[Samples; 3]>::default();
        times.try_iter().for_each(|time: Duration| page.push(time.as_secs_f64() * 1000.0));
        for _ in 0..3 * options.rounds {
            for (samples, target) in [(&mut with, watched), (&mut without, plain)] {
                let mut clients = target.connect_many(16).await?;
                samples.push(
                    warmed(&mut clients, options.duration, streams::add_and_consume)
                        .await?
                        .0
                        .rate(),
                );
            }
        }
        is_open.store(false, Relaxed);
        ensure!(browser.join().is_ok_and(|all_well| all_well), "the console did not answer");
        let [with_cpu, without_cpu] =
            [with_cpu?, without_cpu?].map(|share| format!("{:.1}%", share * 100.0));
        let page = format!("{:.0} ms", page.median());
        table.row(
            title,
            [with.show(rate), with.over(&without).show(decimals(2)), with_cpu, without_cpu, page],
        );
    }
    Ok(table.finish())
}

async fn fill(client: &mut Connection, queues: usize) -> Result<()> {
    client.run(streams::CREATE_GROUP).await?;
    for queue in 1..queues {
        client.queue_line(
            &[format!("RPUSH jobs:{queue} a b"), format!("XADD results:{queue} * a b")][queue % 2],
        );
        if queue % 1000 == 0 {
            client.round_trip().await?;
        }
    }
    client.round_trip().await.map(drop)
}

/// Fetches the overview at the pace of `console.js`. Returns whether every answer was good.
fn browse(address: SocketAddr, is_open: &AtomicBool, took: &mpsc::Sender<Duration>) -> bool {
    while is_open.load(Relaxed) {
        let started = Instant::now();
        if http_get(address, "/").is_none_or(|reply| reply.status != 200) {
            return false;
        }
        took.send(started.elapsed()).ok();
        thread::sleep(
            (started.elapsed() * 20).clamp(Duration::from_secs(2), Duration::from_secs(10)),
        );
    }
    true
}
