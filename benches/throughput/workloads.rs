//! What the clients do. To add a workload, add a row, and a [`Job`] if none fits.

use anyhow::{Result, bail, ensure};
use testkit::{Client, Value, ValueExt};

use crate::load::Connection;

const STREAM: &[u8] = b"bench";
const GROUP: &[u8] = b"workers";
const PAYLOAD_BYTES: usize = 100;

pub const WORKLOADS: &[Workload] = &[
    Workload {
        name: "xadd",
        about: "XADD of 100 random bytes in pipelines of 32, at the leader",
        job: Job::Produce,
        pipeline: 32,
        entrance: Entrance::Leader,
    },
    Workload {
        name: "xadd-follower",
        about: "The same through a follower",
        job: Job::Produce,
        pipeline: 32,
        entrance: Entrance::Follower,
    },
    Workload {
        name: "xadd-unpipelined",
        about: "One XADD at a time on each connection, at the leader",
        job: Job::Produce,
        pipeline: 1,
        entrance: Entrance::Leader,
    },
    Workload {
        name: "queue",
        about: "32 XADDs, an XREADGROUP of 32, then their XACK, at the leader",
        job: Job::ProduceAndConsume,
        pipeline: 32,
        entrance: Entrance::Leader,
    },
];

pub struct Workload {
    pub name: &'static str,
    pub about: &'static str,
    pub job: Job,
    /// How many messages a connection handles at a time.
    pub pipeline: usize,
    pub entrance: Entrance,
}

/// Which raftmq node the clients connect to.
#[derive(Clone, Copy)]
pub enum Entrance {
    Leader,
    Follower,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Job {
    Produce,
    ProduceAndConsume,
}

impl Workload {
    pub fn prepare(&self, client: &mut Client) {
        if self.job == Job::ProduceAndConsume {
            let reply = client.call(&[b"XGROUP", &b"CREATE"[..], STREAM, GROUP, b"0", b"MKSTREAM"]);
            assert_eq!(reply.text(), "OK");
        }
    }

    /// Sees one pipeline's worth of messages through.
    pub async fn cycle(&self, connection: &mut Connection) -> Result<()> {
        produce(connection, self.pipeline).await?;
        match self.job {
            Job::Produce => Ok(()),
            Job::ProduceAndConsume => consume(connection, self.pipeline).await,
        }
    }

    /// Checks that the server holds what its replies claimed.
    pub fn verify(&self, client: &mut Client, messages: usize) -> Result<()> {
        let length = client.call(&[b"XLEN", STREAM]).integer();
        ensure!(
            length == messages as i64,
            "{messages} messages were added, and {length} are there"
        );
        if self.job == Job::ProduceAndConsume {
            let pending = client.call(&[b"XPENDING", STREAM, GROUP]).items()[0].integer();
            ensure!(pending == 0, "{pending} acknowledged messages are still pending");
        }
        Ok(())
    }
}

async fn produce(connection: &mut Connection, count: usize) -> Result<()> {
    let mut payload = [0; PAYLOAD_BYTES];
    for _ in 0..count {
        fastrand::fill(&mut payload);
        connection.queue(&[b"XADD", STREAM, b"*", b"data", &payload]);
    }
    for reply in connection.round_trip().await? {
        ensure!(matches!(reply, Value::Bulk(_)), "XADD replied {reply}");
    }
    Ok(())
}

/// Every connection adds as many as it then reads, so a full batch is always waiting.
async fn consume(connection: &mut Connection, count: usize) -> Result<()> {
    let (consumer, limit) = (connection.number.to_string(), count.to_string());
    let (consumer, limit) = (consumer.as_bytes(), limit.as_bytes());
    connection.queue(&[
        b"XREADGROUP",
        b"GROUP",
        GROUP,
        consumer,
        b"COUNT",
        limit,
        b"STREAMS",
        STREAM,
        b">",
    ]);
    let replies = connection.round_trip().await?;
    let [Value::Array(streams)] = &replies[..] else { bail!("XREADGROUP replied {}", replies[0]) };
    let ids = streams[0].items()[1].items().iter().map(|entry| entry.items()[0].bytes());

    connection.queue(&[b"XACK", STREAM, GROUP].into_iter().chain(ids).collect::<Vec<_>>());
    let replies = connection.round_trip().await?;
    ensure!(replies == [Value::Integer(count as i64)], "XACK of {count} replied {}", replies[0]);
    Ok(())
}
