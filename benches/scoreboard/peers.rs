//! Compares raftmq with other servers.
//!
//! The systems take turns, so that a drift in the machine's speed affects them all. Every
//! measurement gets fresh servers, and no other server runs during it.

use std::collections::BTreeMap;

use anyhow::Result;

use crate::report::{Samples, Table, decimals, in_repository, rate};
use crate::systems::System;
use crate::workloads::Workload;
use crate::{Options, chosen, plot};

/// The ratios to show, as dividend and divisor.
const RATIOS: [(System, System); 6] = [
    (System::Raftmq, System::RedisX3),
    (System::Raftmq, System::OneRedis),
    (System::Raftmq, System::Kvrocks),
    (System::Raftmq, System::Nats),
    (System::Follower, System::Raftmq),
    (System::AllNodes, System::Raftmq),
];

pub async fn measure(options: &Options) -> Result<String> {
    let systems = chosen(&options.system);
    let titles: Vec<_> = systems.iter().map(|system| system.title()).collect();
    let mut figures = Table::new(&[&["Messages per second"], &titles[..]].concat());
    let mut ratios = Table::new(&[
        "Ratio within a round",
        "To Redis x3",
        "To one Redis",
        "To Kvrocks",
        "To NATS x3",
        "Follower to leader",
        "All nodes to leader",
    ]);
    let mut results = Vec::new();
    for workload in chosen(&options.workload) {
        let mut samples: BTreeMap<System, Samples> = BTreeMap::new();
        for _ in 0..options.rounds {
            for system in systems.iter().filter(|system| workload.suits(**system)) {
                let sample = workload.measure(*system, options.duration).await?;
                samples.entry(*system).or_default().push(sample);
            }
        }
        let of = |system: System| samples.get(&system).cloned().unwrap_or_default();
        let show = |system: &System| match workload {
            Workload::Latency => of(*system).show(decimals(2)),
            _ => of(*system).show(rate),
        };
        figures.row(workload.title(), systems.iter().map(show));
        let ratio = |(ours, theirs)| of(ours).over(&of(theirs)).show(decimals(2));
        ratios.row(workload.title(), RATIOS.map(ratio));
        results.push((workload, samples));
    }
    let mut report = format!("{}\n{}", figures.finish(), ratios.finish());
    if options.write {
        report += "\n![Messages per second for each workload and system](performance.svg)\n";
        results.retain(|(workload, _)| *workload != Workload::Latency);
        plot::draw(&in_repository("docs/performance.svg"), &results)?;
    }
    Ok(report)
}
