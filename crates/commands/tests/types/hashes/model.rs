//! Random commands against a map in memory, as a hash grows, shrinks and expires.

use std::collections::{BTreeMap, BTreeSet};

use fastrand::Rng;
use resp::Value;

use crate::node::{Node, items, text};

struct Model {
    node: Node,
    random: Rng,
    /// Each live field's value and deadline.
    fields: BTreeMap<String, (String, Option<u64>)>,
    /// How many names there are to choose from.
    names: usize,
}

impl Model {
    fn names(&mut self, most: usize) -> Vec<String> {
        let count = self.random.usize(1..=most);
        (0..count).map(|_| format!("f{}", self.random.usize(..self.names))).collect()
    }

    fn deadline(&mut self) -> u64 {
        self.node.now.0 + self.random.u64(1..60)
    }

    fn set(&mut self, expires: bool) {
        let (names, deadline) = (self.names(40), expires.then(|| self.deadline()));
        let before = self.fields.len();
        let mut pairs = String::new();
        for name in &names {
            let padding = if self.random.u16(..1500) == 0 { 5000 } else { 0 };
            let value = format!("{}{}", self.random.u16(..), "x".repeat(padding));
            pairs += &format!(" {name} {value}");
            self.fields.insert(name.clone(), (value, deadline));
        }
        match deadline {
            Some(at) => self
                .expect(&format!("HSETEX h PXAT {at} FIELDS {}{pairs}", names.len()), integer(1)),
            None => self.expect(&format!("HSET h{pairs}"), integer(self.fields.len() - before)),
        }
    }

    fn delete(&mut self) {
        let names = self.names(60);
        let deleted = names.iter().filter_map(|name| self.fields.remove(name)).count();
        self.expect(&format!("HDEL h {}", names.join(" ")), integer(deleted));
    }

    fn expire(&mut self) {
        let (names, at) = (self.names(60), self.deadline());
        let outcome = |name| match self.fields.get_mut(name) {
            None => Value::Integer(-2),
            Some((_, Some(old))) if *old <= at => integer(0),
            Some((_, deadline)) => {
                *deadline = Some(at);
                integer(1)
            }
        };
        let outcomes = Value::Array(names.iter().map(outcome).collect());
        self.expect(&format!("HPEXPIREAT h {at} LT {}", counted(&names)), outcomes);
    }

    fn pass_time(&mut self, ms: u64) {
        self.node.now.0 += ms;
        let now = self.node.now.0;
        self.fields.retain(|_, (_, deadline)| deadline.is_none_or(|it| it >= now));
    }

    fn check(&mut self) {
        self.expect("HLEN h", integer(self.fields.len()));
        self.expect("EXISTS h", integer(self.fields.len().min(1)));
        let names = self.names(10);
        let deadline =
            |name| self.fields.get(name).map_or(-2, |it| it.1.map_or(-1, |at| at as i64));
        let deadlines = names.iter().map(deadline).map(Value::Integer).collect();
        self.expect(&format!("HPEXPIRETIME h {}", counted(&names)), Value::Array(deadlines));

        let all: Vec<_> =
            self.fields.iter().map(|(name, it)| [name.clone(), it.0.clone()]).collect();
        assert_eq!(sorted_pairs(items(&self.node.run("HGETALL h"))), all);
        assert_eq!(self.scan(), all);
        let mut distinct = sorted_pairs(items(&self.node.run("HRANDFIELD h 9 WITHVALUES")));
        distinct.dedup();
        assert_eq!(distinct.len(), all.len().min(9));
        let drawn = sorted_pairs(items(&self.node.run("HRANDFIELD h -9 WITHVALUES")));
        assert_eq!(drawn.len(), if all.is_empty() { 0 } else { 9 });
        assert!(distinct.iter().chain(&drawn).all(|pair| all.contains(pair)));
    }

    fn scan(&mut self) -> Vec<[String; 2]> {
        let (mut cursor, mut scanned) = ("0".to_owned(), Vec::new());
        loop {
            let page = self.node.run(&format!("HSCAN h {cursor} COUNT 50"));
            scanned.extend_from_slice(items(&items(&page)[1]));
            cursor = text(&items(&page)[0]);
            if cursor == "0" {
                return sorted_pairs(&scanned);
            }
        }
    }

    fn step(&mut self, all_expire: bool) {
        match self.random.u8(..16) {
            0..=2 => self.set(all_expire),
            3..=5 => self.set(true),
            6..=7 => self.delete(),
            8..=9 => self.expire(),
            10..=11 => self.pass_time(7),
            12 => self.pass_time(45),
            13..=14 => _ = self.node.sweep(self.random.usize(1..30)),
            // The deadlines must follow the fields through a copy and a new name.
            _ => {
                for line in ["COPY h copy", "DEL h", "RENAME copy h"] {
                    self.node.run(line);
                }
            }
        }
        match self.random.u8(..4) {
            0 => drop(self.node.seal()),
            1 => self.node.apply(),
            _ => {}
        }
        self.check();
    }

    #[track_caller]
    fn expect(&mut self, command: &str, reply: Value) {
        assert_eq!(self.node.run(command), reply, "{command}");
    }
}

fn counted(names: &[String]) -> String {
    format!("FIELDS {} {}", names.len(), names.join(" "))
}

fn integer(number: usize) -> Value {
    Value::Integer(number as i64)
}

fn sorted_pairs(flat: &[Value]) -> Vec<[String; 2]> {
    let mut pairs: Vec<_> = flat.chunks(2).map(|it| [text(&it[0]), text(&it[1])]).collect();
    pairs.sort();
    pairs
}

#[test]
fn a_hash_matches_a_map_and_leaves_nothing_behind() {
    for (seed, names) in [8, 8, 150, 150, 600, 600].into_iter().enumerate() {
        println!("seed {seed}");
        let (node, random) = (Node::new(), Rng::with_seed(seed as u64));
        let mut model = Model { node, random, fields: BTreeMap::new(), names };
        (0..200).for_each(|_| model.step(seed % 2 == 0));

        model.pass_time(100);
        assert_eq!(model.node.sweep(usize::MAX).next, None);
        model.check();
        let rest = model.fields.keys().fold("HDEL h none".to_owned(), |line, it| line + " " + it);
        model.expect(&rest, integer(model.fields.len()));
        model.expect("DBSIZE", integer(0));
        // The tree of deadlines was never larger than its root, so not even that stays.
        assert_eq!(model.node.records(), 0);
    }
}

#[test]
fn every_field_of_a_large_hash_can_be_picked() {
    let mut node = Node::new();
    let pairs: String = (0..200).map(|number| format!(" f{number} v")).collect();
    node.run(&format!("HSET h{pairs}"));
    let picked: BTreeSet<_> = items(&node.run("HRANDFIELD h -5000")).iter().map(text).collect();
    assert_eq!(picked.len(), 200);
}
