//! Producers and a consumer group on one stream, with a janitor that claims what was dropped.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::sync::Mutex;
use std::time::{Duration, SystemTime};

use testkit::{Client, Cluster, Value, ValueExt};

use crate::worker::{Fate, Id, Worker, Workload, agreed_entries, id_of};

/// How far an id's time may be from the true time, whatever one node's clock says.
const MAX_ID_SKEW_MS: u64 = 60_000;

#[derive(Default)]
pub struct Queue {
    history: Mutex<History>,
}

#[derive(Default)]
struct History {
    /// By token.
    adds: BTreeMap<String, (Fate, Range<Duration>)>,
    /// The token that each entry had, whenever anyone read it.
    seen: Vec<(Id, String)>,
    delivered_as_new: Vec<Id>,
    /// With the moment when the claim began.
    claimed: Vec<(Id, Duration)>,
    /// With the moment by which the acknowledgement was confirmed, and whether it was the first.
    acknowledged: Vec<(Id, Duration, bool)>,
}

impl Workload for Queue {
    fn prepare(&self, client: &mut Client) {
        assert_eq!(client.run("XGROUP CREATE queue group 0 MKSTREAM").text(), "OK");
    }

    fn roles(&self) -> usize {
        3
    }

    fn step(&self, role: usize, worker: &mut Worker) {
        match role {
            0 => self.produce(worker),
            1 => self.consume(worker),
            _ if worker.random.bool() => self.claim(worker),
            _ => self.replay(worker),
        }
    }

    fn successes(&self) -> usize {
        let history = self.history.lock().unwrap();
        history.delivered_as_new.len().min(history.acknowledged.len())
    }

    fn check(&self, cluster: &Cluster) -> String {
        let history = self.history.lock().unwrap();
        let entries: Vec<_> = agreed_entries(cluster, "queue").iter().map(read_entry).collect();
        history.check_entries(&entries);
        history.check_deliveries(&entries, cluster);
        let count =
            |wanted: fn(&Fate) -> bool| history.adds.values().filter(|it| wanted(&it.0)).count();
        format!(
            "{} adds acknowledged, {} refused, {} unknown; {} delivered, {} claimed",
            count(|fate| matches!(fate, Fate::Done(_))),
            count(|fate| matches!(fate, Fate::Refused)),
            count(|fate| matches!(fate, Fate::Unknown)),
            history.delivered_as_new.len(),
            history.claimed.len(),
        )
    }
}

impl Queue {
    fn produce(&self, worker: &mut Worker) {
        let tokens: Vec<String> = (0..worker.random.usize(1..8)).map(|_| worker.token()).collect();
        let add = |token: &String| format!("XADD queue * token {token} body {}", body_of(token));
        let (fates, during) = worker.call(&tokens.iter().map(add).collect::<Vec<_>>());
        let adds =
            tokens.into_iter().zip(fates).map(|(token, fate)| (token, (fate, during.clone())));
        self.history.lock().unwrap().adds.extend(adds);
        worker.pause(30);
    }

    fn consume(&self, worker: &mut Worker) {
        let block = ["", "BLOCK 5 ", "BLOCK 500 "][worker.random.usize(..3)];
        let read = format!("XREADGROUP GROUP group c{} COUNT 20 {block}STREAMS queue >", worker.id);
        if let (Fate::Done(Value::Array(streams)), _) = worker.call_one(read) {
            let ids = self.note_seen(&streams[0].items()[1]);
            self.history.lock().unwrap().delivered_as_new.extend(&ids);
            // Some are left for the janitor.
            if worker.random.u8(..10) > 0 {
                self.acknowledge(worker, &ids);
            }
        }
        worker.pause(10);
    }

    fn claim(&self, worker: &mut Worker) {
        let claim = format!("XAUTOCLAIM queue group janitor{} 300 0 COUNT 30", worker.id);
        if let (Fate::Done(reply), during) = worker.call_one(claim) {
            let ids = self.note_seen(&reply.items()[1]);
            self.history.lock().unwrap().claimed.extend(ids.iter().map(|id| (*id, during.start)));
            self.acknowledge(worker, &ids);
        }
        worker.pause(100);
    }

    /// Reads old entries, which is what finds damage in the state's files.
    fn replay(&self, worker: &mut Worker) {
        let from = true_time_ms() - worker.random.u64(..=worker.elapsed().as_millis() as u64);
        if let (Fate::Done(entries), _) =
            worker.call_one(format!("XRANGE queue {from} + COUNT 100"))
        {
            self.note_seen(&entries);
        }
        worker.pause(100);
    }

    fn acknowledge(&self, worker: &mut Worker, ids: &[Id]) {
        let acks: Vec<_> =
            ids.iter().map(|(ms, seq)| format!("XACK queue group {ms}-{seq}")).collect();
        let (fates, during) = worker.call(&acks);
        let mut history = self.history.lock().unwrap();
        for (id, fate) in ids.iter().zip(fates) {
            if let Fate::Done(count) = fate {
                history.acknowledged.push((*id, during.end, count.integer() == 1));
            }
        }
    }

