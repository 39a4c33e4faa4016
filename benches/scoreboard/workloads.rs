//! What the clients do when raftmq is compared with its peers.

use std::net::SocketAddr;
use std::process::Command;
use std::time::Duration;

use anyhow::{Result, bail, ensure};
use clap::ValueEnum;
use futures::future::try_join_all;
use testkit::{Value, tool};

use crate::connection::{Connection, Target};
use crate::load::{Tally, payload, warmed};
use crate::nats;
use crate::report::in_repository;
use crate::streams::{self, PIPELINE};
use crate::systems::System;

const SUBSCRIBERS: usize = 10;

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum Workload {
    Pipelined,
    Sustained,
    Unpipelined,
    Queue,
    Latency,
    List,
    Publish,
    Bullmq,
}

impl Workload {
    pub fn title(self) -> &'static str {
        match self {
            Self::Pipelined => "XADD, 50 connections, pipelines of 32",
            Self::Sustained => "The same for ten times as long",
            Self::Unpipelined => "XADD, 50 connections, no pipeline",
            Self::Queue => "XADD, XREADGROUP, XACK; 16 connections, 32 at a time",
            Self::Latency => "XADD, one connection: median ms, lower is better",
            Self::List => "LPUSH with BRPOP, 25 pairs",
            Self::Publish => "PUBLISH to 10 subscribers",
            Self::Bullmq => "BullMQ jobs",
        }
    }

    pub fn suits(self, system: System) -> bool {
        match system {
            System::Raftmq | System::RedisX3 | System::OneRedis => true,
            _ if self == Self::Sustained => false,
            System::Follower => true,
            System::Nats => !matches!(self, Self::List | Self::Publish | Self::Bullmq),
            // BullMQ takes one address, and refuses the Redis version that Kvrocks gives.
            System::AllNodes | System::Kvrocks => self != Self::Bullmq,
        }
    }

    /// Messages per second on fresh servers, or for [`Self::Latency`], milliseconds.
    pub async fn measure(self, system: System, duration: Duration) -> Result<f64> {
        let started = system.start();
        let duration = if self == Self::Sustained { 10 * duration } else { duration };
        let (clients, pipeline) = match self {
            Self::Pipelined | Self::Sustained => (50, PIPELINE),
            Self::Unpipelined => (50, 1),
            Self::Queue => (16, PIPELINE),
            Self::Latency => (1, 1),
            Self::List => return Ok(list(started.target, duration).await?.rate()),
            Self::Publish => return Ok(publish(started.target, duration).await?.rate()),
            Self::Bullmq => return Ok(bullmq(started.target.address, duration, 0)?.rate),
        };
        let tally = if system == System::Nats {
            let mut clients = nats::prepare(started.target.address, clients).await?;
            let cycle = async |client: &mut nats::Connection| match self {
                Self::Queue => client.add_and_consume().await,
                _ => client.add(pipeline).await,
            };
            warmed(&mut clients, duration, cycle).await?.0
        } else {
            let mut clients = started.target.connect_many(clients).await?;
            clients[0].run(streams::CREATE_GROUP).await?;
            let cycle = async |client: &mut Connection| match self {
                Self::Queue => streams::add_and_consume(client).await,
                _ => streams::add(client, pipeline).await,
            };
            let (tally, total) = warmed(&mut clients, duration, cycle).await?;
            streams::expect_length(&mut clients[0], total).await?;
            tally
        };
        let median_millis = tally.cycle_micros.value_at_quantile(0.5) as f64 / 1000.0;
        Ok(if self == Self::Latency { median_millis } else { tally.rate() })
    }
}

async fn list(target: Target, duration: Duration) -> Result<Tally> {
    let mut clients = target.connect_many(50).await?;
    let cycle = async |[worker, producer]: &mut [Connection; 2]| {
        // Workers time out and ask again, since on Kvrocks an endless wait can hang.
        let pop = async {
            loop {
                match worker.run("BRPOP bench 1").await? {
                    Value::NullArray | Value::NullBulk => {}
                    Value::Array(popped) if popped.len() == 2 => return Ok(()),
                    other => bail!("BRPOP replied {other}"),
                }
            }
        };
        producer.queue(&[b"LPUSH", b"bench", &payload()]);
        tokio::try_join!(biased; pop, producer.round_trip())?;
        Ok(1)
    };
    Ok(warmed(clients.as_chunks_mut().0, duration, cycle).await?.0)
}

/// A cycle ends when every subscriber has all of ten publishers' pipelines. Redis stores no
/// published message, so there is nothing for `WAITAOF` to wait for.
async fn publish(target: Target, duration: Duration) -> Result<Tally> {
    let target = Target { needs_waitaof: false, ..target };
    let mut sides = [target.connect_many(10).await?, target.connect_many(SUBSCRIBERS).await?];
    try_join_all(sides[1].iter_mut().map(|subscriber| subscriber.run("SUBSCRIBE bench"))).await?;
    let count = sides[0].len() * PIPELINE;

    let send = async |publisher: &mut Connection| {
        (0..PIPELINE).for_each(|_| publisher.queue(&[b"PUBLISH", b"bench", &payload()]));
        let replies = publisher.round_trip().await?;
        let everyone = Value::Integer(SUBSCRIBERS as i64);
        ensure!(replies.iter().all(|it| *it == everyone), "PUBLISH replied {}", replies[0]);
        Ok(())
    };
    let receive = async |subscriber: &mut Connection| {
        for _ in 0..count {
            subscriber.receive().await?;
        }
        anyhow::Ok(())
    };
    let cycle = async |[publishers, subscribers]: &mut [Vec<Connection>; 2]| {
        let sent = try_join_all(publishers.iter_mut().map(&send));
        tokio::try_join!(sent, try_join_all(subscribers.iter_mut().map(&receive)))?;
        Ok(count)
    };
    Ok(warmed(&mut [sides], duration, cycle).await?.0)
}

pub struct Completed {
    pub rate: f64,
    /// With those of the warm-up.
    pub jobs: usize,
}

/// BullMQ keeps the last `kept` jobs that have completed.
pub fn bullmq(address: SocketAddr, duration: Duration, kept: usize) -> Result<Completed> {
    let mut node = Command::new("node");
    node.arg(in_repository("benches/scoreboard/bullmq-jobs.js"));
    node.args([address.port().to_string(), duration.as_millis().to_string(), kept.to_string()]);
    let output = node.env("NODE_PATH", tool("node/node_modules")).output()?;
    ensure!(output.status.success(), "BullMQ failed: {}", String::from_utf8_lossy(&output.stderr));
    let printed = String::from_utf8(output.stdout)?;
    let (rate, jobs) = printed.trim().split_once(' ').unwrap_or_default();
    Ok(Completed { rate: rate.parse()?, jobs: jobs.parse()? })
}
