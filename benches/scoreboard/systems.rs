//! The contenders, and how each is started.

use std::any::Any;
use std::net::SocketAddr;
use std::process::Command;

use clap::ValueEnum;
use testkit::{Client, Cluster, Port, Process, Redis, Scratch, Value, ValueExt, tool, wait_until};

use crate::connection::Target;
use crate::nats;

pub const RAFTMQ: &str = env!("CARGO_BIN_EXE_raftmq");

const SYNCED_REDIS: [&str; 8] = [
    "--appendonly",
    "yes",
    "--appendfsync",
    "always",
    // In Redis's favour: it never stops to rewrite its log.
    "--auto-aof-rewrite-percentage",
    "0",
    "--repl-diskless-sync-delay",
    "0",
];

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, ValueEnum)]
pub enum System {
    Raftmq,
    Follower,
    AllNodes,
    RedisX3,
    OneRedis,
    Kvrocks,
    Nats,
}

/// Running servers. They stop when this is dropped.
pub struct Started {
    pub target: Target,
    _servers: Box<dyn Any>,
}

impl System {
    pub fn title(self) -> &'static str {
        match self {
            Self::Raftmq => "raftmq",
            Self::Follower => "raftmq, through a follower",
            Self::AllNodes => "raftmq, clients on all nodes",
            Self::RedisX3 => "Redis x3",
            Self::OneRedis => "One Redis",
            Self::Kvrocks => "Kvrocks",
            Self::Nats => "NATS x3",
        }
    }

    pub fn start(self) -> Started {
        let (address, servers) = match self {
            Self::Raftmq | Self::Follower => {
                let cluster = Cluster::start(RAFTMQ, 3);
                let node =
                    if self == Self::Raftmq { cluster.leader() } else { cluster.followers()[0] };
                (cluster.nodes[node].address(), Box::new(cluster) as Box<dyn Any>)
            }
            Self::AllNodes => return spread_raftmq(),
            Self::RedisX3 => replicated_redis(),
            Self::OneRedis => {
                let redis = Redis::start_with(&SYNCED_REDIS);
                (redis.address(), Box::new(redis) as _)
            }
            Self::Kvrocks => kvrocks(),
            Self::Nats => nats::start_cluster(),
        };
        let target = Target { needs_waitaof: self == Self::RedisX3, ..Target::plain(address) };
        Started { target, _servers: servers }
    }
}

/// A fresh raftmq cluster with default settings, and the way to its leader.
pub fn raftmq() -> (Cluster, Target) {
    let cluster = Cluster::start(RAFTMQ, 3);
    let target = leader_of(&cluster);
    (cluster, target)
}

pub fn leader_of(cluster: &Cluster) -> Target {
    Target::plain(cluster.nodes[cluster.leader()].address())
}

/// Every node has a client, even if the workload has only one connection.
fn spread_raftmq() -> Started {
    let (cluster, leader) = raftmq();
    let others = [0, 1].map(|nth| cluster.nodes[cluster.followers()[nth]].address());
    let target = Target { others: Some(others), ..leader };
    Started { target, _servers: Box::new((others.map(Client::connect), cluster)) }
}

fn replicated_redis() -> (SocketAddr, Box<dyn Any>) {
    let primary = Redis::start_with(&SYNCED_REDIS);
    let port = primary.address().port().to_string();
    let replica = [&SYNCED_REDIS[..], &["--replicaof", "127.0.0.1", &port]].concat();
    let replicas = [(); 2].map(|()| Redis::start_with(&replica));

    let mut client = primary.client();
    wait_until("both replicas fsync", || {
        client.run("INCR ready");
        client.run("WAITAOF 1 2 2000").items() == [Value::Integer(1), Value::Integer(2)]
    });
    (primary.address(), Box::new((primary, replicas)))
}

fn kvrocks() -> (SocketAddr, Box<dyn Any>) {
    let (port, scratch) = (Port::reserve(), Scratch::new("kvrocks"));
    let mut command = Command::new(tool("kvrocks/bin/kvrocks"));
    command.args(["--bind", "127.0.0.1", "--port", &port.number().to_string()]);
    command.args(["--rocksdb.write_options.sync", "yes", "--dir"]).arg(scratch.path());
    let mut process = Process::spawn(&mut command, &scratch.join("output.log"));
    wait_until("Kvrocks serves", || {
        process.assert_running();
        Client::try_connect(port.address()).and_then(|mut it| it.try_run("PING")).is_ok()
    });
    (port.address(), Box::new((process, port, scratch)))
}
