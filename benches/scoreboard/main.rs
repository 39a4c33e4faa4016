//! The benchmarks. Each section measures, prints its table, and can put it in
//! `docs/performance.md`.
//!
//! Servers and load share this machine, and the load checks every reply.

mod backlog;
mod churn;
mod connection;
mod console;
mod cpu;
mod crowds;
mod failover;
mod fairness;
mod growth;
mod load;
mod lost_pops;
mod moving;
mod nats;
mod ordering;
mod peers;
mod plot;
mod report;
mod shards;
mod streams;
mod systems;
mod tails;
mod usage;
mod workloads;

use std::time::Duration;

use anyhow::{Result, anyhow};
use clap::{Parser, ValueEnum, value_parser};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use crate::systems::System;
use crate::workloads::Workload;

/// Measures raftmq, beside other servers and at scale.
#[derive(Parser)]
#[command(bin_name = "scripts/bench")]
struct Options {
    /// What to measure [default: all]
    sections: Vec<Section>,

    /// Put the results in docs/performance.md
    #[arg(long, conflicts_with_all = ["workload", "system", "matching"])]
    write: bool,

    /// How often to take each measurement. Those that vary most are taken three times as often.
    #[arg(long, default_value_t = 3, value_parser = value_parser!(u16).range(1..))]
    rounds: u16,

    /// How long one measurement of a rate lasts
    #[arg(long, default_value = "3s", value_parser = humantime::parse_duration)]
    duration: Duration,

    /// In `peers`, only these workloads
    #[arg(long, value_delimiter = ',')]
    workload: Vec<Workload>,

    /// In `peers`, only these systems
    #[arg(long, value_delimiter = ',')]
    system: Vec<System>,

    /// In `cpu` and `fairness`, only the rows whose title has this text
    #[arg(long)]
    matching: Option<String>,

    /// In `backlog`, the sizes to reach. Each node needs that much disk and a third more.
    #[arg(long, value_delimiter = ',', default_value = "1GiB,10GiB")]
    backlog: Vec<bytesize::ByteSize>,

    /// In `churn`, how many items pass through
    #[arg(long, default_value_t = 10_000_000)]
    churn: usize,

    /// Cargo passes this
    #[arg(long, hide = true)]
    bench: bool,
}

impl Options {
    fn has_chosen(&self, title: &str) -> bool {
        self.matching.iter().all(|text| title.contains(text))
    }
}

#[derive(Clone, Copy, ValueEnum)]
enum Section {
    /// Rates and latency beside Redis, Kvrocks and NATS
    Peers,
    /// The leader's CPU time for a command, beside Redis's
    Cpu,
    /// How long failures make clients wait
    Failover,
    /// Memory, rates and restarts with a backlog far larger than memory
    Backlog,
    /// Queues that millions of items have passed through
    Churn,
    /// Very many connections, streams or pending entries
    Crowds,
    /// A group that is ordered by key, beside a plain one
    Ordering,
    /// What an open console costs
    Console,
    /// What one client's heavy work costs another
    Fairness,
    /// How the time of a command grows with its size
    Growth,
    /// The slowest deliveries at half the peak rate, and overload
    Tails,
    /// Importing and exporting a million jobs, and the stop in a live move
    Moving,
    /// How shards divide the work
    Shards,
    /// How long a slot pauses when it moves to another shard
    SlotMoves,
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    let options = Options::parse();
    // The usual temporary directory is often in memory, where an fsync costs nothing.
    tempfile::env::override_temp_dir(env!("CARGO_TARGET_TMPDIR").as_ref())
        .map_err(|_| anyhow!("the temporary directory is already set"))?;
    let maximum = getrlimit(Resource::Nofile).maximum;
    setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum })?;

    for section in chosen(&options.sections) {
        let report = match section {
            Section::Peers => peers::measure(&options).await?,
            Section::Cpu => cpu::measure(&options)?,
            Section::Failover => failover::measure(&options),
            Section::Backlog => backlog::measure(&options).await?,
            Section::Churn => churn::measure(&options).await?,
            Section::Crowds => crowds::measure(&options).await?,
            Section::Ordering => ordering::measure(&options).await?,
            Section::Console => console::measure(&options).await?,
            Section::Fairness => fairness::measure(&options)?,
            Section::Growth => growth::measure(&options)?,
            Section::Tails => tails::measure(&options).await?,
            Section::Shards => shards::measure(&options).await?,
            Section::SlotMoves => shards::measure_moves(&options).await?,
            Section::Moving => moving::measure(&options)?,
        };
        println!("\n{report}");
        if options.write {
            report::publish(&name(section), &report)?;
        }
    }
    Ok(())
}

/// All of them, unless some are named.
fn chosen<T: ValueEnum>(named: &[T]) -> Vec<T> {
    if named.is_empty() { T::value_variants() } else { named }.to_vec()
}

fn name(value: impl ValueEnum) -> String {
    value.to_possible_value().map(|it| it.get_name().to_owned()).unwrap_or_default()
}
