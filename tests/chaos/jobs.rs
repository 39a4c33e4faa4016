//! A queue that the broker looks after, with workers that know only `XREADGROUP` and `XACK`, and
//! that die at random. Some jobs are scheduled, and some kill every worker that takes them.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Mutex;

use testkit::{Client, Cluster, Value, ValueExt, wait_until};

use crate::worker::{Fate, Id, Worker, Workload, agreed, agreed_entries, id_of};

const MAX_DELIVERIES: usize = 3;

#[derive(Default)]
pub struct Jobs {
    history: Mutex<History>,
}

#[derive(Default)]
struct History {
    /// By token. The reply is an id or a handle, and either has the earliest time of its entry.
    sent: BTreeMap<String, Fate>,
    /// What became of cancelling a token.
    cancels: BTreeMap<String, Fate>,
    /// The token of each delivery.
    deliveries: Vec<(Id, String)>,
    acknowledged: BTreeSet<Id>,
    perhaps_acknowledged: BTreeSet<Id>,
    /// How often each worker has died.
    deaths: BTreeMap<u32, usize>,
}

impl Workload for Jobs {
    fn prepare(&self, client: &mut Client) {
        for line in [
            "XGROUP CREATE tasks workers 0 MKSTREAM",
            "MQ.POLICY tasks workers ACKWAIT 200 BACKOFF 500 CONSUMERTTL 500",
            &format!(
                "MQ.POLICY tasks workers MAXDELIVER {MAX_DELIVERIES} DEADLETTER {{tasks}}:dead"
            ),
            "MQ.RETENTION tasks ACKED",
        ] {
            assert_eq!(client.run(line).text(), "OK");
        }
    }

    fn roles(&self) -> usize {
        2
    }

    fn step(&self, role: usize, worker: &mut Worker) {
        if role == 0 { self.produce(worker) } else { self.work(worker) }
    }

    fn successes(&self) -> usize {
        self.history.lock().unwrap().acknowledged.len()
    }

    fn check(&self, cluster: &Cluster) -> String {
        let mut history = self.history.lock().unwrap();
        history.drain(&mut cluster.client(0));
        let dead = agreed_entries(cluster, "{tasks}:dead");
        let tokens = history.check_outcomes(&dead);
        let added = agreed(cluster, "XINFO STREAM tasks").field("entries-added").integer();
        assert_eq!(added, tokens.len() as i64, "a job was neither acknowledged nor a dead letter");
        history.check_arrivals(&tokens);
        format!(
            "{added} jobs in {} deliveries, {} dead letters, {} cancelled, {} workers died",
            history.deliveries.len(),
            dead.len(),
            history.cancels.len(),
            history.deaths.values().sum::<usize>(),
        )
    }
}

impl Jobs {
    fn produce(&self, worker: &mut Worker) {
        let token = worker.token() + if worker.random.u8(..15) == 0 { "!" } else { "" };
        let (is_scheduled, delay) = (worker.random.u8(..4) > 0, worker.random.u64(..1500));
        let (fate, _) = worker.call_one(match is_scheduled {
            true => format!("MQ.SCHEDULE tasks IN {delay} token {token}"),
            false => format!("XADD tasks * token {token}"),
        });
        self.history.lock().unwrap().sent.insert(token.clone(), fate.clone());
        worker.pause(60);
        if let Fate::Done(handle) = fate
            && is_scheduled
            && worker.random.u8(..8) == 0
        {
            let (fate, _) = worker.call_one(format!("MQ.CANCEL tasks {}", handle.text()));
            self.history.lock().unwrap().cancels.insert(token, fate);
        }
    }

    fn work(&self, worker: &mut Worker) {
        let life = self.history.lock().unwrap().deaths.get(&worker.id).copied().unwrap_or(0);
        let name = format!("w{}.{life}", worker.id);
        let read = format!("XREADGROUP GROUP workers {name} COUNT 3 BLOCK 300 STREAMS tasks >");
        let (Fate::Done(reply), _) = worker.call_one(read) else { return };
        let jobs = self.history.lock().unwrap().note_deliveries(&reply);
        for (id @ (ms, seq), token) in jobs {
            if token.ends_with('!') || worker.random.u8(..10) == 0 {
                *self.history.lock().unwrap().deaths.entry(worker.id).or_default() += 1;
                return worker.hang_up();
            }
            // Some are so slow that their acknowledgement races with the timeout.
            let slowest = if worker.random.u8(..30) == 0 { 600 } else { 5 };
            worker.pause(slowest);
            let (fate, _) = worker.call_one(format!("XACK tasks workers {ms}-{seq}"));
            self.history.lock().unwrap().note_acknowledgement(id, fate);
        }
    }
}

