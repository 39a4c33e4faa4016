//! The results of an import, gathered from all its threads.

use std::collections::HashMap;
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

#[derive(Default)]
pub struct Findings {
    /// Lines are printed above these.
    pub bars: MultiProgress,
    pub copied: AtomicU64,
    /// Keys that the target had already, and that were left as they are.
    pub kept: AtomicU64,
    alike: AtomicU64,
    problems: AtomicU64,
    extra_keys: AtomicU64,
    failures: Mutex<HashMap<String, Refused>>,
}

impl Findings {
    /// Keeps the reason why a key was not copied, for when the comparison comes to it.
    pub fn note_failure(&self, db: u32, key: &[u8], why: Refused) {
        let mut failures = self.failures.lock();
        if failures.len() < MAX_FAILURES {
            failures.insert(name(db, key), why);
        }
    }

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

    /// Reports a key that only the target has. That is no failure, but the key may be a stale job.
    pub fn note_stranger(&self, db: u32, key: &[u8]) {
        if self.extra_keys.fetch_add(1, Relaxed) < NAMED_EXTRA_KEYS {
            self.say(&format!("Only in the target: {}", name(db, key)));
        }
    }

    /// Fails if anything was not carried.
    pub fn conclude(&self) -> Result<()> {
        let [copied, kept, alike, problems, extra_keys] =
            [&self.copied, &self.kept, &self.alike, &self.problems, &self.extra_keys]
                .map(|counter| counter.load(Relaxed));
        self.say(&format!(
            "Keys copied: {copied}. Already in the target: {kept}. Alike on both sides: {alike}. \
             Only in the target: {extra_keys}."
        ));
        let hint = if kept > 0 { "; --overwrite replaces keys that the target has" } else { "" };
        ensure!(problems == 0, "the import is incomplete: {problems} not carried{hint}");
        Ok(())
    }

    /// Ignores write errors: the import continues, and its exit status still reports the outcome.
    pub fn say(&self, line: &str) {
        let _ = self.bars.suspend(|| writeln!(io::stdout(), "{}", one_line(line)));
    }
}

/// Keeps what a server said from moving the cursor or starting a line of its own.
fn one_line(text: &str) -> String {
    let visible =
        |c: char| if c.is_control() { c.escape_default().collect() } else { String::from(c) };
    text.chars().map(visible).collect()
}

fn name(db: u32, key: &[u8]) -> String {
    format!("db {db} key {}", printable(key))
}
