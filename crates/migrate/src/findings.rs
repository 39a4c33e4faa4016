//! The results of a move, gathered from all its threads.

use std::collections::{HashMap, HashSet};
use std::io::{self, Write};
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use anyhow::{Result, ensure};
use commands::printable;
use indicatif::MultiProgress;
use parking_lot::Mutex;

use crate::client::Refused;

/// How many causes of failed copies are kept. Further keys are still reported, but with the
/// difference that the comparison finds instead of the cause.
const MAX_FAILURES: usize = 10_000;
const NAMED_EXTRA_KEYS: u64 = 10;
const MAX_NOTES: usize = 1000;

#[derive(Default)]
pub struct Findings {
    /// Lines are printed above these.
    pub bars: MultiProgress,
    pub copied: AtomicU64,
    /// Keys that the target had already, and that were left as they are.
    pub kept: AtomicU64,
    pub problems: AtomicU64,
    alike: AtomicU64,
    extra_keys: AtomicU64,
    failures: Mutex<HashMap<String, Refused>>,
    notes: Mutex<HashSet<String>>,
}

impl Findings {
    /// Starts the counts afresh, under the same bars.
    pub fn afresh(&self) -> Self {
        Self { bars: self.bars.clone(), ..Self::default() }
    }

    /// Keeps the reason why a key was not copied, for when the comparison comes to it.
    pub fn note_failure(&self, db: u32, key: &[u8], why: Refused) {
        let mut failures = self.failures.lock();
        if failures.len() < MAX_FAILURES {
            failures.insert(name(db, key), why);
        }
    }

    /// `verdict` says whether the source has the key, or else how the two sides differ.
    pub fn judge(&self, db: u32, key: &[u8], verdict: Result<bool, Refused>) {
        match verdict {
            Ok(exists) => _ = self.alike.fetch_add(exists.into(), Relaxed),
            Err(found) => {
                let name = name(db, key);
                let why = self.failures.lock().remove(&name).unwrap_or(found);
                self.problem(&format!("{name}: {why}"));
            }
        }
    }

    pub fn problem(&self, what: &str) {
        self.problems.fetch_add(1, Relaxed);
        self.say(&format!("Not carried: {what}"));
    }

    /// Says once what stays behind without making the move a failure.
    pub fn left_behind(&self, what: &str) {
        let mut notes = self.notes.lock();
        if notes.len() < MAX_NOTES && notes.insert(what.to_owned()) {
            self.say(&format!("Left behind: {what}"));
        }
    }

    /// Reports a key that only the target has. That is no failure, but the key may be a stale job.
    pub fn note_stranger(&self, db: u32, key: &[u8]) {
        if self.extra_keys.fetch_add(1, Relaxed) < NAMED_EXTRA_KEYS {
            self.say(&format!("Only in the target: {}", name(db, key)));
        }
    }

    pub fn summarize(&self) {
        let [copied, kept, alike, extra_keys] =
            [&self.copied, &self.kept, &self.alike, &self.extra_keys].map(|it| it.load(Relaxed));
        self.say(&format!(
            "Keys copied: {copied}. Already in the target: {kept}. Alike on both sides: {alike}. \
             Only in the target: {extra_keys}."
        ));
        let gone = (copied + kept).saturating_sub(alike + self.problems.load(Relaxed));
        if gone > 0 {
            self.say(&format!("Keys that have expired, or left the source since: {gone}."));
        }
    }

    /// A mistyped pattern would otherwise look like success.
    pub fn note_no_match(&self, pattern: Option<&[u8]>) {
        let counts = [&self.copied, &self.kept, &self.alike, &self.problems];
        if let Some(pattern) = pattern.filter(|_| counts.iter().all(|it| it.load(Relaxed) == 0)) {
            self.say(&format!("No key of the source matches {}.", printable(pattern)));
        }
    }

    /// Fails if anything was not carried. `what` is `import` or `export`.
    pub fn conclude(&self, what: &str) -> Result<()> {
        let (problems, kept) = (self.problems.load(Relaxed), self.kept.load(Relaxed));
        let hint = if kept > 0 { "; --overwrite replaces keys that the target has" } else { "" };
        ensure!(problems == 0, "the {what} is incomplete: {problems} not carried{hint}");
        Ok(())
    }

    /// Ignores write errors: the move continues, and its exit status still reports the outcome.
    pub fn say(&self, line: &str) {
        let _ = self.bars.suspend(|| writeln!(io::stdout(), "{}", one_line(line)));
    }
}

/// Keeps what a server said, or a path holds, from moving the cursor or starting a line of its own.
pub fn one_line(text: &str) -> String {
    let visible =
        |c: char| if c.is_control() { c.escape_default().collect() } else { String::from(c) };
    text.chars().map(visible).collect()
}

pub fn name(db: u32, key: &[u8]) -> String {
    format!("db {db} key {}", printable(key))
}
