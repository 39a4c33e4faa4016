//! Clusters of real processes.

mod faulty;
mod machine;
mod node;
mod shards;

use std::collections::BTreeMap;
use std::path::Path;
use std::thread;

pub use self::faulty::{FaultyCluster, MemberStatus};
pub use self::machine::{FlippedBit, Hang, Machine};
pub use self::node::{Node, raftmq_command};
pub use self::shards::{Router, Shards, moved_to};
use crate::{Client, Port, Scratch, Signal, wait_for, wait_until};

/// Nodes that name each other as peers.
#[derive(Debug)]
pub struct Cluster {
    pub nodes: Vec<Node>,
    _scratch: Scratch,
}

impl Cluster {
    /// Starts `size` nodes, and waits until each of them serves.
    #[track_caller]
    pub fn start(binary: impl AsRef<Path>, size: usize) -> Self {
        let mut cluster = Self::new(binary, size);
        cluster.start_all();
        cluster
    }

    /// Lays out a cluster without starting it, so that its nodes can be configured first.
    pub fn new(binary: impl AsRef<Path>, size: usize) -> Self {
        let scratch = Scratch::new("cluster");
        let node = |index| Node::new(binary.as_ref(), &scratch.join(format!("node-{index}")));
        let mut cluster = Self { nodes: (0..size).map(node).collect(), _scratch: scratch };
        cluster.advertise(|node| node.cluster_address().to_string());
        cluster
    }

    /// Sets where the others reach each node, such as a name or a proxy, from its next start on.
    pub fn advertise(&mut self, address: impl FnMut(&Node) -> String) {
        let addresses: Vec<_> = self.nodes.iter().map(address).collect();
        for (node, address) in self.nodes.iter_mut().zip(&addresses) {
            node.advertise.clone_from(address);
            node.peers = if addresses.len() > 1 { addresses.clone() } else { Vec::new() };
        }
    }

    /// Starts the nodes that are stopped, and waits until they agree on a leader.
    #[track_caller]
    pub fn start_all(&mut self) {
        self.nodes.iter_mut().filter(|node| !node.is_started()).for_each(Node::start);
        self.leader();
    }

    /// Kills every node with SIGKILL, before any can react to the loss of another.
    #[track_caller]
    pub fn kill_all(&mut self) {
        let mut processes: Vec<_> = self.nodes.iter_mut().flat_map(|n| n.process.take()).collect();
        for process in &mut processes {
            process.signal(Signal::KILL);
        }
    }

    /// The leader's index, once every started node is linked to it.
    #[track_caller]
    pub fn leader(&self) -> usize {
        wait_for("the nodes agree on a leader", || self.agreed_leader())
    }

    /// Gives each node a sentinel port from its next start on.
    pub fn add_sentinel_ports(&mut self) -> Vec<Port> {
        let add = |node: &mut Node| {
            let port = Port::reserve();
            node.flags.push(format!("--sentinel-listen={}", port.address()));
            port
        };
        self.nodes.iter_mut().map(add).collect()
    }

    /// The indexes of the started nodes other than the leader.
    #[track_caller]
    pub fn followers(&self) -> Vec<usize> {
        let leader = self.leader();
        let follows = |&index: &usize| index != leader && self.nodes[index].is_started();
        (0..self.nodes.len()).filter(follows).collect()
    }

    #[track_caller]
    pub fn client(&self, index: usize) -> Client {
        self.nodes[index].client()
    }

    #[track_caller]
    pub fn wait_for_blocked_clients(&self, node: usize, count: usize) {
        let mut client = self.client(node);
        wait_until(&format!("node {node} has {count} blocked clients"), || {
            client.info("clients")["blocked_clients"] == count.to_string()
        });
    }

    /// A new client of `node`, once it is blocked in `command`.
    #[track_caller]
    pub fn block(&self, node: usize, command: &str) -> Client {
        let mut client = self.client(node);
        let before: usize =
            client.info("clients")["blocked_clients"].parse().expect("not a number");
        client.begin(command);
        self.wait_for_blocked_clients(node, before + 1);
        client
    }

    fn agreed_leader(&self) -> Option<usize> {
        let started = self.nodes.iter().enumerate().filter(|(_, node)| node.is_started());
        let views: Vec<_> =
            started.map(|(index, node)| Some((index, node.raft_info()?))).collect::<Option<_>>()?;
        let (leader, _) = views.iter().find(|(_, view)| view["raft_role"] == "leader")?;
        let agrees = |view: &BTreeMap<_, _>| {
            view["raft_leader"] == self.nodes[*leader].advertise && view["raft_ready"] == "1"
        };
        views.iter().all(|(_, view)| agrees(view)).then_some(*leader)
    }
}

/// No test may leave a panic in a node's log, whatever else it checks.
impl Drop for Cluster {
    fn drop(&mut self) {
        if thread::panicking() {
            return;
        }
        for (index, node) in self.nodes.iter().enumerate() {
            let log = node.log();
            let panic = log.lines().find(|line| line.contains("panicked"));
            assert!(panic.is_none(), "node {index} panicked: {}", panic.unwrap_or_default());
        }
    }
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    #[test]
    fn a_panic_in_a_log_fails_the_test() {
        let cluster = Cluster::new("raftmq", 2);
        let directory = cluster._scratch.path().to_owned();
        fs::write(cluster.nodes[1].log_path(), "thread 'engine' panicked at lib.rs").unwrap();
        let dropped = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| drop(cluster)));
        fs::remove_dir_all(directory).unwrap();
        assert!(dropped.is_err());
    }
}
