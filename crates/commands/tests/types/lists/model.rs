//! Random work on one list, against a `VecDeque`. How the elements fall into chunks and pages,
//! and where batches end, must not show in any reply.

use std::collections::VecDeque;

use fastrand::Rng;
use resp::Value;

use crate::node::{Node, items};

const SEEDS: u64 = 4;
const STEPS: usize = 200;

struct Model {
    node: Node,
    random: Rng,
    /// Half the seeds give most elements a chunk of their own, which makes for several heights.
    usual_bytes: usize,
    list: VecDeque<String>,
}

#[test]
fn replies_match_a_model_and_nothing_is_left_behind() {
    for seed in 0..SEEDS {
        println!("seed {seed}");
        let mut model = Model {
            node: Node::new(),
            random: Rng::with_seed(seed),
            usual_bytes: [1100, 1, 1100, 200][seed as usize % 4],
            list: VecDeque::new(),
        };
        model.push(5000);
        for _ in 0..STEPS {
            model.change();
            match model.random.usize(..6) {
                0 => drop(model.node.seal()),
                1 => model.node.apply(),
                _ => {}
            }
            model.check();
        }
        model.push(1);
        assert!(items(&model.node.run("LRANGE l 0 -1")) == bulks(&model.list));
        // Deleting the key would sweep up whatever had been lost.
        model.node.run("LTRIM l 0 0");
        assert_eq!(model.node.records(), 2, "more than a header and a chunk");
    }
}

impl Model {
    /// Few enough differ that searches find several.
    fn element(&mut self) -> String {
        let bytes = match self.random.usize(..40) {
            0 => 3000,
            1 => 1,
            _ => self.usual_bytes,
        };
        "x".repeat(bytes) + &self.random.usize(..200).to_string()
    }

    /// Mostly a few, and sometimes thousands.
    fn amount(&mut self) -> usize {
        let most = self.random.choice([1, 1, 3, 3, 20, 20, 200, 2500]).unwrap();
        self.random.usize(1..=most)
    }

    fn index(&mut self) -> usize {
        let last = self.list.len() - 1;
        let near = self.amount().min(self.list.len()) - 1;
        let anywhere = self.random.usize(..=last);
        self.random.choice([near, last - near, anywhere]).unwrap()
    }

    fn change(&mut self) {
        let amount = self.amount();
        match self.random.usize(..12) {
            _ if self.list.is_empty() => self.push(amount),
            0..4 => self.push(amount),
            4..6 => self.pop(amount),
            6 => self.trim(amount),
            7 => self.set(),
            8 => self.insert(amount.min(70)),
            9 => self.rotate(amount.min(200)),
            _ => self.remove(),
        }
    }

    fn push(&mut self, count: usize) {
        let elements: Vec<_> = (0..count).map(|_| self.element()).collect();
        let command = self.random.choice(["LPUSH", "RPUSH"]).unwrap();
        let words = [command, "l"].into_iter().chain(elements.iter().map(String::as_str));
        let reply = self.node.execute(&words.map(str::as_bytes).collect::<Vec<_>>()).reply;
        match command {
            "LPUSH" => elements.into_iter().for_each(|element| self.list.push_front(element)),
            _ => self.list.extend(elements),
        }
        assert_eq!(reply.unwrap(), Value::Integer(self.list.len() as i64));
    }

    fn pop(&mut self, count: usize) {
        let (len, taken) = (self.list.len(), count.min(self.list.len()));
        let (command, popped): (_, Vec<_>) = match self.random.bool() {
            true => ("LPOP", self.list.drain(..taken).collect()),
            false => ("RPOP", self.list.drain(len - taken..).rev().collect()),
        };
        assert!(items(&self.node.run(&format!("{command} l {count}"))) == bulks(&popped));
    }

    fn trim(&mut self, count: usize) {
        let left = self.random.usize(..=count);
        self.node.run(&format!("LTRIM l {left} -{}", count - left + 1));
        self.list.truncate(self.list.len().saturating_sub(count - left));
        self.list.drain(..left.min(self.list.len()));
    }

    fn set(&mut self) {
        let (index, element) = (self.index(), self.element());
        self.node.run(&format!("LSET l {index} {element}"));
        self.list[index] = element;
    }

    /// Many inserts at one place split its chunk, and then its page.
    fn insert(&mut self, times: usize) {
        let index = self.index();
        let pivot = self.list[index].clone();
        for _ in 0..times {
            let (side, offset) = self.random.choice([("BEFORE", 0), ("AFTER", 1)]).unwrap();
            let element = self.element();
            let command = format!("LINSERT l {side} {pivot} {element}");
            self.list.insert(self.positions(&pivot)[0] + offset, element);
            self.expect_count(&command, self.list.len());
        }
    }

    fn rotate(&mut self, times: usize) {
        for _ in 0..times {
            self.list.rotate_right(1);
            assert!(self.node.run("RPOPLPUSH l l") == bulk(&self.list[0]));
        }
    }

    fn remove(&mut self) {
        let (index, count) = (self.index(), self.random.isize(-3..=3));
        let element = self.list[index].clone();
        let mut gone = self.positions(&element);
        match count {
            0 => {}
            1.. => gone.truncate(count.unsigned_abs()),
            _ => drop(gone.drain(..gone.len().saturating_sub(count.unsigned_abs()))),
        }
        for &index in gone.iter().rev() {
            self.list.remove(index);
        }
        self.expect_count(&format!("LREM l {count} {element}"), gone.len());
    }

    fn check(&mut self) {
        self.expect_count("LLEN l", self.list.len());
        if self.list.is_empty() {
            return assert_eq!(self.node.records(), 0);
        }
        let (start, count) = (self.index(), self.random.usize(1..150));
        let reply = self.node.run(&format!("LRANGE l {start} {}", start + count - 1));
        assert!(items(&reply) == bulks(self.list.range(start..).take(count)), "from {start}");

        let (element, max_len) = (self.list[start].clone(), self.amount());
        let reply = self.node.run(&format!("LPOS l {element} RANK -1 COUNT 0 MAXLEN {max_len}"));
        let within_reach = |index: &usize| index + max_len >= self.list.len();
        let found = self.positions(&element).into_iter().rev().take_while(within_reach);
        assert_eq!(items(&reply), Vec::from_iter(found.map(|index| Value::Integer(index as i64))));
    }

    fn positions(&self, element: &str) -> Vec<usize> {
        (0..self.list.len()).filter(|&index| self.list[index] == element).collect()
    }

    fn expect_count(&mut self, command: &str, count: usize) {
        assert_eq!(self.node.run(command), Value::Integer(count as i64), "{command:.30}");
    }
}

fn bulk(element: &String) -> Value {
    Value::Bulk(element.as_bytes().to_vec())
}

fn bulks<'a>(elements: impl IntoIterator<Item = &'a String>) -> Vec<Value> {
    elements.into_iter().map(bulk).collect()
}
