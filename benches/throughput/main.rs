//! Measures a raftmq cluster beside a Redis that is just as durable, all on this machine.
//!
//! The two take turns, so that a drift in the machine's speed affects both. Every measurement
//! gets fresh servers, and no other server runs during it.

mod load;
mod systems;
mod workloads;

use std::time::Duration;

use anyhow::{Result, anyhow};
use clap::builder::{PossibleValue, PossibleValuesParser};
use clap::{Parser, value_parser};

use crate::load::Load;
use crate::systems::{Raftmq, ReplicatedRedis};
use crate::workloads::{WORKLOADS, Workload};

/// Measures messages per second on raftmq, and on Redis with the same durability.
#[derive(Parser)]
#[command(bin_name = "scripts/bench")]
struct Options {
    /// What to measure [default: all]
    #[arg(value_parser = workload_names())]
    workloads: Vec<String>,

    /// How often to measure each system
    #[arg(long, default_value_t = 5, value_parser = value_parser!(u16).range(1..))]
    rounds: u16,

    /// How long each measurement lasts, after a warm-up of a fifth of that
    #[arg(long, default_value = "5s", value_parser = humantime::parse_duration)]
    duration: Duration,

    /// How many clients run at once
    #[arg(long, default_value_t = 50, value_parser = value_parser!(u16).range(1..))]
    connections: u16,

    /// Cargo passes this
    #[arg(long, hide = true)]
    bench: bool,
}

fn workload_names() -> PossibleValuesParser {
    WORKLOADS.iter().map(|workload| PossibleValue::new(workload.name).help(workload.about)).into()
}

fn main() -> Result<()> {
    let options = Options::parse();
    // The usual temporary directory is often in memory, where an fsync costs nothing.
    tempfile::env::override_temp_dir(env!("CARGO_TARGET_TMPDIR").as_ref())
        .map_err(|_| anyhow!("the temporary directory is already set"))?;

    let is_chosen = |workload: &&Workload| {
        options.workloads.is_empty() || options.workloads.iter().any(|name| name == workload.name)
    };
    let rows = WORKLOADS.iter().filter(is_chosen).map(|workload| compare(workload, &options));
    let rows = rows.collect::<Result<Vec<_>>>()?;

    let Options { rounds, duration, connections, .. } = options;
    println!("\nMessages per second on {connections} connections.");
    println!("Median (lowest to highest) of {rounds} rounds of {duration:?}.\n");
    println!("{}", row(["Workload", "raftmq", "Redis", "Ratio"]));
    println!("{}", row(["---"; 4]));
    println!("{}", rows.join("\n"));
    Ok(())
}

/// Measures both systems, and returns their row of the table.
fn compare(workload: &'static Workload, options: &Options) -> Result<String> {
    let load = Load { workload, connections: options.connections, duration: options.duration };
    let (mut ours, mut theirs, mut ratios) = (Vec::new(), Vec::new(), Vec::new());
    for round in 1..=options.rounds {
        let raftmq = load.measure(Raftmq::start().target(workload.entrance))?;
        let redis = load.measure(ReplicatedRedis::start().target())?;
        eprintln!("{} round {round}: raftmq {raftmq:.0}/s, Redis {redis:.0}/s", workload.name);
        ours.push(raftmq);
        theirs.push(redis);
        ratios.push(raftmq / redis);
    }
    Ok(row([workload.name, &spread(ours, 0), &spread(theirs, 0), &spread(ratios, 2)]))
}

fn spread(mut samples: Vec<f64>, decimals: usize) -> String {
    samples.sort_by(f64::total_cmp);
    let last = samples.len() - 1;
    let median = samples[last / 2].midpoint(samples[last.div_ceil(2)]);
    format!("{median:.decimals$} ({:.decimals$} to {:.decimals$})", samples[0], samples[last])
}

fn row([workload, ours, theirs, ratio]: [&str; 4]) -> String {
    format!("| {workload:<16} | {ours:<28} | {theirs:<28} | {ratio:<20} |")
}
