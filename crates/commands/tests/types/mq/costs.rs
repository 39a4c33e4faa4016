//! What timers read and write does not grow with what is waiting.

use commands::Millis;
use resp::Value;

use crate::node::{Node, items};

const MANY: usize = 3000;
/// Enough for a few descents of a few trees, and far less than a walk.
const FEW_LOOKUPS: usize = 100;

/// A stream whose entries, from `1-0` on, are all pending, each in a record of its own.
fn all_pending() -> Node {
    let mut node = Node::new();
    node.run("XGROUP CREATE s g 0 MKSTREAM");
    for ms in 1..=MANY {
        node.run(&format!("XADD s {ms} n {ms}"));
        node.run("XREADGROUP GROUP g c STREAMS s >");
    }
    node.apply();
    node
}

/// Lets time pass and sweeps until nothing is due. Returns the lookups of each sweep.
fn pass(node: &mut Node, ms: u64) -> Vec<usize> {
    node.now = Millis(node.now.0 + ms);
    let mut lookups = Vec::new();
    loop {
        node.apply();
        let sweep = node.sweep(1);
        lookups.push(sweep.reads.lookups);
        if sweep.next.is_none_or(|next| next >= node.now.0) {
            return lookups;
        }
    }
}

#[track_caller]
fn assert_cheap(lookups: &[usize]) {
    assert!(lookups.iter().sum::<usize>() < FEW_LOOKUPS, "{lookups:?}");
}

fn number(node: &mut Node, line: &str) -> usize {
    match node.run(line) {
        Value::Integer(number) => number as usize,
        list => items(&list).len(),
    }
}

#[test]
fn a_policy_costs_nothing_until_a_backlog_times_out_and_then_a_little_at_a_time() {
    let mut node = all_pending();
    let words = ["MQ.POLICY", "s", "g", "ACKWAIT", "100", "MAXDELIVER", "1", "DEADLETTER", "dead"];
    assert_cheap(&[node.execute(&words.map(str::as_bytes)).reads.lookups]);
    assert_cheap(&pass(&mut node, 99));

    node.now = Millis(node.now.0 + 1);
    node.sweep(1);
    assert!((1..=200).contains(&number(&mut node, "XLEN dead")));
    pass(&mut node, 0);
    assert_eq!(number(&mut node, "XLEN dead"), MANY);
}

#[test]
fn entries_that_back_off_are_passed_over_once() {
    let mut node = all_pending();
    node.run("MQ.POLICY s g ACKWAIT 100 BACKOFF 100000");
    for ms in 1..=MANY {
        node.run(&format!("XCLAIM s g c 0 {ms} RETRYCOUNT 9 JUSTID"));
    }
    pass(&mut node, 100);
    node.run("XADD s 9999 n late");
    node.run("XREADGROUP GROUP g c STREAMS s >");
    assert_cheap(&pass(&mut node, 100));
    assert!(node.run("XREADGROUP GROUP g d STREAMS s >").to_string().contains("late"));
}

#[test]
fn retention_passes_over_pending_entries_once() {
    let mut node = all_pending();
    node.run("MQ.RETENTION s ACKED");
    pass(&mut node, 1000);
    node.run("XADD s 9999 n late");
    node.run("XREADGROUP GROUP g c NOACK STREAMS s >");
    node.run("XACK s g 2000");
    assert_cheap(&pass(&mut node, 1000));
    assert_eq!(number(&mut node, "XLEN s"), MANY - 1);
}

#[test]
fn one_timer_among_many_messages_streams_and_groups_costs_what_it_does_alone() {
    let mut node = Node::new();
    for n in 0..MANY / 3 {
        node.run(&format!("MQ.SCHEDULE s IN {} n {n}", 10_000 + n));
        node.run(&format!("MQ.SCHEDULE other{n} IN 10000 n {n}"));
        node.run(&format!("XGROUP CREATE s g{n} 0"));
        node.run(&format!("MQ.POLICY s g{n} ACKWAIT 100 CONSUMERTTL 10000"));
        node.run(&format!("XGROUP CREATECONSUMER s g{n} c"));
    }
    pass(&mut node, 0);
    node.run("MQ.SCHEDULE s IN 1 n soon");
    assert_cheap(&pass(&mut node, 1));
    node.run("XREADGROUP GROUP g7 c STREAMS s >");
    assert_cheap(&pass(&mut node, 100));
    assert!(node.run("XREADGROUP GROUP g7 d STREAMS s >").to_string().contains("soon"));
}

