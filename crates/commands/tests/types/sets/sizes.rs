//! What large sets and large members cost, and how fair the random commands are.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use resp::Value;

use super::model::texts;
use crate::node::{Node, items};

fn add(node: &mut Node, numbers: Range<u32>) {
    let members: String = numbers.map(|number| format!(" job-{number:08}")).collect();
    node.run(&format!("SADD s{members}"));
}

#[test]
fn members_that_have_passed_cost_those_that_stay_nothing() {
    let mut node = Node::new();
    add(&mut node, 0..500);
    let reads = |node: &mut Node| {
        node.apply();
        node.execute(&[b"SRANDMEMBER", b"s", b"100"]).reads.lookups
    };
    let before = reads(&mut node);
    for round in 1..=10 {
        add(&mut node, round * 1000..(round + 1) * 1000);
        node.apply();
        node.run("SPOP s 1000");
    }
    assert_eq!(reads(&mut node), before);
    assert_eq!(node.records(), 1 + 2 * 500);
}

#[test]
fn every_member_is_picked_about_equally_often() {
    for len in [20, 400] {
        let mut node = Node::new();
        add(&mut node, 0..len);
        let mut picks = BTreeMap::<_, u32>::new();
        for member in texts(&node.run(&format!("SRANDMEMBER s -{}", len * 200))) {
            *picks.entry(member).or_default() += 1;
        }
        assert_eq!(picks.len(), len as usize);
        // Five standard deviations either way.
        assert!(picks.values().all(|count| (130..270).contains(count)), "{picks:?}");

        let distinct = BTreeSet::from_iter(texts(&node.run(&format!("SRANDMEMBER s {}", len - 1))));
        assert_eq!(distinct.len(), len as usize - 1);
    }
}

#[test]
fn a_scan_finds_every_member_that_stays_while_the_set_shrinks() {
    let mut node = Node::new();
    add(&mut node, 0..1000);
    let (mut cursor, mut found) = (Value::Bulk(b"0".into()), BTreeSet::new());
    loop {
        let Value::Bulk(from) = &cursor else { panic!("{cursor} is not a cursor") };
        let page = node.execute(&[b"SSCAN", b"s", from]).reply.unwrap();
        assert!(texts(&items(&page)[1]).into_iter().all(|member| found.insert(member)));
        cursor = items(&page)[0].clone();
        if cursor == Value::Bulk(b"0".into()) {
            break;
        }
        if texts(&node.run("SMEMBERS s")).len() > 100 {
            node.run("SPOP s 50");
        }
    }
    let stayed = BTreeSet::from_iter(texts(&node.run("SMEMBERS s")));
    assert!(stayed.len() == 100 && stayed.is_subset(&found));
}

#[test]
fn a_result_too_large_is_refused_and_changes_nothing() {
    let mut node = Node::new();
    for letter in *b"abc" {
        node.execute(&[b"SADD", b"s", &vec![letter; 50 << 20]]);
    }
    for command in ["SMEMBERS s", "SPOP s 3", "SUNIONSTORE s s", "SRANDMEMBER s -9999999999999"] {
        let Value::Error(message) = node.run(command) else { panic!("{command} succeeded") };
        assert!(message.ends_with(b"ask for less at a time"));
    }
    assert_eq!(node.run("SINTERCARD 2 s s"), Value::Integer(3));
    assert_eq!(items(&items(&node.run("SSCAN s 0 COUNT 1"))[1]).len(), 1);
}
