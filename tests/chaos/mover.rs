//! An operator who keeps moving the workloads' slots between two shards.

use std::process::Command;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use commands::sharding::slot_of;
use testkit::{FaultyCluster, finish, output_of, raftmq_command};

/// The keys of the workloads, and their tags. Those with numbers are added to these.
const KEYS: [&str; 12] = [
    "queue", "tasks", "events", "jobs", "ranked", "bank", "news", "turns", "parcels", "invoices",
    "prices", "payroll",
];

pub struct Mover {
    peers: String,
    flags: Vec<String>,
    slots: Vec<String>,
    pub moves: AtomicUsize,
}

impl Mover {
    pub fn new(clusters: &[&FaultyCluster]) -> Self {
        let peers =
            Vec::from_iter(clusters.iter().flat_map(|it| &it.nodes).map(|it| &*it.advertise))
                .join(",");
        let numbered = (0..30).map(|number| format!("register{number}"));
        let keys = KEYS.map(String::from).into_iter().chain(numbered);
        Self {
            peers,
            flags: clusters[0].operator_flags.clone(),
            slots: keys.map(|key| slot_of(key.as_bytes()).to_string()).collect(),
            moves: 0.into(),
        }
    }

    /// A move may fail while there are faults.
    pub fn step(&self, random: &mut fastrand::Rng) {
        let slots = Vec::from_iter(self.slots.iter().filter(|_| random.bool()).cloned());
        let (succeeded, _) = finish(&mut self.command(&slots, random.usize(1..=2)));
        self.moves.fetch_add(succeeded.into(), Relaxed);
    }

    /// Brings all slots back to the first shard, where the workloads check them.
    pub fn finish(&self) -> String {
        output_of(&mut self.command(&self.slots, 1));
        format!("{} moves of slots", self.moves.load(Relaxed))
    }

    fn command(&self, slots: &[String], shard: usize) -> Command {
        let mut command = raftmq_command(env!("CARGO_BIN_EXE_raftmq"));
        command.args(["shards", "move", "--peers", &self.peers, "--slots", &slots.join(",")]);
        command.arg(format!("--to=shard-{shard}")).args(&self.flags);
        command
    }
}
