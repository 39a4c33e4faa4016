//! Tables, and the page that holds them.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

/// Repeated measurements of one thing.
#[derive(Clone, Debug, Default)]
pub struct Samples(Vec<f64>);

impl Samples {
    pub fn push(&mut self, sample: f64) {
        self.0.push(sample);
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The lowest, the median and the highest.
    pub fn summary(&self) -> [f64; 3] {
        let mut sorted = self.0.clone();
        sorted.sort_by(f64::total_cmp);
        let last = sorted.len() - 1;
        [sorted[0], sorted[last / 2].midpoint(sorted[last.div_ceil(2)]), sorted[last]]
    }

    pub fn median(&self) -> f64 {
        self.summary()[1]
    }

    /// Each sample divided by the other's from the same round.
    pub fn over(&self, other: &Self) -> Self {
        self.0.iter().zip(&other.0).map(|(ours, theirs)| ours / theirs).collect()
    }

    /// As `median (lowest–highest)`.
    pub fn show(&self, number: impl Fn(f64) -> String) -> String {
        if self.is_empty() {
            return String::new();
        }
        let [lowest, median, highest] = self.summary().map(number);
        format!("{median} ({lowest}–{highest})")
    }
}

impl FromIterator<f64> for Samples {
    fn from_iter<I: IntoIterator<Item = f64>>(samples: I) -> Self {
        Self(samples.into_iter().collect())
    }
}

pub fn rate(per_second: f64) -> String {
    format!("{:.*}k", usize::from(per_second < 100_000.0), per_second / 1000.0)
}

pub fn decimals(places: usize) -> impl Fn(f64) -> String {
    move |number| format!("{number:.places$}")
}

pub fn mebibytes(bytes: u64) -> String {
    format!("{} MiB", bytes >> 20)
}

/// A Markdown table.
pub struct Table(String);

impl Table {
    pub fn new(header: &[&str]) -> Self {
        Self(format!("| {} |\n|{}\n", header.join(" | "), "---|".repeat(header.len())))
    }

    /// Also shows the row at once, since a section may take minutes.
    pub fn row(&mut self, name: &str, cells: impl IntoIterator<Item = String>) {
        let row = format!("| {name} | {} |\n", Vec::from_iter(cells).join(" | "));
        eprint!("{row}");
        self.0 += &row;
    }

    pub fn finish(self) -> String {
        self.0
    }
}

pub fn in_repository(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../..").join(path)
}

/// Replaces what stands between the section's two marks in the page.
pub fn publish(section: &str, report: &str) -> Result<()> {
    let path = in_repository("docs/performance.md");
    let (page, start, end) =
        (fs::read_to_string(&path)?, format!("<!-- {section} -->\n"), "<!-- end -->");
    let parts =
        page.split_once(&start).and_then(|(head, rest)| Some((head, rest.split_once(end)?)));
    let (head, (_, tail)) =
        parts.with_context(|| format!("the page has no place for {section}"))?;
    Ok(fs::write(&path, format!("{head}{start}{report}{end}{tail}"))?)
}
