//! The runs whose latency on this node passed a threshold, not counting those that blocked.

use std::collections::VecDeque;
use std::time::Duration;

use bytes::Bytes;
use commands::table::{Secrets, Table};
use parking_lot::Mutex;
use resp::{Protocol, Reply, Request};

use crate::clients::Client;
use crate::process::unix_time;

/// These four limits are the same as in Redis.
const MAX_ENTRIES: usize = 128;
const MAX_SAMPLES: usize = 160;
const MAX_WORDS: usize = 32;
const MAX_WORD_BYTES: usize = 128;

pub(crate) struct SlowLog {
    threshold: Duration,
    table: &'static Table,
    /// Encoded as in the reply to `SLOWLOG GET`, oldest first.
    entries: Mutex<VecDeque<Bytes>>,
    pub spikes: Mutex<Spikes>,
}

/// The same runs, as `LATENCY` shows them.
#[derive(Default)]
pub(crate) struct Spikes {
    /// Seconds since 1970, each with the most milliseconds that a run took in it. Oldest first.
    pub samples: VecDeque<(u64, u128)>,
    pub longest_ms: u128,
}

impl Spikes {
    fn record(&mut self, second: u64, ms: u128) {
        let same_second = self.samples.pop_back_if(|(last, _)| *last == second);
        self.samples.push_back((second, same_second.map_or(ms, |(_, other)| ms.max(other))));
        self.samples.drain(..self.samples.len().saturating_sub(MAX_SAMPLES));
        self.longest_ms = self.longest_ms.max(ms);
    }
}

impl SlowLog {
    pub fn new(threshold: Duration, table: &'static Table) -> Self {
        Self { threshold, table, entries: Mutex::default(), spikes: Mutex::default() }
    }

    /// `commands` are the frames that were answered together, after `took`.
    pub fn record<'a>(
        &self,
        client: &Client,
        mut commands: impl Iterator<Item = resp::Arguments<'a>>,
        took: Duration,
    ) {
        if took < self.threshold {
            return;
        }
        let first = commands.next().unwrap_or_default();
        let first =
            self.table.lookup(&first).map_or(Secrets::None, |(row, _)| row.secrets).redact(&first);
        let shown = if first.len() > MAX_WORDS { MAX_WORDS - 1 } else { first.len() };
        let mut words: Vec<Vec<u8>> = first[..shown].iter().map(|word| shortened(word)).collect();
        for (more, what) in [(first.len() - shown, "arguments"), (commands.count(), "commands")] {
            words.extend((more > 0).then(|| format!("... ({more} more {what})").into_bytes()));
        }

        let (now, mut entry) = (unix_time(), Reply::new(Protocol::Resp2));
        self.spikes.lock().record(now.as_secs(), took.as_millis());
        entry.array(6);
        // The time serves as the id, since it grows and needs no coordination between nodes.
        entry.integer(now.as_micros());
        entry.integer(now.as_secs());
        entry.integer(took.as_micros());
        entry.raw(Request::new(&words).frame());
        entry.bulk(client.peer.to_string());
        entry.bulk(&client.state.lock().name);
        let mut entries = self.entries.lock();
        entries.push_back(entry.into_bytes());
        if entries.len() > MAX_ENTRIES {
            entries.pop_front();
        }
    }

    pub fn entries(&self) -> Vec<Bytes> {
        self.entries.lock().iter().cloned().collect()
    }

    pub fn reset(&self) {
        self.entries.lock().clear();
    }
}

fn shortened(word: &[u8]) -> Vec<u8> {
    match word.split_at_checked(MAX_WORD_BYTES) {
        Some((shown, rest @ [_, ..])) => {
            [shown, format!("... ({} more bytes)", rest.len()).as_bytes()].concat()
        }
        _ => word.to_vec(),
    }
}