#[test]
fn a_backlog_that_is_due_does_not_hold_up_another_stream() {
    let mut node = Node::new();
    for n in 0..MANY {
        node.run(&format!("MQ.SCHEDULE flood IN 1 n {n}"));
    }
    node.run("MQ.SCHEDULE s IN 2 n 1");
    node.run("MOVE s 1");
    node.now = Millis(node.now.0 + 5);
    node.sweep(256);
    node.run("SWAPDB 0 1");
    assert_eq!(number(&mut node, "XLEN s"), 1);
}

#[test]
fn large_messages_are_moved_a_few_at_a_time() {
    let (mut node, body) = (Node::new(), "x".repeat(600_000));
    for _ in 0..10 {
        node.run(&format!("MQ.SCHEDULE s IN 0 body {body}"));
    }
    node.apply();
    node.sweep(usize::MAX);
    assert_eq!(number(&mut node, "XLEN s"), 2);
    pass(&mut node, 0);
    assert!(node.run("XREVRANGE s + - COUNT 1").to_string().contains(&body));
    assert_eq!(number(&mut node, "XLEN s"), 10);
}

#[test]
fn an_idle_scan_of_many_consumers_takes_several_turns_and_misses_none() {
    let mut node = Node::new();
    node.run("XGROUP CREATE s g 0 MKSTREAM");
    node.run("MQ.POLICY s g CONSUMERTTL 1000");
    (0..500).for_each(|n| drop(node.run(&format!("XGROUP CREATECONSUMER s g c{n}"))));
    pass(&mut node, 0);
    pass(&mut node, 500);
    (0..250).for_each(|n| drop(node.run(&format!("XREADGROUP GROUP g c{} STREAMS s >", n * 2))));
    assert!(pass(&mut node, 500).len() > 1);
    assert_eq!(number(&mut node, "XINFO CONSUMERS s g"), 250);
    pass(&mut node, 500);
    assert_eq!(number(&mut node, "XINFO CONSUMERS s g"), 0);
}

/// An ordered group that holds `MANY` entries behind one that is out, and as many of other keys.
fn all_held() -> Node {
    let mut node = Node::new();
    node.run("XGROUP CREATE s g 0 MKSTREAM");
    node.run("MQ.POLICY s g ACKWAIT 100000 ORDERBY k TTL 100000000 DEADLETTER dead");
    (1..=MANY).for_each(|ms| drop(node.run(&format!("XADD s {ms} k hot"))));
    (0..MANY).for_each(|n| drop(node.run(&format!("XADD s * k {}", n / 2))));
    let read = ["XREADGROUP", "GROUP", "g", "c", "STREAMS", "s", ">"].map(str::as_bytes);
    let mut reads = 0;
    while !node.execute(&read).reply.is_ok_and(|reply| items(&reply).is_empty()) {
        reads += 1;
    }
    assert!(reads > MANY / 600, "one read has held too many");
    assert_eq!(number(&mut node, "XPENDING s g - + 100000"), 1 + MANY / 2);
    node.apply();
    node
}

#[test]
fn no_command_pays_for_the_entries_that_are_held() {
    let mut node = all_held();
    for line in [
        "XREADGROUP GROUP g c STREAMS s >",
        "XACK s g 1",
        "XREADGROUP GROUP g c STREAMS s >",
        "XDEL s 2",
        "XINFO GROUPS s",
        "XTRIM s MINID 2000",
        "MQ.POLICY s g ORDERBY other",
        "MQ.PURGE s g",
    ] {
        let words = Vec::from_iter(line.split(' ').map(str::as_bytes));
        let lookups = node.execute(&words).reads.lookups;
        assert!(lookups < FEW_LOOKUPS, "{line}: {lookups}");
        node.apply();
    }
}

#[test]
fn a_transaction_that_only_produces_past_a_quota_is_refused_whole() {
    let mut node = Node::new();
    node.run("MQ.RULE q QUOTA 1");
    node.run("RPUSH q a");
    node.run("RPUSH source a");
    let script: &[&[u8]] = &[b"EVAL", b"return redis.call('RPUSH', 'q', 'b')", b"0"];
    let refusal = node.transact(&[&[b"SET", b"job", b"1"], script]).unwrap_err();
    assert!(refusal.starts_with("OOM") && refusal.contains("'q'"), "{refusal}");
    assert_eq!(number(&mut node, "EXISTS job"), 0);
    node.transact(&[script, &[b"LPOP", b"source"]]).unwrap();
    assert_eq!(number(&mut node, "LLEN q"), 2);
}
