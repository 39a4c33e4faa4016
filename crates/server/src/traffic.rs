//! `MONITOR`. While someone asks, each node keeps its latest commands, and the monitoring client's
//! node collects them from all.

use std::collections::{BTreeMap, VecDeque};
use std::io::Write;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use bytes::Bytes;
use commands::table::{Command, Flags};
use parking_lot::Mutex;
use resp::{Reply, Request, Requests};
use tokio::time::sleep;

use crate::clients::Card;
use crate::shared::Shared;
use crate::{info, relay, secrets};

const POLL_INTERVAL: Duration = Duration::from_millis(50);
/// A node stops keeping commands when no one has asked for this long.
const INTEREST: Duration = Duration::from_secs(5);
/// A monitor that falls further behind than this misses lines. It never slows anyone.
const KEPT_BYTES: usize = 4 << 20;
const MAX_LINE_BYTES: usize = 64 << 10;

/// This node's latest commands.
#[derive(Default)]
pub(crate) struct Traffic {
    is_wanted: AtomicBool,
    lines: Mutex<Lines>,
}

#[derive(Default)]
struct Lines {
    kept: VecDeque<Vec<u8>>,
    bytes: usize,
    /// How many there have ever been.
    count: usize,
    asked_at: Option<Instant>,
}

impl Traffic {
    pub fn record(&self, card: &Card, db: u8, command: &Command, words: &[&[u8]]) {
        if !self.is_wanted.load(Relaxed) || command.flags.contains(Flags::ADMIN) {
            return;
        }
        let line = line(card, db, &secrets::redact(words));
        let mut lines = self.lines.lock();
        lines.bytes += line.len();
        lines.count += 1;
        lines.kept.push_back(line);
        let is_wanted = lines.asked_at.is_some_and(|at| at.elapsed() < INTEREST);
        self.is_wanted.store(is_wanted, Relaxed);
        while lines.bytes > if is_wanted { KEPT_BYTES } else { 0 } {
            lines.bytes -= lines.kept.pop_front().map_or(lines.bytes, |line| line.len());
        }
    }

    /// This node's run id and count, then its lines since the count that `cursors` gives for it.
    pub fn report(shared: &Shared, cursors: &[&[u8]]) -> Bytes {
        let mut lines = shared.traffic.lines.lock();
        lines.asked_at = Some(Instant::now());
        shared.traffic.is_wanted.store(true, Relaxed);

        let own = cursors.chunks_exact(2).find(|cursor| cursor[0] == shared.run_id.as_bytes());
        let seen = own
            .and_then(|cursor| resp::parse_integer(cursor[1]))
            .map_or(lines.count, |it| it as usize);
        let new = lines.count.saturating_sub(seen).min(lines.kept.len());
        let count = lines.count.to_string();
        let new = lines.kept.range(lines.kept.len() - new..).map(Vec::as_slice);
        let words: Vec<&[u8]> =
            [shared.run_id.as_bytes(), count.as_bytes()].into_iter().chain(new).collect();
        Request::new(&words).frame().clone()
    }
}

/// How far one client has read each node's commands.
#[derive(Default)]
pub(crate) struct Monitor {
    cursors: BTreeMap<Vec<u8>, Vec<u8>>,
}

impl Monitor {
    /// Once this returns, every node that answered is keeping its commands.
    pub async fn start(shared: &Shared) -> Self {
        let mut monitor = Self::default();
        monitor.collect(shared).await;
        monitor
    }

    /// Waits for some lines, and writes them. Cancelling it loses none.
    pub async fn forward(monitor: &mut Option<Self>, shared: &Shared, reply: &mut Reply) {
        let Some(monitor) = monitor else { return std::future::pending().await };
        sleep(POLL_INTERVAL).await;
        monitor.collect(shared).await.iter().for_each(|line| reply.simple(line));
    }

    async fn collect(&mut self, shared: &Shared) -> Vec<Vec<u8>> {
        let cursors = self.cursors.iter().flat_map(|(node, count)| [&node[..], count]);
        let question = Request::new(
            &[relay::TRAFFIC.as_bytes()].into_iter().chain(cursors).collect::<Vec<_>>(),
        );
        let mut lines = Vec::new();
        for answer in relay::ask_all(shared, question.frame()).await {
            if let [node, count, new @ ..] = &Requests::new(&answer).next().unwrap_or_default()[..]
            {
                self.cursors.insert(node.to_vec(), count.to_vec());
                lines.extend(new.iter().map(|line| line.to_vec()));
            }
        }
        // Each begins with its time, and one node's stay in their order.
        lines.sort_by(|a, b| {
            a.split(|byte| *byte == b' ').next().cmp(&b.split(|byte| *byte == b' ').next())
        });
        lines
    }
}

fn line(card: &Card, db: u8, words: &[&[u8]]) -> Vec<u8> {
    let now = info::unix_time();
    let mut line =
        format!("{}.{:06} [{db} {}]", now.as_secs(), now.subsec_micros(), card.peer).into_bytes();
    for word in words {
        let Some(room @ 1..) = MAX_LINE_BYTES.checked_sub(line.len()) else {
            line.extend_from_slice(b" ...");
            break;
        };
        line.extend_from_slice(b" \"");
        for &byte in &word[..word.len().min(room)] {
            let _ = match byte {
                b'\'' => write!(line, "'"),
                _ => write!(line, "{}", byte.escape_ascii()),
            };
        }
        line.extend_from_slice(if word.len() > room { b"\"..." } else { b"\"" });
    }
    line
}
