//! Random work on one stream, against a plain map. Where batches end decides how entries share
//! chunks and what RocksDB has yet to see, and must not show in any reply.

use std::collections::{BTreeMap, BTreeSet};

use fastrand::Rng;
use resp::Value;

use crate::node::{Node, items};

const SEEDS: u64 = 12;
const STEPS: usize = 400;
const CONSUMERS: [&str; 3] = ["ann", "bob", "cy"];

/// Ids are `1-n` for half the seeds and `n-0` for the others, and the model keeps `n`.
struct Model {
    node: Node,
    random: Rng,
    dense: bool,
    last: u64,
    cursor: u64,
    entries: BTreeSet<u64>,
    pending: BTreeMap<u64, &'static str>,
}

#[test]
fn replies_match_a_model_and_nothing_is_left_behind() {
    for seed in 0..SEEDS {
        println!("seed {seed}");
        let mut model = Model::new(seed);
        for _ in 0..STEPS {
            model.change();
            model.maybe_end_batch(3);
            model.check();
        }
        model.node.run("XTRIM s MAXLEN 0");
        model.node.run("XGROUP DESTROY s g");
        // The header, and the page counter if the tree of spans ever needed one.
        assert!(model.node.records() <= 2);
        assert_eq!(items(&model.node.run("XINFO STREAM s"))[3], Value::Integer(0), "chunks");
    }
}

impl Model {
    fn new(seed: u64) -> Self {
        let mut node = Node::new();
        node.run("XGROUP CREATE s g 0 MKSTREAM");
        let (entries, pending) = Default::default();
        let (random, dense) = (Rng::with_seed(seed), seed.is_multiple_of(2));
        Self { node, random, dense, last: 0, cursor: 0, entries, pending }
    }

    fn id(&self, n: u64) -> String {
        if self.dense { format!("1-{n}") } else { format!("{n}-0") }
    }

    fn ids(&self, numbers: impl IntoIterator<Item = u64>) -> Vec<String> {
        numbers.into_iter().map(|n| self.id(n)).collect()
    }

    /// Somewhere from just before the first entry to just after the last.
    fn somewhere(&mut self) -> u64 {
        self.random.u64(self.entries.first().map_or(0, |first| first - 1)..=self.last + 1)
    }

    fn some_ids(&mut self) -> (Vec<u64>, String) {
        let (start, step) = (self.somewhere(), self.random.usize(1..4));
        let mut numbers: Vec<_> = (start..).step_by(step).take(self.random.usize(1..40)).collect();
        if self.random.bool() {
            self.random.shuffle(&mut numbers);
        }
        (numbers.clone(), self.ids(numbers).join(" "))
    }

    fn maybe_end_batch(&mut self, one_in: usize) {
        match self.random.usize(..one_in * 2) {
            0 => drop(self.node.seal()),
            1 => self.node.apply(),
            _ => {}
        }
    }

    fn change(&mut self) {
        match self.random.usize(..20) {
            0..4 => self.append(),
            4..7 => self.delete(),
            7 => self.trim(),
            8..13 => self.read(),
            13..17 => self.acknowledge(),
            _ => self.claim(),
        }
    }

    fn append(&mut self) {
        let (count, batch) =
            (if self.random.u8(..20) == 0 { 1500 } else { 50 }, self.random.usize(1..200));
        for _ in 0..self.random.usize(1..count) {
            self.last += self.random.u64(1..3);
            let value = "x".repeat(if self.random.u8(..50) == 0 { 5000 } else { 1 });
            self.node.run(&format!("XADD s {} field {value}", self.id(self.last)));
            self.entries.insert(self.last);
            self.maybe_end_batch(batch);
        }
    }

    fn delete(&mut self) {
        let (numbers, ids) = self.some_ids();
        let deleted = numbers.iter().filter(|n| self.entries.remove(n)).count();
        self.expect_count(&format!("XDEL s {ids}"), deleted);
    }

