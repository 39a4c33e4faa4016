//! Shares out a database's keys among threads, each with a connection of its own.

use std::thread;

use anyhow::{Result, anyhow};
use parking_lot::Mutex;

use super::Reader;
use crate::client::{Endpoint, Words, words};

/// One thread waits for a server while the others keep both sides busy.
const MAX_THREADS: u64 = 4;
const KEYS_PER_PAGE: u64 = 1000;

#[derive(Clone, Copy)]
pub struct Scan<'a> {
    pub server: &'a Endpoint,
    pub db: u32,
    pub pattern: Option<&'a [u8]>,
    /// About how many keys the database has.
    pub keys: u64,
}

impl Scan<'_> {
    /// Passes `visit` all the keys, a page at a time. Each thread has its own state, which `start`
    /// makes. The first failure ends the scan.
    pub fn run<State>(
        self,
        start: impl Fn() -> Result<State> + Sync,
        visit: impl Fn(&mut State, &mut Reader, &[Vec<u8>]) -> Result<()> + Sync,
    ) -> Result<()> {
        let cursor = Mutex::new(Some((0, b"0".to_vec())));
        let work = || {
            let (mut reader, mut state) = (Reader::open(self.server, self.db)?, start()?);
            reader.connection().check_layout()?;
            while let Some(keys) = self.next_page(&mut reader, &cursor)? {
                if !keys.is_empty() {
                    visit(&mut state, &mut reader, &keys)?;
                }
            }
            reader.connection().check_layout()
        };
        let work = || work().inspect_err(|_| *cursor.lock() = None);
        thread::scope(|scope| {
            let count = (self.keys / KEYS_PER_PAGE + 1).min(MAX_THREADS);
            let threads: Vec<_> = (0..count).map(|_| scope.spawn(work)).collect();
            let mut outcomes = threads.into_iter().map(|thread| thread.join());
            outcomes.try_for_each(|outcome| outcome.map_err(|_| anyhow!("a thread panicked"))?)
        })
    }

    /// The cursor is a master, and a position there. It is `None` once the scan is over.
    fn next_page(
        self,
        reader: &mut Reader,
        cursor: &Mutex<Option<(usize, Vec<u8>)>>,
    ) -> Result<Option<Words>> {
        let mut cursor = cursor.lock();
        let Some((master, position)) = cursor.take() else { return Ok(None) };
        let mut scan = words!["SCAN", position, "COUNT", KEYS_PER_PAGE.to_string()];
        scan.extend(self.pattern.into_iter().flat_map(|pattern| words!["MATCH", pattern]));
        let [next, keys] = reader.connection().call_master(master, &scan)?.tuple()?;
        let next = next.bytes()?;
        let master = master + usize::from(next == b"0");
        *cursor = (master < reader.connection().master_count()).then_some((master, next));
        // A scan may return a key twice.
        let mut keys = keys.strings()?;
        keys.sort_unstable();
        keys.dedup();
        Ok(Some(keys))
    }
}
