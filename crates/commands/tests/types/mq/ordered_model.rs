//! Random work on an ordered group, against a plain map in which each message's turn is found by a
//! search. Every delivery must be in turn, and an empty reply must mean that no message's turn has come.

use std::collections::BTreeMap;

use commands::Millis;
use fastrand::Rng;
use resp::Value;

use super::replies::{Id, entries, id_of, string, text};
use crate::node::{Node, items};

const SEEDS: u64 = 6;
const STEPS: usize = 400;
const ACK_WAIT: u64 = 200;
const RETRY_DELAY: u64 = 30;
const MAX_DELIVERIES: u64 = 3;

#[derive(Clone, Copy, Debug, PartialEq)]
enum State {
    /// Unread or held.
    Waiting,
    Out {
        until: u64,
    },
    Retry {
        from: u64,
        timed_out: bool,
    },
}

#[derive(Clone, Copy, Debug)]
struct Message {
    /// Zero stands for a message without the field.
    key: u64,
    state: State,
    deliveries: u64,
    is_replayed: bool,
}

struct Model {
    node: Node,
    random: Rng,
    unfinished: BTreeMap<Id, Message>,
    /// With each one's key and reason.
    dead: BTreeMap<Id, (u64, &'static str)>,
    max_pending: usize,
    ttl: u64,
    is_paused: bool,
}

#[test]
fn each_key_goes_in_order_and_none_waits_without_cause() {
    for seed in 0..SEEDS {
        println!("seed {seed}");
        let mut model = Model::new(seed);
        for _ in 0..STEPS {
            model.change();
            model.pass(0);
            if model.random.u8(..6) == 0 {
                model.node.apply();
            }
            model.check();
        }
        model.drain();
    }
}

impl Model {
    fn new(seed: u64) -> Self {
        let (node, random, (unfinished, dead)) =
            (Node::new(), Rng::with_seed(seed), Default::default());
        let mut model =
            Self { node, random, unfinished, dead, max_pending: 0, ttl: 0, is_paused: false };
        model.ok("MQ.RULE s ACKED");
        model.ok("XGROUP CREATE s g 0 MKSTREAM");
        model.set_policy();
        model
    }

    #[track_caller]
    fn ok(&mut self, line: &str) -> Value {
        let reply = self.node.run(line);
        assert!(!matches!(reply, Value::Error(_)), "{line}: {reply}");
        reply
    }

    fn change(&mut self) {
        match self.random.usize(..100) {
            0..15 => self.append(),
            15..45 => _ = self.read(),
            45..65 => self.acknowledge(),
            65..75 => self.give_back(),
            75..79 => self.replay(),
            79..83 => self.delete(),
            83..86 => self.set_policy(),
            86..89 => self.pause_or_resume(),
            89 => self.purge(),
            _ => {
                let ms = self.random.u64(..300);
                self.pass(ms);
            }
        }
    }

    /// Now and then there are more behind one key than one read passes over.
    fn append(&mut self) {
        let hot = if self.random.u8(..30) == 0 { 600 } else { 0 };
        for number in 0..hot + self.random.usize(1..10) {
            let key = if number < hot { 1 } else { self.random.u64(..6) };
            let field = if key == 0 { "other" } else { "k" };
            let id = id_of(&self.ok(&format!("XADD s * {field} {key}")));
            self.unfinished.insert(
                id,
                Message { key, state: State::Waiting, deliveries: 0, is_replayed: false },
            );
        }
    }

    fn count(&self, test: impl Fn(State) -> bool) -> usize {
        self.unfinished.values().filter(|it| test(it.state)).count()
    }

    /// The messages that a reader may get next.
    fn in_turn(&self) -> Vec<Id> {
        let pending = self.unfinished.values().filter(|it| it.state != State::Waiting);
        let mut taken_keys = Vec::from_iter(pending.map(|it| it.key));
        let has_room = taken_keys.len() < self.max_pending;
        let may_retry = self.count(|it| matches!(it, State::Out { .. })) < self.max_pending;
        let is_in_turn = |(_, it): &(_, &Message)| match it.state {
            State::Out { .. } => false,
            State::Retry { from, .. } => from <= self.node.now.0 && may_retry,
            State::Waiting if it.key != 0 && taken_keys.contains(&it.key) => false,
            State::Waiting => {
                taken_keys.push(it.key);
                has_room
            }
        };
        self.unfinished
            .iter()
            .filter(is_in_turn)
            .map(|(id, _)| *id)
            .filter(|_| !self.is_paused)
            .collect()
    }

