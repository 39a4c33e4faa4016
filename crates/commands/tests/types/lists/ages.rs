//! The age of a list's oldest element, against a model that has every element's time.

use std::collections::VecDeque;

use commands::Millis;
use store::Format;

use crate::node::{Node, items};

/// Each element with the second in which it arrived, or `None` if that is unknown.
type Model = VecDeque<(String, Option<u64>)>;

fn step(node: &mut Node, model: &mut Model, random: &mut fastrand::Rng, number: &mut u64) {
    let now = (node.format == Format::NEWEST).then_some(node.now.0 / 1000);
    let mut new = |random: &mut fastrand::Rng| {
        *number += 1;
        let size = [0, 0, 0, 300, 900, 3000][random.usize(..6)];
        (format!("{number}{}", "x".repeat(size)), now)
    };
    let (index, count) = (random.usize(..model.len().max(1)), random.usize(1..12));
    match (random.u8(..10), model.get(index).map(|(element, _)| element.clone())) {
        (0, Some(element)) => {
            node.run(&format!("LREM l {} {element}", random.i8(-1..=1)));
            model.remove(index);
        }
        (1, Some(pivot)) => {
            model.insert(index + 1, new(random));
            node.run(&format!("LINSERT l AFTER {pivot} {}", model[index + 1].0));
        }
        (2, Some(_)) => {
            model[index] = new(random);
            node.run(&format!("LSET l {index} {}", model[index].0));
        }
        (3, _) => {
            node.run(&format!("LPOP l {count}"));
            model.drain(..count.min(model.len()));
        }
        (4, _) => {
            node.run(&format!("LTRIM l 0 -{}", count + 1));
            model.truncate(model.len().saturating_sub(count));
        }
        (choice, _) => {
            let elements = Vec::from_iter((0..count / 2 + 1).map(|_| new(random)));
            let words = Vec::from_iter(elements.iter().map(|(element, _)| &**element)).join(" ");
            node.run(&format!("{} l {words}", if choice < 7 { "LPUSH" } else { "RPUSH" }));
            elements
                .into_iter()
                .for_each(|it| if choice < 7 { model.push_front(it) } else { model.push_back(it) });
        }
    }
}

fn check(node: &mut Node, model: &Model, seed: u64) {
    let first = model.iter().map(|(_, arrived)| *arrived).min().flatten();
    let (mut found, reads) = node.queues(1);
    let age = found.queues.pop().and_then(|list| list.oldest_waiting_ms);
    assert_eq!(age, first.map(|second| node.now.0 - second * 1000), "seed {seed}");
    assert!(reads.bytes < 20_000, "seed {seed}: it read {} bytes", reads.bytes);
}

#[test]
fn the_age_is_that_of_the_oldest_element_whatever_has_happened_to_the_list() {
    for seed in 0..4 {
        let (mut node, mut model) = (Node::new(), Model::new());
        let (mut random, mut number) = (fastrand::Rng::with_seed(seed), 0);
        for round in 0..600 {
            // Some lists begin under the released format.
            node.format = if seed % 2 == 1 && round < 20 { Format::OLDEST } else { Format::NEWEST };
            node.now = Millis(node.now.0 + random.u64(..900));
            step(&mut node, &mut model, &mut random, &mut number);
            check(&mut node, &model, seed);
        }
        let expected = model.iter().map(|(element, _)| resp::Value::Bulk(element.clone().into()));
        assert!(items(&node.run("LRANGE l 0 -1")).iter().cloned().eq(expected), "seed {seed}");
        while model.pop_back().is_some() {
            node.run("RPOP l");
            check(&mut node, &model, seed);
        }
    }
}
