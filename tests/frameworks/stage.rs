//! A three-node cluster, and the programs that run against it.

use std::fs;
use std::process::Command;

use testkit::{Cluster, Process, Scratch, wait_for, wait_until};

/// How a program is told where its node is.
#[derive(Clone, Copy)]
pub enum Address {
    /// `REDIS_URL` names the node.
    Plain,
    /// `SENTINELS` lists all three nodes, and this one first.
    Sentinel,
}

pub struct Stage {
    /// The first one leads: it makes the checks, and the others serve it.
    programs: Vec<Process>,
    pub cluster: Cluster,
    scratch: Scratch,
    address: Address,
}

impl Stage {
    pub fn new(address: Address) -> Self {
        let cluster = Cluster::start(env!("CARGO_BIN_EXE_raftmq"), 3);
        Self { programs: Vec::new(), cluster, scratch: Scratch::new("frameworks"), address }
    }

    pub fn start(&mut self, mut command: Command, node: usize) {
        let mut nodes: Vec<_> =
            self.cluster.nodes.iter().map(|n| n.address().to_string()).collect();
        nodes.rotate_left(node);
        command.env_remove("REDIS_URL").env_remove("SENTINELS");
        match self.address {
            Address::Plain => command.env("REDIS_URL", format!("redis://{}", nodes[0])),
            Address::Sentinel => command.env("SENTINELS", nodes.join(",")),
        };
        let log = self.scratch.join(format!("program-{}.log", self.programs.len()));
        self.programs.push(Process::spawn(command.current_dir(self.scratch.path()), &log));
    }

    /// Waits until the first program prints a line that starts with `cue`, and returns the rest.
    #[track_caller]
    pub fn wait_for_cue(&mut self, cue: &str) -> String {
        wait_for(&format!("the first program prints {cue:?}"), || {
            self.programs.iter_mut().for_each(Process::assert_running);
            let output = self.programs[0].output();
            let rest = |line: &str| Some(line.strip_prefix(cue)?.strip_suffix('\n')?.to_owned());
            output.split_inclusive('\n').find_map(rest)
        })
    }

    /// Makes a file of this name in the programs' working directory.
    pub fn give_cue(&self, cue: &str) {
        fs::write(self.scratch.join(cue), "").unwrap();
    }

    /// Waits until the first program has ended, having passed all its checks.
    #[track_caller]
    pub fn finish(&mut self) {
        let (first, others) = self.programs.split_first_mut().unwrap();
        wait_until("the first program ends", || {
            others.iter_mut().for_each(Process::assert_running);
            first.exit_status().is_some()
        });
        // Node.js also ends with success when nothing is left that could settle a promise.
        let passed = first.wait().success() && first.output().lines().any(|line| line == "passed");
        assert!(passed, "the checks failed:\n{}", first.output());
    }
}
