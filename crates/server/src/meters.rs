//! What connections record as they work: one addition for a command, one observation for a run.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use cluster::{Unavailable, duration_histogram};
use commands::table::{Command, Table};
use foldhash::HashMap;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::histogram::Histogram;

type ByKind = Family<[(&'static str, &'static str); 1], Histogram, fn() -> Histogram>;

pub(crate) struct Meters {
    /// It has every command from the start, so counting takes no lock.
    pub commands: HashMap<&'static str, Counter>,
    pub durations: ByKind,
    /// The two histograms in `durations`.
    reads: Histogram,
    writes: Histogram,
    pub cluster_down: Counter,
    pub timeouts: Counter,
}

impl Meters {
    pub fn new(table: &Table) -> Self {
        let durations = ByKind::new_with_constructor(duration_histogram);
        let [reads, writes] =
            ["read", "write"].map(|kind| durations.get_or_create(&[("kind", kind)]).clone());
        Self {
            commands: table.leaves().map(|row| (row.name, Counter::default())).collect(),
            durations,
            reads,
            writes,
            cluster_down: Counter::default(),
            timeouts: Counter::default(),
        }
    }

    pub fn count(&self, command: &Command) {
        if let Some(counter) = self.commands.get(command.name) {
            counter.add(1);
        }
    }

    /// Notes a run that did not block.
    pub fn answered(&self, on_leader: bool, took: Duration) {
        if on_leader { &self.writes } else { &self.reads }.observe(took.as_secs_f64());
    }

    pub fn failed(&self, why: Unavailable) {
        match why {
            Unavailable::ClusterDown => self.cluster_down.add(1),
            Unavailable::Timeout | Unavailable::CutOff => self.timeouts.add(1),
        }
    }
}

#[derive(Default)]
pub(crate) struct Counter(AtomicU64);

impl Counter {
    pub fn add(&self, count: usize) {
        self.0.fetch_add(count as u64, Relaxed);
    }

    pub fn get(&self) -> u64 {
        self.0.load(Relaxed)
    }
}