    /// Returns whether it got anything.
    fn read(&mut self) -> bool {
        let line = format!(
            "XREADGROUP GROUP g w COUNT {} STREAMS s >",
            self.random.choice([1, 3, 50]).unwrap()
        );
        let words = Vec::from_iter(line.split(' ').map(str::as_bytes));
        let reply = (0..100).find_map(|_| self.node.execute(&words).reply.ok()).unwrap();
        let got = items(&reply).first().map(|it| entries(&items(it)[1])).unwrap_or_default();
        assert_eq!(got.is_empty(), self.in_turn().is_empty(), "{:?}", self.in_turn());
        for &(id, key) in &got {
            assert!(self.in_turn().contains(&id), "{id:?} is out of turn");
            let message = self.unfinished.get_mut(&id).unwrap();
            message.deliveries += 1;
            let has_timed_out = matches!(message.state, State::Retry { timed_out: true, .. });
            assert!(!(has_timed_out && message.deliveries == MAX_DELIVERIES) || got.len() == 1);
            assert_eq!(key, message.key);
            message.state = State::Out { until: self.node.now.0 + ACK_WAIT };
        }
        !got.is_empty()
    }

    fn some_pending(&mut self) -> Vec<Id> {
        let pending = self.unfinished.iter().filter(|(_, it)| it.state != State::Waiting);
        pending.map(|(id, _)| *id).filter(|_| self.random.bool()).collect()
    }

    fn acknowledge(&mut self) {
        let ids = self.some_pending();
        self.unfinished.retain(|id, _| !ids.contains(id));
        assert_eq!(
            self.ok(&format!("XACK s g 1-1 {}", text(&ids))),
            Value::Integer(ids.len() as i64)
        );
    }

    fn give_back(&mut self) {
        for id in self.some_pending() {
            let (option, delay) = self
                .random
                .choice([("", RETRY_DELAY), ("DELAY 0", 0), ("DELAY 90", 90), ("FATAL", 0)])
                .unwrap();
            assert_eq!(
                self.ok(&format!("MQ.NACK s g {} {option} REASON no", text(&[id]))),
                Value::Integer(1)
            );
            match option {
                "FATAL" => self.give_up(id, "no"),
                _ => self.retry(
                    id,
                    State::Retry { from: self.node.now.0 + delay, timed_out: false },
                    "no",
                ),
            }
        }
    }

    fn retry(&mut self, id: Id, state: State, reason: &'static str) {
        let message = self.unfinished.get_mut(&id).unwrap();
        message.state = state;
        if message.deliveries >= MAX_DELIVERIES {
            self.give_up(id, reason);
        }
    }

    fn give_up(&mut self, id: Id, reason: &'static str) {
        self.dead.insert(id, (self.unfinished.remove(&id).unwrap().key, reason));
    }

    fn replay(&mut self) {
        let letters = self.ok("XRANGE dead - +");
        let letters = items(&letters).iter().map(|letter| items(&items(letter)[1]));
        let found = letters.map(|words| {
            (id_of(&words[5]), (string(&words[1]).parse().unwrap(), string(&words[11])))
        });
        assert_eq!(BTreeMap::from_iter(found), self.dead);
        // A message without the field would get it as its second, where `entries` does not look.
        let new_key = (self.random.bool() && self.dead.values().all(|it| it.0 != 0))
            .then(|| self.random.u64(1..6));
        self.node.run(&format!(
            "MQ.REPLAY dead s g COUNT 10000 {}",
            new_key.map(|key| format!("SET k {key}")).unwrap_or_default()
        ));
        for (id, (key, _)) in std::mem::take(&mut self.dead) {
            let key = new_key.unwrap_or(key);
            self.unfinished.insert(
                id,
                Message { key, state: State::Waiting, deliveries: 0, is_replayed: true },
            );
        }
    }

