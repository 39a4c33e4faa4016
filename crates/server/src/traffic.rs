//! This node's latest commands, which it records while a `MONITOR` client on any node polls for
//! them.

use std::collections::VecDeque;
use std::io::Write;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use bytes::Bytes;
use commands::table::{Command, Flags};
use parking_lot::Mutex;

use crate::clients::Client;
use crate::process::unix_time;

/// A node stops keeping commands when no one has asked for this long.
const RECORDING_TIMEOUT: Duration = Duration::from_secs(5);
/// A `MONITOR` client that falls further behind than this misses lines, instead of slowing other
/// clients.
const KEPT_BYTES: usize = 4 << 20;
const MAX_LINE_BYTES: usize = 64 << 10;

#[derive(Default)]
pub(crate) struct Traffic {
    is_wanted: AtomicBool,
    lines: Mutex<Lines>,
}

#[derive(Default)]
struct Lines {
    kept: VecDeque<Bytes>,
    bytes: usize,
    /// How many there have ever been.
    count: usize,
    asked_at: Option<Instant>,
}

impl Traffic {
    pub fn record(&self, client: &Client, db: u8, command: &Command, words: &[&[u8]]) {
        if !self.is_wanted.load(Relaxed) || command.flags.contains(Flags::ADMIN) {
            return;
        }
        let line = line(client, db, &command.secrets.redact(words));
        let mut lines = self.lines.lock();
        lines.bytes += line.len();
        lines.count += 1;
        lines.kept.push_back(line.into());
        let is_wanted = lines.asked_at.is_some_and(|at| at.elapsed() < RECORDING_TIMEOUT);
        self.is_wanted.store(is_wanted, Relaxed);
        while lines.bytes > if is_wanted { KEPT_BYTES } else { 0 } {
            lines.bytes -= lines.kept.pop_front().map_or(lines.bytes, |line| line.len());
        }
    }

    /// The total number of lines so far, and the lines after the first `seen`. Without `seen`,
    /// there are none yet. Asking keeps the recording on.
    pub fn since(&self, seen: Option<usize>) -> (usize, Vec<Bytes>) {
        let mut lines = self.lines.lock();
        lines.asked_at = Some(Instant::now());
        self.is_wanted.store(true, Relaxed);
        let new = seen.map_or(0, |seen| lines.count.saturating_sub(seen)).min(lines.kept.len());
        (lines.count, lines.kept.range(lines.kept.len() - new..).cloned().collect())
    }
}

fn line(client: &Client, db: u8, words: &[&[u8]]) -> Vec<u8> {
    let now = unix_time();
    let mut line =
        format!("{}.{:06} [{db} {}]", now.as_secs(), now.subsec_micros(), client.peer).into_bytes();
    for word in words {
        let Some(remaining @ 1..) = MAX_LINE_BYTES.checked_sub(line.len()) else {
            line.extend_from_slice(b" ...");
            break;
        };
        line.extend_from_slice(b" \"");
        for &byte in &word[..word.len().min(remaining)] {
            let _ = match byte {
                b'\'' => write!(line, "'"),
                _ => write!(line, "{}", byte.escape_ascii()),
            };
        }
        line.extend_from_slice(if word.len() > remaining { b"\"..." } else { b"\"" });
    }
    line
}
