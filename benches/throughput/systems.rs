//! The two contenders. Each acknowledges a write once it is fsynced on two of three servers.

use std::marker::PhantomData;

use testkit::{Cluster, Redis, Value, ValueExt, wait_until};

use crate::load::Target;
use crate::workloads::Entrance;

pub struct Raftmq(Cluster);

impl Raftmq {
    pub fn start() -> Self {
        Self(Cluster::start(env!("CARGO_BIN_EXE_raftmq"), 3))
    }

    pub fn target(&self, entrance: Entrance) -> Target<'_> {
        let index = match entrance {
            Entrance::Leader => self.0.leader(),
            Entrance::Follower => self.0.followers()[0],
        };
        Target {
            address: self.0.nodes[index].address(),
            needs_waitaof: false,
            servers: PhantomData,
        }
    }
}

pub struct ReplicatedRedis {
    primary: Redis,
    _replicas: [Redis; 2],
}

impl ReplicatedRedis {
    pub fn start() -> Self {
        let durable = [
            ["--appendonly", "yes"],
            ["--appendfsync", "always"],
            // In Redis's favour: it never stops to rewrite its log.
            ["--auto-aof-rewrite-percentage", "0"],
            ["--repl-diskless-sync-delay", "0"],
        ]
        .concat();
        let primary = Redis::start_with(&durable);
        let port = primary.address().port().to_string();
        let replica = [&durable[..], &["--replicaof", "127.0.0.1", &port]].concat();
        let replicas = [(); 2].map(|()| Redis::start_with(&replica));

        let mut client = primary.client();
        wait_until("both replicas fsync", || {
            client.run("FLUSHALL");
            client.run("WAITAOF 1 2 100").items() == [Value::Integer(1), Value::Integer(2)]
        });
        Self { primary, _replicas: replicas }
    }

    /// Redis takes writes at its primary only.
    pub fn target(&self) -> Target<'_> {
        Target { address: self.primary.address(), needs_waitaof: true, servers: PhantomData }
    }
}
