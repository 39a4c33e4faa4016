//! Random commands against sets in memory, across random batch boundaries.

use std::collections::BTreeSet;

use fastrand::Rng;
use resp::Value;

use crate::node::{Node, items, text};

const KEYS: [&str; 2] = ["a", "b"];

struct Model {
    node: Node,
    random: Rng,
    sets: [BTreeSet<String>; 2],
    /// Members begin with up to this many equal bytes. Without any they are integers.
    padding: usize,
}

impl Model {
    fn member(&mut self) -> String {
        let number = self.random.usize(..1200);
        format!("{}{number}", "x".repeat(self.padding.saturating_sub(number % 5 * 9)))
    }

    fn members(&mut self) -> Vec<String> {
        let most = self.random.choice([3, 30, 500]).unwrap();
        (0..self.random.usize(1..=most)).map(|_| self.member()).collect()
    }

    fn step(&mut self) {
        let this = self.random.usize(..2);
        let (key, other) = (KEYS[this], KEYS[1 - this]);
        match self.random.u8(..12) {
            0..=4 => {
                let members = self.members();
                let added = members.iter().filter(|it| self.sets[this].insert((*it).clone()));
                let added = added.count();
                self.expect(&format!("SADD {key} {}", members.join(" ")), added);
            }
            5 | 6 => {
                let members = self.members();
                let removed = members.iter().filter(|it| self.sets[this].remove(*it)).count();
                self.expect(&format!("SREM {key} {}", members.join(" ")), removed);
            }
            7 | 8 => {
                let count = self.random.choice([1, 20, 400]).unwrap();
                let popped = texts(&self.node.run(&format!("SPOP {key} {count}")));
                assert_eq!(popped.len(), self.sets[this].len().min(count));
                assert!(popped.iter().all(|member| self.sets[this].remove(member)));
            }
            9 => {
                let member = self.member();
                let moved = self.sets[this].remove(&member);
                self.expect(&format!("SMOVE {key} {other} {member}"), moved.into());
                self.sets[1 - this].extend(moved.then_some(member));
            }
            10 => {
                let (ours, theirs) = (&self.sets[this], &self.sets[1 - this]);
                let results =
                    [("UNION", ours | theirs), ("INTER", ours & theirs), ("DIFF", ours - theirs)];
                let (name, result) = self.random.choice(results).unwrap();
                self.expect(&format!("S{name}STORE {key} {key} {other}"), result.len());
                self.sets[this] = result;
            }
            _ if self.sets[this].is_empty() => {}
            _ => {
                self.expect(&format!("COPY {key} {other} REPLACE"), 1);
                self.sets[1 - this] = self.sets[this].clone();
            }
        }
        match self.random.u8(..4) {
            0 => self.node.apply(),
            1 => drop(self.node.seal()),
            _ => {}
        }
        self.check(this);
    }

    fn check(&mut self, this: usize) {
        let (key, expected) = (KEYS[this], Vec::from_iter(self.sets[this].clone()));
        let mut listed = texts(&self.node.run(&format!("SMEMBERS {key}")));
        let (mut cursor, mut scanned) = ("0".to_owned(), Vec::new());
        loop {
            let page = self.node.run(&format!("SSCAN {key} {cursor} COUNT 70"));
            scanned.extend(texts(&items(&page)[1]));
            cursor = text(&items(&page)[0]);
            if cursor == "0" {
                break;
            }
        }
        listed.sort();
        scanned.sort();
        assert_eq!((&listed, &scanned), (&expected, &expected));

        let member = self.member();
        self.expect(&format!("SISMEMBER {key} {member}"), expected.contains(&member).into());
    }

    fn expect(&mut self, command: &str, reply: usize) {
        assert_eq!(self.node.run(command), Value::Integer(reply as i64), "{command}");
    }
}

pub fn texts(value: &Value) -> Vec<String> {
    items(value).iter().map(text).collect()
}

#[test]
fn sets_of_every_size_agree_with_a_model_and_leave_nothing_behind() {
    for (seed, padding) in (0..).zip([0, 4, 40, 110]) {
        println!("seed {seed}");
        let (node, random) = (Node::new(), Rng::with_seed(seed));
        let mut model = Model { node, random, sets: Default::default(), padding };
        (0..150).for_each(|_| model.step());
        model.node.run("DEL a b");
        assert_eq!(model.node.records(), 0);
    }
}