impl History {
    fn note_deliveries(&mut self, reply: &Value) -> Vec<(Id, String)> {
        let Value::Array(streams) = reply else { return Vec::new() };
        let job = |entry: &[Value]| (id_of(&entry[0]), entry[1].field("token").text().to_owned());
        let jobs: Vec<_> = streams[0].items()[1].items().iter().map(|it| job(it.items())).collect();
        self.deliveries.extend(jobs.clone());
        jobs
    }

    fn note_acknowledgement(&mut self, id: Id, fate: Fate) {
        match fate {
            Fate::Done(Value::Integer(1)) => {
                assert!(self.acknowledged.insert(id), "{id:?} was acknowledged twice");
            }
            Fate::Unknown => _ = self.perhaps_acknowledged.insert(id),
            Fate::Done(_) | Fate::Refused => {}
        }
    }

    /// Finishes all but the poison, and leaves the rest to the broker.
    fn drain(&mut self, client: &mut Client) {
        wait_until("no job is left", || {
            let reply = client.run("XREADGROUP GROUP workers last STREAMS tasks >");
            for (id @ (ms, seq), token) in self.note_deliveries(&reply) {
                if !token.ends_with('!') {
                    let reply = client.run(&format!("XACK tasks workers {ms}-{seq}"));
                    self.note_acknowledgement(id, Fate::Done(reply));
                }
            }
            client.run("MQ.SCHEDULED tasks COUNT 1").items().is_empty()
                && client.run("XLEN tasks").integer() == 0
        });
        assert_eq!(client.run("XPENDING tasks workers").items()[0].integer(), 0);
        wait_until("the dead workers are forgotten", || {
            client.run("XINFO CONSUMERS tasks workers").items().is_empty()
        });
    }

    /// Returns the token of every entry that is known to have been.
    fn check_outcomes(&self, letters: &[Value]) -> BTreeMap<Id, String> {
        let (mut tokens, mut counts) = (BTreeMap::new(), BTreeMap::<Id, usize>::new());
        let mut note = |id: Id, token: &str| {
            assert_eq!(tokens.entry(id).or_insert_with(|| token.to_owned()), token);
        };
        for (id, token) in &self.deliveries {
            note(*id, token);
            *counts.entry(*id).or_default() += 1;
        }
        assert!(counts.values().all(|count| *count <= MAX_DELIVERIES), "delivered too often");

        let mut dead = BTreeSet::new();
        for fields in letters.iter().map(|letter| &letter.items()[1]) {
            let id = id_of(fields.field("mq.id"));
            note(id, fields.field("token").text());
            assert_eq!(fields.field("mq.deliveries").text(), MAX_DELIVERIES.to_string());
            assert!(dead.insert(id), "{id:?} is a dead letter twice");
            assert!(!self.acknowledged.contains(&id), "{id:?} is both done and dead");
        }
        for id in tokens.keys() {
            let sets = [&dead, &self.acknowledged, &self.perhaps_acknowledged];
            assert!(sets.iter().any(|set| set.contains(id)), "{id:?} is neither done nor dead");
        }
        tokens
    }

    fn check_arrivals(&self, tokens: &BTreeMap<Id, String>) {
        let mut arrived = BTreeMap::new();
        for (id, token) in tokens {
            assert!(self.sent.contains_key(token), "no one sent {token}");
            assert_eq!(arrived.insert(token, id), None, "{token} arrived twice");
        }
        for (token, fate) in &self.sent {
            match (fate, self.cancels.get(token), arrived.get(token)) {
                (Fate::Refused, _, Some(_)) => panic!("{token} was refused, yet it arrived"),
                (_, Some(Fate::Done(Value::Integer(1))), id) => {
                    assert_eq!(id, None, "{token} was cancelled, yet it arrived");
                }
                (Fate::Done(reply), _, Some(id)) => {
                    assert!(id.0 >= id_of(reply).0, "{token} arrived early");
                }
                (_, Some(Fate::Unknown), _) | (Fate::Refused | Fate::Unknown, ..) => {}
                (Fate::Done(_), _, None) => panic!("{token} never arrived"),
            }
        }
    }
}
