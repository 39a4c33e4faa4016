//! Clusters that are the shards of one keyspace.

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::path::Path;
use std::process::Command;

use crate::{Client, Cluster, Value, ValueExt, finish, output_of, raftmq_command, wait_for};

/// Clusters called `shard-1` and so on.
#[derive(Default)]
pub struct Shards {
    pub clusters: Vec<Cluster>,
}

impl Shards {
    /// Starts `count` shards of `size` nodes, with equal ranges.
    pub fn start(binary: impl AsRef<Path>, count: usize, size: usize) -> Self {
        Self::start_these((0..count).map(|_| Cluster::new(&binary, size)).collect())
    }

    /// The same, for clusters that have been laid out.
    pub fn start_these(clusters: Vec<Cluster>) -> Self {
        let (mut shards, count) = (Self::default(), clusters.len());
        clusters.into_iter().for_each(|cluster| shards.push(cluster));
        (0..count).for_each(|index| shards.seed_with(index, (index + 1) % count));
        shards.clusters.iter_mut().for_each(Cluster::start_all);
        shards.run("init");
        shards
    }

    /// Names a cluster as the next shard, from its next start on.
    pub fn push(&mut self, mut cluster: Cluster) {
        let name = format!("--shard=shard-{}", self.clusters.len() + 1);
        cluster.nodes.iter_mut().for_each(|node| node.flags.push(name.clone()));
        self.clusters.push(cluster);
    }

    pub fn seed_with(&mut self, index: usize, other: usize) {
        let seeds =
            Vec::from_iter(self.clusters[other].nodes.iter().map(|it| &*it.advertise)).join(",");
        self.clusters[index]
            .nodes
            .iter_mut()
            .for_each(|node| node.flags.push(format!("--shard-seeds={seeds}")));
    }

    /// `raftmq shards` with these words.
    pub fn command(&self, line: &str) -> Command {
        self.raftmq(&format!("shards {line}"))
    }

    pub fn raftmq(&self, line: &str) -> Command {
        let peers = self.clusters.iter().flat_map(|it| &it.nodes).map(|it| &*it.advertise);
        let mut command = raftmq_command(&self.clusters[0].nodes[0].binary);
        command.args(line.split(' ')).env("RAFTMQ_PEERS", Vec::from_iter(peers).join(","));
        command
    }

    #[track_caller]
    pub fn run(&self, line: &str) -> String {
        output_of(&mut self.command(line))
    }

    #[track_caller]
    pub fn assert_refuses(&self, line: &str, cause: &str) {
        let (succeeded, output) = finish(&mut self.command(line));
        assert!(!succeeded && output.contains(cause), "{line}:\n{output}");
    }

    /// A client of one shard's first node.
    pub fn client(&self, index: usize) -> Client {
        self.clusters[index].client(0)
    }

    pub fn router(&self) -> Router {
        let addresses = self.clusters.iter().flat_map(|it| &it.nodes).map(|it| it.address());
        Router { addresses: addresses.collect(), current: 0, clients: BTreeMap::new() }
    }

    /// The client ports of the nodes, as in `7000,7001`.
    pub fn ports(&self) -> String {
        Vec::from_iter(self.router().addresses.iter().map(|it| it.port().to_string())).join(",")
    }

    /// The slot of a key.
    pub fn slot(&self, key: &str) -> i64 {
        self.client(0).call(&["CLUSTER", "KEYSLOT", key]).integer()
    }
}

/// A client that follows `MOVED`, and sends nothing else twice.
pub struct Router {
    addresses: Vec<SocketAddr>,
    current: usize,
    clients: BTreeMap<usize, Client>,
}

impl Router {
    #[track_caller]
    pub fn run(&mut self, line: &str) -> Value {
        self.try_run(line).expect("the connection broke")
    }

    /// `None` if the connection broke, so that the outcome is unknown.
    pub fn try_run(&mut self, line: &str) -> Option<Value> {
        wait_for("a node takes the command", || {
            let client = self.clients.remove(&self.current);
            let Some(mut client) =
                client.or_else(|| Client::try_connect(self.addresses[self.current]).ok())
            else {
                self.current = (self.current + 1) % self.addresses.len();
                return None;
            };
            let Ok(reply) = client.try_run(line) else { return Some(None) };
            self.clients.insert(self.current, client);
            let Some(to) = moved_to(&reply) else { return Some(Some(reply)) };
            self.current = self.addresses.iter().position(|it| *it == to).expect("no such node");
            None
        })
    }
}

pub fn moved_to(reply: &Value) -> Option<SocketAddr> {
    let Value::Error(_) = reply else { return None };
    Some(reply.error().strip_prefix("MOVED ")?.split_once(' ')?.1.parse().expect("no address"))
}
