//! Random commands against a set in memory, across random batch boundaries.

use std::collections::{BTreeSet, HashMap};

use fastrand::Rng;
use resp::Value;

use crate::node::{Node, items, text};

type Scored = (u32, String);

struct Model {
    node: Node,
    random: Rng,
    ordered: BTreeSet<Scored>,
    scores: HashMap<String, u32>,
    /// Members begin with up to this many equal bytes.
    padding: usize,
    max_score: u32,
}

impl Model {
    fn member(&mut self) -> String {
        let number = self.random.usize(..4000);
        format!("{}{number}", "x".repeat(self.padding.saturating_sub(number % 5 * 9)))
    }

    fn add(&mut self, count: usize) {
        let (mut command, before) = ("ZADD z".to_owned(), self.scores.len());
        for _ in 0..count {
            let (score, member) = (self.random.u32(..=self.max_score), self.member());
            command += &format!(" {score} {member}");
            if let Some(old) = self.scores.insert(member.clone(), score) {
                self.ordered.remove(&(old, member.clone()));
            }
            self.ordered.insert((score, member));
        }
        self.expect(&command, integer(self.scores.len() - before));
    }

    fn remove(&mut self) {
        let (most, start) = (self.random.usize(1..60), self.random.usize(..=self.scores.len()));
        let all = self.ordered.iter().cloned();
        let (command, gone): (_, Vec<_>) = match self.random.u8(..4) {
            0 => (format!("ZPOPMIN z {most}"), all.take(most).collect()),
            1 => (format!("ZPOPMAX z {most}"), all.rev().take(most).collect()),
            2 => {
                let command = format!("ZREMRANGEBYRANK z {start} {}", start + most - 1);
                (command, all.skip(start).take(most).collect())
            }
            _ => {
                let gone: Vec<_> = all.skip(start % 20).step_by(20).collect();
                (gone.iter().fold("ZREM z absent".to_owned(), |line, it| line + " " + &it.1), gone)
            }
        };
        let reply = if command.starts_with("ZPOP") { listing(&gone) } else { integer(gone.len()) };
        self.expect(&command, reply);
        for scored in gone {
            self.ordered.remove(&scored);
            self.scores.remove(&scored.1);
        }
    }

    fn read(&mut self) {
        let (member, score) = (self.member(), self.random.u32(..=self.max_score));
        let rank = self.ordered.iter().position(|it| it.1 == member);
        self.expect(&format!("ZRANK z {member}"), rank.map_or(Value::NullBulk, integer));

        let below = self.ordered.iter().rev().filter(|it| it.0 < score);
        let command = format!("ZRANGE z ({score} -inf BYSCORE REV LIMIT 3 40 WITHSCORES");
        self.expect(&command, listing(below.skip(3).take(40)));

        if self.max_score == 0 {
            let count = self.ordered.iter().filter(|it| it.1 > member).count();
            self.expect(&format!("ZLEXCOUNT z ({member} +"), integer(count));
        }
    }

    /// Compares the index with the model, and the records too.
    fn read_all(&mut self) {
        self.expect("ZRANGE z 0 -1 WITHSCORES", listing(&self.ordered));
        let (mut cursor, mut scanned) = ("0".to_owned(), Vec::new());
        loop {
            let page = self.node.run(&format!("ZSCAN z {cursor} COUNT 30"));
            let pairs = items(&items(&page)[1]).chunks(2);
            scanned.extend(pairs.map(|pair| (text(&pair[1]).parse().unwrap(), text(&pair[0]))));
            cursor = text(&items(&page)[0]);
            if cursor == "0" {
                break;
            }
        }
        scanned.sort();
        assert!(scanned.iter().eq(&self.ordered), "a scan differs from the model");
    }

    fn step(&mut self, is_growing: bool) {
        let adds = self.random.u8(..4) < if is_growing { 3 } else { 1 };
        if adds {
            self.add(if is_growing { 40 } else { 3 })
        } else {
            self.remove()
        }
        self.read();
        match self.random.u8(..40) {
            0 => {
                self.expect("ZUNIONSTORE z 1 z", integer(self.scores.len()));
                self.read_all();
            }
            1..=2 => self.read_all(),
            3..=10 => drop(self.node.seal()),
            11..=18 => self.node.apply(),
            _ => {}
        }
    }

    #[track_caller]
    fn expect(&mut self, command: &str, reply: Value) {
        assert_eq!(self.node.run(command), reply, "{command}");
    }
}

fn integer(number: usize) -> Value {
    Value::Integer(number as i64)
}

fn listing<'a>(members: impl IntoIterator<Item = &'a Scored>) -> Value {
    let pair = |(score, member): &Scored| [member.clone(), score.to_string()];
    Value::Array(members.into_iter().flat_map(pair).map(|it| Value::Bulk(it.into())).collect())
}

fn grow_and_drain(padding: usize, max_score: u32) {
    for seed in 0..2 {
        println!("seed {seed}");
        let (node, random) = (Node::new(), Rng::with_seed(seed));
        let (ordered, scores) = Default::default();
        let mut model = Model { node, random, ordered, scores, padding, max_score };
        for steps in [3, 130] {
            (0..steps).for_each(|_| model.step(true));
            while model.scores.len() > 60 {
                model.step(false);
            }
            model.read_all();
        }
        // Nothing but the last member's own records may be left of all that were written.
        model.add(1);
        model.node.run("ZREMRANGEBYRANK z 1 -1");
        assert!(model.node.records() <= 4, "{} records are left", model.node.records());
    }
}

#[test]
fn short_members_with_distinct_scores() {
    grow_and_drain(0, u32::MAX);
}

#[test]
fn members_with_many_equal_scores() {
    grow_and_drain(30, 5);
}

#[test]
fn long_members_that_differ_only_at_their_ends() {
    grow_and_drain(110, 0);
}

#[test]
fn members_on_both_sides_of_a_full_prefix() {
    grow_and_drain(80, 1);
}