    fn note_seen(&self, entries: &Value) -> Vec<Id> {
        let entries: Vec<_> = entries.items().iter().map(read_entry).collect();
        let ids = entries.iter().map(|(id, _)| *id).collect();
        self.history.lock().unwrap().seen.extend(entries);
        ids
    }
}

impl History {
    fn check_entries(&self, entries: &[(Id, String)]) {
        assert!(entries.is_sorted_by(|a, b| a.0 < b.0), "the ids are out of order");
        let mut stored = BTreeMap::new();
        let mut latest_start = Duration::ZERO;
        for (id, token) in entries {
            assert_eq!(stored.insert(token, *id), None, "{token} was added twice");
            let (fate, during) =
                self.adds.get(token).unwrap_or_else(|| panic!("no one added {token}"));
            assert!(!matches!(fate, Fate::Refused), "{token} was refused, yet it is there");
            if let Fate::Done(_) = fate {
                assert!(during.end >= latest_start, "{token} comes after an entry added later");
            }
            latest_start = latest_start.max(during.start);
        }
        for (token, (fate, _)) in &self.adds {
            if let Fate::Done(id) = fate {
                assert_eq!(
                    stored.get(token),
                    Some(&id_of(id)),
                    "{token} was acknowledged, then lost"
                );
            }
        }
        for (id, token) in &self.seen {
            assert_eq!(stored.get(token), Some(id), "{token} was read, then lost");
        }

        let now = true_time_ms();
        let sane = now - latest_start.as_millis() as u64 - MAX_ID_SKEW_MS..now + MAX_ID_SKEW_MS;
        assert!(
            entries.iter().all(|((ms, _), _)| sane.contains(ms)),
            "an id follows a wrong clock"
        );
    }

    fn check_deliveries(&self, entries: &[(Id, String)], cluster: &Cluster) {
        let mut received = BTreeSet::new();
        for id in &self.delivered_as_new {
            assert!(received.insert(*id), "{id:?} was delivered as new twice");
        }
        let (mut acknowledged_at, mut counted) = (BTreeMap::new(), BTreeSet::new());
        for &(id, at, first) in &self.acknowledged {
            acknowledged_at
                .entry(id)
                .and_modify(|it: &mut Duration| *it = at.min(*it))
                .or_insert(at);
            assert!(
                !first || counted.insert(id),
                "{id:?} was pending again after its acknowledgement"
            );
        }
        for (id, began) in &self.claimed {
            let came_back = acknowledged_at.get(id).is_some_and(|at| at < began);
            assert!(!came_back, "{id:?} was claimed after its acknowledgement");
            received.insert(*id);
        }

        let (pending, cursor) = group_state(&mut cluster.client(0));
        for node in &cluster.nodes {
            assert!(
                group_state(&mut node.client()) == (pending.clone(), cursor),
                "the nodes differ on the group"
            );
        }
        assert!(received.last().is_none_or(|last| *last <= cursor), "the cursor went back");
        for (id, _) in entries.iter().filter(|(id, _)| *id <= cursor) {
            let is_pending = pending.contains(id);
            assert!(
                is_pending || received.contains(id),
                "{id:?} reached no one, and is not pending"
            );
            assert!(!(is_pending && acknowledged_at.contains_key(id)), "{id:?} came back");
        }
    }
}

fn group_state(client: &mut Client) -> (BTreeSet<Id>, Id) {
    let pending = client.run("XPENDING queue group - + 1000000");
    let pending = pending.items().iter().map(|row| id_of(&row.items()[0])).collect();
    (pending, id_of(client.run("XINFO GROUPS queue").items()[0].field("last-delivered-id")))
}

/// An entry's id and token, once its body has been checked.
fn read_entry(entry: &Value) -> (Id, String) {
    let (id, fields) = (id_of(&entry.items()[0]), &entry.items()[1]);
    let token = fields.field("token").text();
    assert!(fields.field("body").text() == body_of(token), "the body of {id:?} has changed");
    (id, token.to_owned())
}

/// Noise, so that the files grow and snapshots are needed. Now and then a long stretch of it.
fn body_of(token: &str) -> String {
    let seed =
        token.bytes().fold(0u64, |seed, byte| seed.wrapping_mul(131) + u64::from(byte) % 128);
    let mut random = fastrand::Rng::with_seed(seed);
    let length = if random.u8(..100) == 0 { 30_000 } else { random.usize(1..300) };
    (0..length).map(|_| random.alphanumeric()).collect()
}

fn true_time_ms() -> u64 {
    SystemTime::UNIX_EPOCH.elapsed().unwrap().as_millis() as u64
}