    /// The next of each key must go before the deleted ones are acknowledged.
    fn delete(&mut self) {
        let Some(&chosen) = self.random.choice(self.unfinished.keys()) else { return };
        let (trims, id) = (self.random.bool(), text(&[chosen]));
        self.ok(&if trims { format!("XTRIM s MINID {id}") } else { format!("XDEL s {id}") });
        let goes = |id: &Id, it: &mut Message| {
            !it.is_replayed && if trims { *id < chosen } else { *id == chosen }
        };
        let gone = Vec::from_iter(self.unfinished.extract_if(.., goes).map(|(id, _)| id));
        (self.is_paused, self.max_pending) = (false, 1000);
        self.ok("MQ.RESUME s g");
        self.ok("MQ.POLICY s g MAXPENDING 1000");
        self.read();
        self.ok(&format!("XACK s g 1-1 {}", text(&gone)));
    }

    /// Another field in between makes the group sort all that it has anew.
    fn set_policy(&mut self) {
        self.max_pending = self.random.choice([2, 5, 1000]).unwrap();
        self.ttl = self.random.choice([500, 100_000]).unwrap();
        for field in ["j", "k"] {
            self.ok(&format!(
                "MQ.POLICY s g ACKWAIT {ACK_WAIT} RETRYDELAY {RETRY_DELAY} MAXDELIVER {MAX_DELIVERIES} \
                 DEADLETTER dead ORDERBY {field} MAXPENDING {} TTL {}",
                self.max_pending, self.ttl
            ));
        }
    }

    fn pause_or_resume(&mut self) {
        self.is_paused = self.random.u8(..3) == 0;
        self.ok(if self.is_paused { "MQ.PAUSE s g" } else { "MQ.RESUME s g" });
    }

    fn purge(&mut self) {
        assert_eq!(self.ok("MQ.PURGE s g"), Value::Integer(self.unfinished.len() as i64));
        self.unfinished.clear();
    }

    fn pass(&mut self, ms: u64) {
        let now = self.node.now.0 + ms;
        self.node.now = Millis(now);
        while self.node.sweep(self.random.usize(1..300)).next.is_some_and(|next| next < now) {}
        for (id, message) in self.unfinished.clone() {
            if matches!(message.state, State::Out { until } if until <= now) {
                self.retry(id, State::Retry { from: now, timed_out: true }, "timed out");
            }
            let waits =
                self.unfinished.get(&id).is_some_and(|it| !matches!(it.state, State::Out { .. }));
            if waits && !message.is_replayed && id.0 + self.ttl <= now {
                self.give_up(id, "expired");
            }
        }
    }

    fn check(&mut self) {
        let listed = self.ok("XPENDING s g - + 100000");
        let pending = self.unfinished.iter().filter(|(_, it)| it.state != State::Waiting);
        let listed = Vec::from_iter(items(&listed).iter().map(|row| id_of(&items(row)[0])));
        assert_eq!(listed, Vec::from_iter(pending.map(|(id, _)| *id)));

        let now = self.node.now.0;
        let lag = self.count(|it| {
            it == State::Waiting || matches!(it, State::Retry { from, .. } if from <= now)
        });
        assert_eq!(items(&items(&self.ok("XINFO GROUPS s"))[0])[11], Value::Integer(lag as i64));
    }

    /// Once all is acknowledged, no lane has left a record.
    fn drain(&mut self) {
        (self.is_paused, self.max_pending, self.ttl) = (false, 1000, u64::MAX / 2);
        self.ok("MQ.RESUME s g");
        self.ok("MQ.POLICY s g CLEAR TTL CLEAR MAXPENDING");
        while !self.unfinished.is_empty() {
            if !self.read() {
                self.pass(RETRY_DELAY);
            }
            self.acknowledge();
        }
        self.pass(5000);
        self.ok("DEL dead");
        assert_eq!(self.ok("XLEN s"), Value::Integer(0));
        // The header, the group's name, its state and three settings, and a consumer with its name.
        assert_eq!(self.node.records(), 8);
    }
}
