//! A client that caches a key is told when it changes, or else loses its connection.
//!
//! Each key is read once and changed once, so a later change cannot make up for a missed one.

use std::collections::BTreeMap;
use std::io::ErrorKind;
use std::sync::Mutex;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use testkit::{Client, Cluster, PATIENCE, Value, ValueExt};

use crate::worker::{Fate, Worker, Workload};

/// How long a client keeps a key that nobody changes.
const LIFETIME: Duration = Duration::from_secs(3);

#[derive(Default)]
pub struct Caches {
    /// The keys that clients hold, and when a change to each was acknowledged.
    held: Mutex<BTreeMap<String, Option<Instant>>>,
    told: AtomicUsize,
    closed: AtomicUsize,
}

impl Workload for Caches {
    fn prepare(&self, _: &mut Client) {}

    fn roles(&self) -> usize {
        2
    }

    fn step(&self, role: usize, worker: &mut Worker) {
        worker.pause(300);
        if role == 0 {
            return self.change_one(worker);
        }
        let key = format!("{{prices}}{}", worker.token());
        // A client may also cache that a key is missing.
        if worker.random.bool() {
            worker.call_one(format!("SET {key} old"));
        }
        if let Some(client) = read_and_track(worker, &key) {
            self.held.lock().unwrap().insert(key.clone(), None);
            self.hold(client, &key);
            self.held.lock().unwrap().remove(&key);
        }
    }

    fn successes(&self) -> usize {
        self.told.load(Relaxed)
    }

    fn check(&self, _: &Cluster) -> String {
        let [told, closed] = [&self.told, &self.closed].map(|it| it.load(Relaxed));
        format!("{told} cached keys invalidated, {closed} caches closed")
    }
}

impl Caches {
    /// Changes a key that a client of any node holds.
    fn change_one(&self, worker: &mut Worker) {
        let held = self.held.lock().unwrap().clone();
        let unchanged = Vec::from_iter(held.iter().filter(|(_, changed)| changed.is_none()));
        if let Some((key, _)) = worker.random.choice(unchanged)
            && let (Fate::Done(_), _) = worker.call_one(format!("SET {key} new"))
            && let Some(changed) = self.held.lock().unwrap().get_mut(key)
        {
            *changed = Some(Instant::now());
        }
    }

    fn hold(&self, mut client: Client, key: &str) {
        let read = Instant::now();
        client.set_timeout(Duration::from_millis(100));
        let outcome = loop {
            match client.try_receive() {
                Ok(push) => {
                    let keys = &push.items()[1];
                    assert!(keys.is_null() || keys.items()[0].text() == key, "{key} got {push}");
                    break &self.told;
                }
                Err(error) if error.kind() == ErrorKind::WouldBlock => {}
                Err(_) => break &self.closed,
            }
            let changed = self.held.lock().unwrap()[key];
            match changed {
                Some(changed) => assert!(changed.elapsed() < PATIENCE, "{key} is stale in a cache"),
                None if read.elapsed() > LIFETIME => return,
                None => {}
            }
        };
        outcome.fetch_add(1, Relaxed);
    }
}

fn read_and_track(worker: &mut Worker, key: &str) -> Option<Client> {
    let mut client = worker.connect()?;
    for line in ["HELLO 3", "CLIENT TRACKING ON", &format!("GET {key}")] {
        let reply = client.try_run(line).ok()?;
        worker.follow(&reply);
        // An invalidation that overtakes the reply leaves nothing to cache.
        if matches!(reply, Value::Error(_) | Value::Push(_)) {
            return None;
        }
    }
    worker.answered.fetch_add(1, Relaxed);
    Some(client)
}
