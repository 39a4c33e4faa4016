//! A client that never retries a command, and knows only what a real one would of its fate.

use std::net::SocketAddr;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread;
use std::time::{Duration, Instant};

use resp::Request;
use testkit::{Client, Cluster, Value, ValueExt, moved_to};

/// Longer than the request timeout, so that it passes only on a node that is paused or starting.
const REPLY_TIMEOUT: Duration = Duration::from_secs(5);
const RECONNECT_DELAY: Duration = Duration::from_millis(50);

/// Clients of one kind, and the checks on what they saw.
pub trait Workload: Sync {
    fn prepare(&self, client: &mut Client);
    /// How many workers it has on each node.
    fn roles(&self) -> usize;
    fn step(&self, role: usize, worker: &mut Worker);
    /// How often it has done its whole job so far, such as to pass on a message.
    fn successes(&self) -> usize;
    /// Panics at any violation, and otherwise sums up what it checked.
    fn check(&self, cluster: &Cluster) -> String;
}

#[derive(Clone, Debug)]
pub enum Fate {
    Done(Value),
    /// It did not execute, and never will.
    Refused,
    Unknown,
}

pub struct Worker {
    pub id: u32,
    pub random: fastrand::Rng,
    /// A node of each shard. It uses the first.
    addresses: Vec<SocketAddr>,
    client: Option<Client>,
    started: Instant,
    tokens: u64,
    /// How many of its calls have been answered in full.
    pub answered: Arc<AtomicUsize>,
}

impl Worker {
    pub fn new(id: u32, addresses: Vec<SocketAddr>, seed: u64, started: Instant) -> Self {
        let random = fastrand::Rng::with_seed(seed << 8 | u64::from(id));
        Self { id, random, addresses, client: None, started, tokens: 0, answered: Arc::default() }
    }

    /// A word that no worker has used before.
    pub fn token(&mut self) -> String {
        self.tokens += 1;
        format!("{}.{}", self.id, self.tokens)
    }

    pub fn elapsed(&self) -> Duration {
        self.started.elapsed()
    }

    /// Keeps the load to what leaves the nodes some processor.
    pub fn pause(&mut self, max_ms: u64) {
        thread::sleep(Duration::from_millis(self.random.u64(..=max_ms)));
    }

    /// Sends lines of words as one pipeline. Returns each one's fate, and when all this happened.
    pub fn call(&mut self, lines: &[String]) -> (Vec<Fate>, Range<Duration>) {
        let start = self.elapsed();
        let fates = match self.client.take().or_else(|| self.connect()) {
            Some(client) => self.exchange(client, lines),
            None => vec![Fate::Refused; lines.len()],
        };
        let during = start..self.elapsed();
        if fates.iter().all(|fate| matches!(fate, Fate::Done(_))) {
            self.answered.fetch_add(1, Ordering::Relaxed);
        } else {
            thread::sleep(RECONNECT_DELAY);
        }
        (fates, during)
    }

    pub fn call_one(&mut self, line: String) -> (Fate, Range<Duration>) {
        let (mut fates, during) = self.call(&[line]);
        (fates.remove(0), during)
    }

    /// Sends lines between `MULTI` and `EXEC`, and returns the fate of that.
    pub fn transact(&mut self, lines: &[String]) -> (Fate, Range<Duration>) {
        let (mut fates, during) = self.call(&[&["MULTI".into()], lines, &["EXEC".into()]].concat());
        (fates.pop().unwrap(), during)
    }

    /// Whether the next call will use the same connection as the last.
    pub fn is_connected(&self) -> bool {
        self.client.is_some()
    }

    pub fn hang_up(&mut self) {
        self.client = None;
    }

    /// Turns to the other shard if `reply` is a redirection, and returns whether it is.
    pub fn follow(&mut self, reply: &Value) -> bool {
        let is_moved = self.addresses.len() > 1 && moved_to(reply).is_some();
        self.addresses.rotate_left(is_moved.into());
        is_moved
    }

