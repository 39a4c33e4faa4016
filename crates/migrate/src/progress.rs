//! Progress bars. They are drawn on the standard error, and only if that is a terminal.

use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use anyhow::Result;
use indicatif::{HumanCount, MultiProgress, ProgressBar, ProgressFinish, ProgressStyle};

use crate::client::Refused;
use crate::part::{Expiry, Part, Sink};

const TICK: Duration = Duration::from_millis(200);
const PARTS_PER_UPDATE: u64 = 1024;

/// A bar that counts keys and also their parts, so that it moves during a large key.
pub struct Gauge {
    bar: ProgressBar,
    parts: AtomicU64,
}

impl Gauge {
    pub fn new(bars: &MultiProgress, doing: &'static str, keys: u64) -> Self {
        let template = "{prefix} [{elapsed}] {wide_bar} {human_pos}/{human_len} keys {msg}";
        let bar = start(bars, ProgressBar::new(keys).with_prefix(doing), template);
        Self { bar, parts: AtomicU64::new(0) }
    }

    pub fn add_keys(&self, count: usize) {
        self.bar.inc(count as u64);
    }

    /// Counts what passes on its way to `sink`.
    pub fn count<'a>(&'a self, sink: &'a mut dyn Sink) -> impl Sink {
        Counted { gauge: self, sink }
    }
}

/// A line whose message says what is going on.
pub fn status(bars: &MultiProgress) -> ProgressBar {
    start(bars, ProgressBar::no_length(), "{spinner} {wide_msg}")
}

fn start(bars: &MultiProgress, bar: ProgressBar, template: &str) -> ProgressBar {
    let style = ProgressStyle::with_template(template).expect("the templates are well formed");
    let bar = bars.add(bar.with_style(style).with_finish(ProgressFinish::AndClear));
    bar.enable_steady_tick(TICK);
    bar
}

struct Counted<'a> {
    gauge: &'a Gauge,
    sink: &'a mut dyn Sink,
}

impl Sink for Counted<'_> {
    fn begin(&mut self, db: u32, key: &[u8]) -> Result<()> {
        self.sink.begin(db, key)
    }

    fn add(&mut self, part: Part) -> Result<()> {
        let parts = self.gauge.parts.fetch_add(1, Ordering::Relaxed) + 1;
        if parts.is_multiple_of(PARTS_PER_UPDATE) {
            self.gauge.bar.set_message(format!("({} items)", HumanCount(parts)));
        }
        self.sink.add(part)
    }

    fn end(&mut self, outcome: Result<Expiry, Refused>) -> Result<()> {
        self.gauge.add_keys(1);
        self.sink.end(outcome)
    }
}
