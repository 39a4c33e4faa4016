//! What connections record as they work, for `INFO` and `/metrics`.

use std::collections::BTreeMap;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use cluster::{Unavailable, duration_histogram};
use commands::table::Table;
use foldhash::HashMap;
use parking_lot::Mutex;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::histogram::Histogram;

/// Scripts can make up error codes. Further ones, and longer ones, count as `ERR`.
const MAX_ERROR_CODES: usize = 128;
const MAX_CODE_BYTES: usize = 32;

type ByKind = Family<[(&'static str, &'static str); 1], Histogram, fn() -> Histogram>;

pub(crate) struct Meters {
    /// It has every command from the start, so counting takes no lock.
    commands: HashMap<&'static str, CommandMeters>,
    /// How many error replies there have been with each code.
    pub errors: Mutex<BTreeMap<String, u64>>,
    pub durations: ByKind,
    /// The two histograms in `durations`.
    reads: Histogram,
    writes: Histogram,
    pub cluster_down: Counter,
    pub timeouts: Counter,
}

#[derive(Default)]
pub(crate) struct CommandMeters {
    pub received: Counter,
    /// How many of those were refused before they began, and how many others gave an error.
    pub rejected: Counter,
    pub failed: Counter,
    /// How long clients have waited for their replies.
    pub nanos: Counter,
    /// How many took up to one microsecond, how many more up to two, then four, and so on.
    pub by_duration: [Counter; 32],
}

impl Meters {
    pub fn new(table: &Table) -> Self {
        let durations = ByKind::new_with_constructor(duration_histogram);
        let [reads, writes] =
            ["read", "write"].map(|kind| durations.get_or_create(&[("kind", kind)]).clone());
        Self {
            commands: table.leaves().map(|row| (row.name, CommandMeters::default())).collect(),
            errors: Mutex::default(),
            durations,
            reads,
            writes,
            cluster_down: Counter::default(),
            timeouts: Counter::default(),
        }
    }

    pub fn of(&self, command: &str) -> Option<&CommandMeters> {
        self.commands.get(command)
    }

    /// The commands that have been received, in the order of their names.
    pub fn used(&self) -> BTreeMap<&'static str, &CommandMeters> {
        let all = self.commands.iter().map(|(name, meters)| (*name, meters));
        all.filter(|(_, meters)| meters.received.get() > 0).collect()
    }

    pub fn received(&self, command: &str, count: usize) {
        self.of(command).into_iter().for_each(|meters| meters.received.add(count));
    }

    /// Notes that `count` of a command have taken this long `each`.
    pub fn timed(&self, command: &str, count: usize, each: Duration) {
        if let Some(CommandMeters { nanos, by_duration, .. }) = self.of(command) {
            nanos.add(each.as_nanos() as usize * count);
            let bucket = each.as_nanos().div_ceil(1000).next_power_of_two().ilog2() as usize;
            by_duration[bucket.min(by_duration.len() - 1)].add(count);
        }
    }

    pub fn count_error(&self, message: &[u8]) {
        let mut errors = self.errors.lock();
        let code = message.split(u8::is_ascii_whitespace).next().filter(|code| {
            (1..=MAX_CODE_BYTES).contains(&code.len())
                && code.iter().all(|byte| byte.is_ascii_alphanumeric() || *byte == b'_')
        });
        let code = code.map(|code| String::from_utf8_lossy(code).into_owned());
        let code = code.filter(|code| errors.len() < MAX_ERROR_CODES || errors.contains_key(code));
        *errors.entry(code.unwrap_or_else(|| "ERR".into())).or_default() += 1;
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

    /// Forgets the commands and their errors.
    pub fn reset(&self) {
        for CommandMeters { received, rejected, failed, nanos, by_duration } in
            self.commands.values()
        {
            [received, rejected, failed, nanos]
                .into_iter()
                .chain(by_duration)
                .for_each(Counter::reset);
        }
        self.errors.lock().clear();
    }
}

impl CommandMeters {
    /// How many have begun.
    pub fn calls(&self) -> u64 {
        self.received.get().saturating_sub(self.rejected.get())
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

    pub fn reset(&self) {
        self.0.store(0, Relaxed);
    }
}
