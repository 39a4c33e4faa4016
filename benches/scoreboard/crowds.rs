//! One workload, alone and then among very many connections, streams or pending entries.

use anyhow::Result;
use futures::future::try_join_all;
use testkit::{Cluster, wait_until};

use crate::Options;
use crate::connection::{Connection, Target};
use crate::load::{Until, drive, warmed};
use crate::report::{Samples, Table, decimals, mebibytes, rate};
use crate::streams;
use crate::systems::raftmq;
use crate::usage::{busiest_share, peak_memory};

const CONNECTIONS: usize = 10_000;

#[derive(Clone, Copy)]
enum Crowd {
    Blocked,
    Subscribed,
    Streams,
    Pending,
}

pub async fn measure(options: &Options) -> Result<String> {
    let mut table = Table::new(&[
        "Crowd",
        "Messages per second",
        "To the rate without it",
        "Peak memory",
        "Busiest node when idle, % of a core",
    ]);
    for crowd in [Crowd::Blocked, Crowd::Subscribed, Crowd::Streams, Crowd::Pending] {
        let [(mut crowded, target), (_empty, alone)] = [raftmq(), raftmq()];
        for target in [target, alone] {
            target.connect().await?.run(streams::CREATE_GROUP).await?;
        }
        let _connections = crowd.gather(&crowded, target).await?;

        let [mut with, mut without, mut idle] = <[Samples; 3]>::default();
        for _ in 0..options.rounds {
            for (samples, target) in [(&mut with, target), (&mut without, alone)] {
                let mut clients = target.connect_many(16).await?;
                let (tally, _) =
                    warmed(&mut clients, options.duration, streams::add_and_consume).await?;
                samples.push(tally.rate());
            }
        }
        for _ in 0..options.rounds {
            idle.push(100.0 * busiest_share(&mut crowded, options.duration).await?);
        }
        table.row(
            crowd.title(),
            [
                with.show(rate),
                with.over(&without).show(decimals(2)),
                mebibytes(peak_memory(&mut crowded)?),
                idle.show(decimals(1)),
            ],
        );
    }
    Ok(table.finish())
}

impl Crowd {
    fn title(self) -> &'static str {
        match self {
            Self::Blocked => "10,000 connections blocked in `BLPOP` or `XREAD`",
            Self::Subscribed => "10,000 subscribed connections",
            Self::Streams => "100,000 other streams, each with a group",
            Self::Pending => "A million entries pending in the same group",
        }
    }

    /// Returns the connections that must stay open.
    async fn gather(self, cluster: &Cluster, target: Target) -> Result<Vec<Connection>> {
        let count = if matches!(self, Self::Blocked | Self::Subscribed) { CONNECTIONS } else { 8 };
        let mut clients = target.connect_many(count).await?;
        match self {
            Self::Blocked => {
                for (number, client) in clients.iter_mut().enumerate() {
                    client.queue_line(&match number % 2 {
                        0 => format!("BLPOP {} 0", client.name),
                        _ => format!("XREAD BLOCK 0 STREAMS {} $", client.name),
                    });
                    client.send().await?;
                }
                let mut client = cluster.client(cluster.leader());
                wait_until("all are blocked", || {
                    client.info("clients")["blocked_clients"] == CONNECTIONS.to_string()
                });
            }
            Self::Subscribed => {
                let subscribe = async |client: &mut Connection| {
                    client.run(&format!("SUBSCRIBE {}", client.name)).await
                };
                try_join_all(clients.iter_mut().map(&subscribe)).await?;
            }
            Self::Streams => {
                let create = async |client: &mut Connection| {
                    for key in std::iter::repeat_with(|| fastrand::u64(..)).take(100) {
                        client.queue_line(&format!("XADD {key} * data 1"));
                        client.queue_line(&format!("XGROUP CREATE {key} workers 0"));
                    }
                    Ok(client.round_trip().await?.len() / 2)
                };
                drive(&mut clients, Until::Messages(100_000), create).await?;
            }
            Self::Pending => {
                let take = async |client: &mut Connection| {
                    streams::add(client, streams::PIPELINE).await?;
                    Ok(streams::read(client, &format!("COUNT {}", streams::PIPELINE)).await?.len())
                };
                drive(&mut clients, Until::Messages(1_000_000), take).await?;
            }
        }
        Ok(clients)
    }
}
