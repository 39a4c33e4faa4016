//! What connections record as they work: one addition for a command, one observation for a run.

use std::time::Duration;

use cluster::{Unavailable, duration_histogram};
use commands::table::{Command, FAMILIES, Handler};
use foldhash::HashMap;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::histogram::Histogram;

use super::page::Page;
use crate::shared::Counter;

type ByKind = Family<[(&'static str, &'static str); 1], Histogram, fn() -> Histogram>;

pub(crate) struct Meters {
    /// It has every command from the start, so counting takes no lock.
    commands: HashMap<&'static str, Counter>,
    durations: ByKind,
    /// The two members of `durations`.
    reads: Histogram,
    writes: Histogram,
    cluster_down: Counter,
    timeouts: Counter,
}

impl Default for Meters {
    fn default() -> Self {
        let rows = FAMILIES.iter().flat_map(|(_, rows)| *rows).flat_map(|row| match row.handler {
            Handler::Subcommands(rows) => rows,
            _ => std::slice::from_ref(row),
        });
        let durations = ByKind::new_with_constructor(duration_histogram);
        let [reads, writes] =
            ["read", "write"].map(|kind| durations.get_or_create(&[("kind", kind)]).clone());
        Self {
            commands: rows.map(|row| (row.name, Counter::default())).collect(),
            durations,
            reads,
            writes,
            cluster_down: Counter::default(),
            timeouts: Counter::default(),
        }
    }
}

impl Meters {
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

    pub(super) fn show(&self, page: &mut Page) {
        let counts = self.commands.iter().map(|(name, counter)| (*name, counter.get()));
        let mut counts: Vec<_> = counts.filter(|(_, count)| *count > 0).collect();
        counts.sort_unstable();
        page.counters("commands", "Commands that this node's clients sent", "command", counts);
        page.add(
            "request_duration_seconds",
            "How long the cluster took to answer a command or a pipeline that did not block",
            self.durations.clone(),
        );
        page.counters(
            "requests_failed",
            "Commands or pipelines that failed for want of a majority",
            "error",
            [("clusterdown", self.cluster_down.get()), ("timeout", self.timeouts.get())],
        );
    }
}
