//! A heavy client on each node: long pipelines, slow scripts, commands of many elements, and
//! messages that are larger than the nodes' pools. The other workloads must not notice it.

use std::collections::BTreeSet;
use std::sync::Mutex;

use testkit::{Client, Cluster, Value, ValueExt};

use crate::worker::{Fate, Worker, Workload, agreed};

const MEMBERS: i64 = 5000;
const SLOW_SCRIPT: &str = "redis.call('INCR','turns')for\t_=1,1e6\tdo\tend";

#[derive(Default)]
pub struct Heavy(Mutex<History>);

#[derive(Default)]
struct History {
    /// Increments of `turns` that were acknowledged, and that may have happened.
    turns: (i64, i64),
    pushed: BTreeSet<String>,
    popped: BTreeSet<String>,
    unknown_pops: usize,
    steps: usize,
}

impl Workload for Heavy {
    fn prepare(&self, _: &mut Client) {}

    fn roles(&self) -> usize {
        1
    }

    fn step(&self, _: usize, worker: &mut Worker) {
        match worker.random.u8(..4) {
            0 => self.count(worker, vec!["INCR turns".into(); 500]),
            1 => self.count(worker, vec![format!("EVAL {SLOW_SCRIPT} 1 turns"); 10]),
            2 => fill_set(worker),
            _ => self.pass_message(worker),
        }
        self.0.lock().unwrap().steps += 1;
        worker.pause(1500);
    }

    fn successes(&self) -> usize {
        self.0.lock().unwrap().steps
    }

    fn check(&self, cluster: &Cluster) -> String {
        let History { turns: (done, unknown), pushed, popped, unknown_pops, .. } =
            &*self.0.lock().unwrap();
        let turns = cluster.client(0).run("INCRBY turns 0").integer();
        assert!((*done..=done + unknown).contains(&turns), "{turns} of {done} + {unknown} turns");
        let left = agreed(cluster, "LRANGE parcels 0 -1");
        let left = BTreeSet::from_iter(left.items().iter().map(token_of));
        assert!(left.is_disjoint(popped), "a large message came out twice");
        let missing =
            pushed.iter().filter(|it| !left.contains(*it) && !popped.contains(*it)).count();
        assert!(missing <= *unknown_pops, "{missing} large messages are gone");
        format!("{turns} pipelined writes, {} large messages", popped.len())
    }
}

impl Heavy {
    fn count(&self, worker: &mut Worker, lines: Vec<String>) {
        let (fates, _) = worker.call(&lines);
        let (done, unknown) = &mut self.0.lock().unwrap().turns;
        *done += fates.iter().filter(|fate| matches!(fate, Fate::Done(_))).count() as i64;
        *unknown += fates.iter().filter(|fate| matches!(fate, Fate::Unknown)).count() as i64;
    }

    fn pass_message(&self, worker: &mut Worker) {
        let (token, bytes) = (worker.token(), worker.random.usize(200_000..1_500_000));
        let message = format!("{token};").repeat(bytes / (token.len() + 1));
        let (fates, _) = worker.call(&[format!("RPUSH parcels {message}"), "LPOP parcels".into()]);
        let mut history = self.0.lock().unwrap();
        history.pushed.extend(matches!(fates[0], Fate::Done(_)).then_some(token));
        match &fates[1] {
            Fate::Done(message @ Value::Bulk(_)) => {
                assert!(history.popped.insert(token_of(message)), "a large message came twice");
            }
            Fate::Done(_) | Fate::Refused => {}
            Fate::Unknown => history.unknown_pops += 1,
        }
    }
}

/// A command of many elements happens whole or not at all.
fn fill_set(worker: &mut Worker) {
    let (key, token) = (format!("members{}", worker.id), worker.token());
    let members = String::from_iter((0..MEMBERS).map(|number| format!(" {token}.{number}")));
    let lines = [format!("SADD {key}{members}"), format!("SCARD {key}"), format!("DEL {key}")];
    if let Fate::Done(count) = &worker.call(&lines).0[1] {
        assert_eq!(count.integer() % MEMBERS, 0);
    }
}

/// Checks that a message is its token, over and over.
fn token_of(message: &Value) -> String {
    let mut pieces = message.text().split_terminator(';');
    let token = pieces.next().unwrap();
    assert!(message.text().len() > 190_000 && pieces.all(|it| it == token), "{token} is damaged");
    token.to_owned()
}
