//! Work queues on a list and on a sorted set: each element that is pushed is popped once.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Mutex;

use testkit::{Client, Cluster, Value, ValueExt};

use crate::worker::{Fate, Worker, Workload, agreed};

#[derive(Default)]
pub struct Pops(Mutex<History>);

#[derive(Default)]
struct History {
    pushes: BTreeMap<String, Fate>,
    acknowledged: usize,
    popped: Vec<String>,
    /// Pops whose client never learned their outcome. Each may have taken one element.
    unknown_pops: usize,
}

impl Workload for Pops {
    fn prepare(&self, _: &mut Client) {}

    fn roles(&self) -> usize {
        2
    }

    fn step(&self, role: usize, worker: &mut Worker) {
        if role == 0 { self.push(worker) } else { self.pop(worker) }
    }

    fn successes(&self) -> usize {
        self.0.lock().unwrap().popped.len()
    }

    fn check(&self, cluster: &Cluster) -> String {
        let History { pushes, acknowledged, popped, unknown_pops } = &*self.0.lock().unwrap();
        let left = ["LRANGE jobs 0 -1", "ZRANGE ranked 0 -1"].map(|line| agreed(cluster, line));
        let left = left.iter().flat_map(Value::items).map(Value::text);
        let mut found = BTreeSet::new();
        for token in popped.iter().map(String::as_str).chain(left) {
            assert!(found.insert(token), "{token} was pushed once, and came out twice");
            assert!(matches!(pushes[token], Fate::Done(_) | Fate::Unknown), "{token} was refused");
        }
        let is_missing = |(token, fate): &(&String, &Fate)| {
            matches!(fate, Fate::Done(_)) && !found.contains(token.as_str())
        };
        let missing = pushes.iter().filter(is_missing).count();
        assert!(
            missing <= *unknown_pops,
            "{missing} elements are gone, after {unknown_pops} unknown pops"
        );
        format!(
            "{acknowledged} pushes, {} pops, {missing} of {unknown_pops} unknown pops took one",
            popped.len()
        )
    }
}

impl Pops {
    fn push(&self, worker: &mut Worker) {
        let token = worker.token();
        let line = match worker.random.bool() {
            true => format!("RPUSH jobs {token}"),
            false => format!("ZADD ranked {} {token}", worker.random.u8(..)),
        };
        let (fate, _) = worker.call_one(line);
        let mut history = self.0.lock().unwrap();
        history.acknowledged += usize::from(matches!(fate, Fate::Done(_)));
        history.pushes.insert(token, fate);
        drop(history);
        worker.pause(60);
    }

    fn pop(&self, worker: &mut Worker) {
        // Each with where the element is in its reply.
        let pops = [
            ("LPOP jobs 1", 0),
            ("BRPOP jobs 0.2", 1),
            ("ZPOPMIN ranked", 0),
            ("BZPOPMAX ranked 0.2", 1),
        ];
        let (line, place) = worker.random.choice(pops).unwrap();
        match worker.call_one(line.into()).0 {
            Fate::Done(Value::Array(items)) => {
                self.0
                    .lock()
                    .unwrap()
                    .popped
                    .extend(items.get(place).map(|it| it.text().to_owned()));
            }
            Fate::Done(_) | Fate::Refused => {}
            Fate::Unknown => self.0.lock().unwrap().unknown_pops += 1,
        }
        worker.pause(20);
    }
}