    fn trim(&mut self) {
        let (min_id, max_len) = (self.somewhere(), self.random.usize(..=self.entries.len()));
        let (threshold, end, limit) = match self.random.bool() {
            true => (format!("MINID {}", self.id(min_id)), min_id, usize::MAX),
            false => (format!("MAXLEN {max_len}"), u64::MAX, self.entries.len() - max_len),
        };
        let references = self.random.choice(["KEEPREF", "DELREF", "ACKED"]).unwrap();
        let may_go =
            |n: &u64| references != "ACKED" || *n <= self.cursor && !self.pending.contains_key(n);
        let gone: Vec<_> = self.entries.range(..end).copied().filter(may_go).take(limit).collect();
        for n in &gone {
            self.entries.remove(n);
            if references == "DELREF" {
                self.pending.remove(n);
            }
        }
        self.expect_count(&format!("XTRIM s {threshold} {references}"), gone.len());
    }

    fn read(&mut self) {
        let consumer = self.random.choice(CONSUMERS).unwrap();
        let count = self.random.choice([1, 5, 32, 300]).unwrap();
        let new: Vec<_> = self.entries.range(self.cursor + 1..).copied().take(count).collect();
        self.cursor = new.last().copied().unwrap_or(self.cursor);
        self.pending.extend(new.iter().map(|&n| (n, consumer)));
        let reply =
            self.node.run(&format!("XREADGROUP GROUP g {consumer} COUNT {count} STREAMS s >"));
        let delivered = items(&reply).first().map(|section| column(&items(section)[1], 0));
        assert_eq!(delivered.unwrap_or_default(), self.ids(new));
    }

    fn acknowledge(&mut self) {
        let (numbers, ids) = self.some_ids();
        let acknowledged = numbers.iter().filter_map(|n| self.pending.remove(n)).count();
        self.expect_count(&format!("XACK s g {ids}"), acknowledged);
    }

    fn claim(&mut self) {
        let (consumer, (numbers, ids)) = (self.random.choice(CONSUMERS).unwrap(), self.some_ids());
        for n in numbers {
            if self.pending.remove(&n).is_some() && self.entries.contains(&n) {
                self.pending.insert(n, consumer);
            }
        }
        self.node.run(&format!("XCLAIM s g {consumer} 0 {ids} JUSTID"));
    }

    fn check(&mut self) {
        self.expect_count("XLEN s", self.entries.len());
        assert_eq!(
            items(&self.node.run("XPENDING s g"))[0],
            Value::Integer(self.pending.len() as i64)
        );

        let (from, count) = (self.somewhere(), self.random.usize(1..150));
        let (id, consumer) = (self.id(from), self.random.choice(CONSUMERS).unwrap());
        let later = self.ids(self.entries.range(from..).take(count).copied());
        assert_eq!(column(&self.node.run(&format!("XRANGE s {id} + COUNT {count}")), 0), later);
        let earlier = self.ids(self.entries.range(..=from).rev().take(count).copied());
        assert_eq!(
            column(&self.node.run(&format!("XREVRANGE s {id} - COUNT {count}")), 0),
            earlier
        );

        let listed = self.node.run(&format!("XPENDING s g {id} + {count}"));
        let (numbers, owners): (Vec<u64>, Vec<&str>) =
            self.pending.range(from..).take(count).unzip();
        assert_eq!(column(&listed, 0), self.ids(numbers));
        assert_eq!(column(&listed, 1), owners);
        let listed = self.node.run(&format!("XPENDING s g {id} + {count} {consumer}"));
        let owned = self.pending.range(from..).filter(|(_, owner)| **owner == consumer);
        assert_eq!(column(&listed, 0), self.ids(owned.take(count).map(|(n, _)| *n)));
    }

    fn expect_count(&mut self, command: &str, count: usize) {
        assert_eq!(self.node.run(command), Value::Integer(count as i64), "{command}");
    }
}

/// One string from each row of a reply.
fn column(rows: &Value, index: usize) -> Vec<String> {
    let text = |row| match &items(row)[index] {
        Value::Bulk(text) => String::from_utf8(text.clone()).unwrap(),
        other => panic!("{other} is not a string"),
    };
    items(rows).iter().map(text).collect()
}
