//! The cluster under test, and what has been done to it.

use std::collections::BTreeSet;
use std::thread;
use std::time::{Duration, Instant};

use testkit::{Authority, FaultyCluster, FlippedBit, Signal, output_of};

use crate::faults::Fault;

/// A small log forces snapshots often, a short timeout lets brief faults cause refusals, and a small
/// pool makes large messages wait for each other.
const FLAGS: &[&str] =
    &["--max-log-size=1MiB", "--memory=16MiB", "--request-timeout=1500ms", "--client-buffers=1MiB"];

pub struct World {
    pub cluster: FaultyCluster,
    pub random: fastrand::Rng,
    /// Who led when the current faults began.
    pub leader: usize,
    /// Whether the current fault is the only one, so that nothing can keep it from happening.
    pub undisturbed: bool,
    pub paused: BTreeSet<usize>,
    pub flipped: Vec<FlippedBit>,
    /// Nodes that have a reason to exit, and nodes that have one to come back under a new id.
    pub may_exit: BTreeSet<usize>,
    pub may_be_replaced: BTreeSet<usize>,
    ids: Vec<String>,
    seed: u64,
    started: Instant,
    story: Vec<String>,
}

impl World {
    /// With several shards, the first has all the slots.
    pub fn start(shards: usize, nodes: usize, seed: u64) -> Vec<Self> {
        let new = |_| FaultyCluster::new(env!("CARGO_BIN_EXE_raftmq"), nodes, FLAGS);
        let mut clusters = Vec::from_iter((0..shards).map(new));
        let seeds = Vec::from_iter(clusters.iter().map(|it| &*it.nodes[0].advertise)).join(",");
        // Half the seeds have TLS between the nodes.
        let authority = (seed & 2 != 0).then(|| Authority::new("chaos"));
        for (number, cluster) in (1..).zip(&mut clusters) {
            authority.iter().for_each(|authority| cluster.use_tls(authority));
            // Some nodes close the connections that the cluster does not answer, and some send errors.
            for node in cluster.nodes.iter_mut().skip(seed as usize % 2).step_by(2) {
                node.flags.push("--outage-errors".into());
            }
            for node in cluster.nodes.iter_mut().filter(|_| shards > 1) {
                node.flags
                    .extend([format!("--shard=shard-{number}"), format!("--shard-seeds={seeds}")]);
            }
            cluster.start_all();
        }
        // From the start there are files to damage, and an empty node needs a snapshot.
        let noise: String = std::iter::repeat_with(fastrand::alphanumeric).take(2 << 20).collect();
        clusters[0].client(0).call(&["RPUSH", "ballast", &noise]);
        if shards > 1 {
            output_of(&mut clusters[0].operator_command(&["shards", "init"]));
        }
        (0..).zip(clusters).map(|(index, cluster)| Self::of(cluster, seed, index)).collect()
    }

    fn of(cluster: FaultyCluster, seed: u64, index: u64) -> Self {
        Self {
            ids: cluster.wait_until_whole(),
            cluster,
            random: fastrand::Rng::with_seed(seed ^ index << 32),
            leader: 0,
            undisturbed: false,
            paused: BTreeSet::new(),
            flipped: Vec::new(),
            may_exit: BTreeSet::new(),
            may_be_replaced: BTreeSet::new(),
            seed,
            started: Instant::now(),
            story: Vec::new(),
        }
    }

    /// Inflicts faults one upon the other, and lets them last a while.
    pub fn suffer(&mut self, faults: &[Fault]) {
        self.leader = self.cluster.leader();
        self.undisturbed = faults.len() == 1;
        // The scrub runs all the while, and must take none of this for damage.
        self.cluster.nodes.iter().for_each(testkit::Node::begin_scrub);
        for fault in faults {
            self.reap();
            self.note(format!("{fault:?}, with node {} last known to lead", self.leader));
            fault.inflict(self);
            self.let_pass(0..1000);
        }
        self.let_pass(500..2500);
    }

    pub fn let_pass(&mut self, milliseconds: std::ops::Range<u64>) {
        thread::sleep(Duration::from_millis(self.random.u64(milliseconds)));
    }

    /// The nodes in random order, but with the leader first half the time.
    pub fn shuffled(&mut self) -> Vec<usize> {
        let mut nodes: Vec<usize> = (0..self.cluster.nodes.len()).collect();
        self.random.shuffle(&mut nodes);
        if self.random.bool() {
            nodes.sort_by_key(|node| *node != self.leader);
        }
        self.note(format!("  in the order {nodes:?}"));
        nodes
    }

    pub fn victim(&mut self) -> usize {
        self.shuffled()[0]
    }

    pub fn minority(&mut self) -> Vec<usize> {
        let mut nodes = self.shuffled();
        nodes.truncate(self.random.usize(1..=nodes.len() / 2));
        nodes
    }

    /// Signals those of the nodes that are running, all at once.
    pub fn signal(&mut self, nodes: &[usize], signal: Signal) -> Vec<usize> {
        let running: Vec<usize> =
            nodes.iter().copied().filter(|it| self.cluster.nodes[*it].is_started()).collect();
        running
            .iter()
            .for_each(|node| self.cluster.nodes[*node].process().signal_if_running(signal));
        running
    }

    pub fn kill(&mut self, nodes: &[usize]) {
        for node in self.signal(nodes, Signal::KILL) {
            self.cluster.nodes[node].process().wait();
            self.cluster.nodes[node].reap();
            self.paused.remove(&node);
        }
    }

    pub fn revive(&mut self, nodes: &[usize]) {
        for &node in nodes {
            if !self.cluster.nodes[node].is_started() {
                self.cluster.nodes[node].spawn();
            }
        }
    }

    /// Ends all faults.
    pub fn heal(&mut self) {
        self.note("healing".into());
        self.reap();
        self.cluster.network.heal();
        self.cluster.machines.iter().for_each(testkit::Machine::repair);
        let paused = Vec::from_iter(std::mem::take(&mut self.paused));
        self.signal(&paused, Signal::CONT);
        // Damage that was not found must not linger, or the next would make a damaged majority.
        self.kill(&Vec::from_iter(self.may_exit.union(&self.may_be_replaced).copied()));
        self.flipped.drain(..).for_each(FlippedBit::restore);
        self.revive(&Vec::from_iter(0..self.cluster.nodes.len()));

        let ids = self.cluster.wait_until_whole();
        for (node, (old, new)) in self.ids.iter().zip(&ids).enumerate() {
            assert!(
                old == new || self.may_be_replaced.contains(&node),
                "node {node} gave up sound data"
            );
        }
        self.ids = ids;
        self.may_exit.clear();
        self.may_be_replaced.clear();
    }

    fn reap(&mut self) {
        for (index, node) in self.cluster.nodes.iter_mut().enumerate() {
            if let Some(status) = node.reap() {
                assert!(self.may_exit.contains(&index), "node {index} ended with {status}");
            }
        }
    }

    fn note(&mut self, line: String) {
        self.story.push(format!("{:6.1?} {line}", self.started.elapsed()));
    }
}

impl Drop for World {
    fn drop(&mut self) {
        if thread::panicking() {
            eprintln!("{}\nfailed with CHAOS_SEED={}", self.story.join("\n"), self.seed);
        }
    }
}
