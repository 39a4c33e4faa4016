//! Shares out a database's keys among threads, each with a connection to either side.

use std::sync::atomic::{AtomicU64, Ordering};
use std::thread;

use anyhow::{Result, anyhow};
use indicatif::{HumanCount, ProgressBar};
use parking_lot::Mutex;

use crate::client::{Endpoint, words};
use crate::read::Reader;

/// Small keys take a round trip each, so several must be under way to keep the servers busy.
const MAX_WORKERS: u64 = 8;
const KEYS_PER_PAGE: u64 = 256;
const PARTS_PER_UPDATE: u64 = 1024;

/// A database of the source, and the one of the target that it goes to.
pub struct Pair<'a> {
    pub source: &'a Endpoint,
    pub target: &'a Endpoint,
    pub source_db: u32,
    pub target_db: u32,
    /// About how many keys the source has there.
    pub keys: u64,
}

#[derive(Clone, Copy)]
pub enum Side {
    Source,
    Target,
}

pub struct Worker<'a> {
    pub source: Reader,
    pub target: Reader,
    /// The database whose keys are being walked.
    pub db: u32,
    pub gauge: &'a Gauge,
}

/// A progress bar that counts keys and also their parts, so that it moves during a large key.
pub struct Gauge {
    bar: ProgressBar,
    parts: AtomicU64,
}

impl Gauge {
    pub fn new(bar: ProgressBar) -> Self {
        Self { bar, parts: AtomicU64::new(0) }
    }

    pub fn add_part(&self) {
        let parts = self.parts.fetch_add(1, Ordering::Relaxed) + 1;
        if parts.is_multiple_of(PARTS_PER_UPDATE) {
            self.bar.set_message(format!("({} items)", HumanCount(parts)));
        }
    }
}

impl Pair<'_> {
    /// Passes `visit` all the keys of one side, a page at a time. The first failure ends it.
    pub fn walk(
        &self,
        side: Side,
        gauge: &Gauge,
        visit: impl Fn(&mut Worker, &[Vec<u8>]) -> Result<()> + Sync,
    ) -> Result<()> {
        let cursor = Mutex::new(Some(b"0".to_vec()));
        let work = || {
            let mut worker = Worker {
                source: Reader::open(self.source, self.source_db)?,
                target: Reader::open(self.target, self.target_db)?,
                db: if matches!(side, Side::Source) { self.source_db } else { self.target_db },
                gauge,
            };
            while let Some(keys) = worker.next_keys(side, &cursor)? {
                visit(&mut worker, &keys)?;
                gauge.bar.inc(keys.len() as u64);
            }
            anyhow::Ok(())
        };
        let work = || work().inspect_err(|_| *cursor.lock() = None);
        thread::scope(|scope| {
            let count = (self.keys / KEYS_PER_PAGE + 1).min(MAX_WORKERS);
            let workers: Vec<_> = (0..count).map(|_| scope.spawn(work)).collect();
            let mut outcomes = workers.into_iter().map(|worker| worker.join());
            outcomes.try_for_each(|outcome| outcome.map_err(|_| anyhow!("a thread panicked"))?)
        })
    }
}

impl Worker<'_> {
    /// The cursor is `None` once the scan is over.
    fn next_keys(
        &mut self,
        side: Side,
        cursor: &Mutex<Option<Vec<u8>>>,
    ) -> Result<Option<Vec<Vec<u8>>>> {
        let mut cursor = cursor.lock();
        let Some(position) = cursor.take() else { return Ok(None) };
        let reader = match side {
            Side::Source => &mut self.source,
            Side::Target => &mut self.target,
        };
        let scan = words!["SCAN", position, "COUNT", KEYS_PER_PAGE.to_string()];
        let [next, keys] = reader.connection.call(&scan)?.tuple()?;
        *cursor = Some(next.bytes()?).filter(|next| next != b"0");
        keys.strings().map(Some)
    }
}