    /// A connection of the caller's own, to this worker's node.
    pub fn connect(&self) -> Option<Client> {
        let mut client = Client::try_connect(self.addresses[0]).ok()?;
        client.set_timeout(REPLY_TIMEOUT);
        Some(client)
    }

    fn exchange(&mut self, mut client: Client, lines: &[String]) -> Vec<Fate> {
        // The last reply shows whether the others were matched with the right commands.
        let marker = self.token();
        let mut frames = Vec::new();
        for line in lines.iter().chain([&format!("ECHO {marker}")]) {
            frames.extend_from_slice(Request::new(&line.split(' ').collect::<Vec<_>>()).frame());
        }
        let (mut fates, mut was_moved) = (Vec::new(), false);
        if client.try_send_raw(&frames).is_ok() {
            for line in lines {
                let Ok(reply) = client.try_receive() else { break };
                was_moved = was_moved || self.follow(&reply);
                let was_refused = fates.iter().any(|fate| matches!(fate, Fate::Refused));
                fates.push(fate_of(line, reply, was_moved, was_refused));
            }
        }
        if fates.len() == lines.len()
            && let Ok(echo) = client.try_receive()
        {
            assert_eq!(echo.text(), marker, "replies are out of step");
            self.client = Some(client).filter(|_| !was_moved);
        }
        fates.resize(lines.len(), Fate::Unknown);
        fates
    }
}

fn fate_of(line: &str, reply: Value, was_moved: bool, was_refused: bool) -> Fate {
    let Value::Error(_) = reply else { return Fate::Done(reply) };
    match reply.error().split(' ').next() {
        Some("CLUSTERDOWN") => Fate::Refused,
        Some("OOM")
            if ["SET", "XADD", "RPUSH", "ZADD", "SADD", "INCR", "EVAL", "FCALL", "MQ.SCHEDULE"]
                .iter()
                .any(|it| line.starts_with(it)) =>
        {
            Fate::Refused
        }
        Some("EXECABORT") if reply.error().contains("OOM") => Fate::Refused,
        Some("MOVED" | "EXECABORT") if was_moved => Fate::Refused,
        // A node needs a majority to say where a queued command's slot has gone.
        Some("EXECABORT") if was_refused => Fate::Refused,
        Some("TIMEOUT") => Fate::Unknown,
        _ => panic!("{line:.60} got {reply}"),
    }
}

/// A stream id, in a form that sorts.
pub type Id = (u64, u64);

pub fn id_of(reply: &Value) -> Id {
    let (time, sequence) = reply.text().split_once('-').unwrap();
    (time.parse().unwrap(), sequence.parse().unwrap())
}

/// The reply to a read, which must be the same on every node.
pub fn agreed(cluster: &Cluster, line: &str) -> Value {
    let replies: Vec<Value> = cluster.nodes.iter().map(|node| node.client().run(line)).collect();
    assert!(replies.iter().all(|reply| *reply == replies[0]), "the nodes differ on {line}");
    replies[0].clone()
}

/// A whole stream, which must be the same on every node.
pub fn agreed_entries(cluster: &Cluster, key: &str) -> Vec<Value> {
    let mut copies = cluster.nodes.iter().map(|node| {
        let (mut client, mut entries) = (node.client(), Vec::<Value>::new());
        loop {
            let after = entries.last().map_or("0-0", |entry| entry.items()[0].text());
            let page = client.run(&format!("XRANGE {key} ({after} + COUNT 500"));
            if page.items().is_empty() {
                assert_eq!(client.run(&format!("XLEN {key}")).integer(), entries.len() as i64);
                return entries;
            }
            entries.extend_from_slice(page.items());
        }
    });
    let first = copies.next().unwrap();
    assert!(copies.all(|copy| copy == first), "the nodes differ on {key}");
    first
}
