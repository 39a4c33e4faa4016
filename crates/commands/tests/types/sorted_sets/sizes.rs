//! What large sets and large members cost, and where the limits are.

use std::collections::BTreeSet;
use std::ops::Range;

use resp::{MAX_ARGUMENT_BYTES, Value};
use store::Effect;

use crate::node::{Node, items};

fn fill(node: &mut Node, scores: Range<u32>) {
    let pairs: String = scores.map(|score| format!(" {score} job-{score:08}")).collect();
    node.run(&format!("ZADD z{pairs}"));
}

/// How many effects a command has in a batch of its own, and how many bytes they take.
fn effects_of(node: &mut Node, command: &str) -> (usize, usize) {
    node.apply();
    node.run(command);
    let size = |effect: &Effect| match effect {
        Effect::Put { key, value } => key.len() + value.len(),
        Effect::Delete { key } => key.len(),
        Effect::DeleteRange { .. } => panic!("{command} deleted a range"),
    };
    let effects = node.seal();
    (effects.len(), effects.iter().map(size).sum())
}

#[test]
fn a_change_to_a_large_set_rewrites_little() {
    let mut node = Node::new();
    fill(&mut node, 0..20_000);
    let mut average = |command: fn(usize) -> String| {
        let costs: Vec<_> = (0..200).map(|n| effects_of(&mut node, &command(n))).collect();
        let (effects, bytes): (Vec<_>, Vec<_>) = costs.into_iter().unzip();
        (effects.iter().sum::<usize>() as f64 / 200.0, bytes.iter().sum::<usize>() / 200)
    };
    let append = average(|n| format!("ZADD z {} new-{n:08}", 20_000 + n));
    let pop = average(|_| "ZPOPMIN z".to_owned());
    let scatter = average(|n| format!("ZADD z {} any-{n:08}", n * 7919 % 20_000));
    println!("effects and bytes: append {append:?}, pop {pop:?}, scatter {scatter:?}");
    // At an end: the header, the member's record and a leaf, but seldom a branch.
    assert!(append.0 < 3.3 && append.1 < 1100);
    assert!(pop.0 < 3.3 && pop.1 < 1100);
    assert!(scatter.0 < 6.3 && scatter.1 < 2000);
}

#[test]
fn members_that_have_passed_leave_no_pages_behind_those_that_stay() {
    let mut node = Node::new();
    fill(&mut node, 0..20_000);
    for stays in 0..20 {
        node.run(&format!("ZREMRANGEBYSCORE z ({} ({}", stays * 1000, (stays + 1) * 1000));
        node.apply();
    }
    assert_eq!(node.run("ZCARD z"), Value::Integer(20));
    // The header, each member's record, and at most two leaves under a root.
    assert!(node.records() <= 1 + 20 + 3, "{} records are left", node.records());
}

#[test]
fn the_largest_member_is_written_once_and_comes_back_whole() {
    let (mut node, member) = (Node::new(), vec![b'x'; MAX_ARGUMENT_BYTES]);
    node.execute(&[b"ZADD", b"z", b"2", &member]);
    assert!(effects_of(&mut node, "ZADD z 1 neighbour").1 < 200);
    node.execute(&[b"ZADD", b"z", b"0", &member]);
    assert!(matches!(node.seal(), [Effect::Put { value, .. }] if value.len() < 200));

    assert!(items(&node.run("ZPOPMIN z"))[0] == Value::Bulk(member));
    assert_eq!(node.records(), 1);
}

#[test]
fn a_result_too_large_is_refused_and_changes_nothing() {
    let mut node = Node::new();
    for letter in *b"abc" {
        node.execute(&[b"ZADD", b"z", b"1", &vec![letter; 50 << 20]]);
    }
    for command in
        ["ZRANGE z 0 -1", "ZPOPMIN z 3", "ZUNIONSTORE z 1 z", "ZRANDMEMBER z -9223372036854775807"]
    {
        let Value::Error(message) = node.run(command) else { panic!("{command} succeeded") };
        assert!(message.ends_with(b"ask for less at a time"));
    }
    assert_eq!(node.run("ZINTERCARD 2 z z"), Value::Integer(3));
    assert_eq!(node.run("ZREMRANGEBYRANK z 0 1"), Value::Integer(2));
}

#[test]
fn a_positive_count_picks_distinct_members_from_all_over_the_set() {
    let mut node = Node::new();
    fill(&mut node, 0..1000);
    for (count, expected) in [(100, 100), (999, 999), (5000, 1000)] {
        let picked = node.run(&format!("ZRANDMEMBER z {count}"));
        let distinct = BTreeSet::from_iter(items(&picked));
        assert_eq!((items(&picked).len(), distinct.len()), (expected, expected));
        assert!(**distinct.first().unwrap() < Value::Bulk("job-00000100".into()));
        assert!(**distinct.last().unwrap() > Value::Bulk("job-00000900".into()));
    }
}
