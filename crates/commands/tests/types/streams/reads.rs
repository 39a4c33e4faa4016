//! How much commands read from the store.

use resp::Value;
use store::Reads;

use crate::node::{Node, items};

const LARGE: usize = 100_000;

/// A stream whose entries, from `1-0` on, are all pending.
fn all_pending(entries: usize, bytes: usize, per_batch: usize) -> Node {
    let (mut node, value) = (Node::new(), "x".repeat(bytes));
    node.run("XGROUP CREATE s g 0 MKSTREAM");
    for ms in 1..=entries {
        node.run(&format!("XADD s {ms} field {value}"));
        if ms % per_batch == 0 {
            node.apply();
        }
    }
    node.run("XREADGROUP GROUP g c STREAMS s >");
    node
}

fn reads(node: &mut Node, command: &str) -> Reads {
    node.apply();
    let words: Vec<_> = command.split_whitespace().map(str::as_bytes).collect();
    let outcome = node.execute(&words);
    assert!(!matches!(outcome.reply.unwrap(), Value::Error(_)), "{command:.50} failed");
    outcome.reads
}

#[test]
fn a_large_body_is_read_only_for_a_reply() {
    let mut node = all_pending(20, LARGE, 20);
    for (command, bodies) in [
        ("XAUTOCLAIM s g d 5000 -", 0),
        ("XAUTOCLAIM s g d 0 - JUSTID", 0),
        ("XAUTOCLAIM s g d 0 5 COUNT 2", 2),
        ("XCLAIM s g c 5000 3 4 5", 0),
        ("XCLAIM s g c 0 3 4 5 JUSTID", 0),
        ("XCLAIM s g c 0 3 9", 2),
        ("XREADGROUP GROUP g c COUNT 1 STREAMS s 3", 1),
        ("XREAD COUNT 1 STREAMS s 7", 1),
        ("XRANGE s 7-1 7-9", 0),
        ("XACK s g 10 11 12", 0),
        ("XNACK s g FAIL IDS 2 10 10-1 FORCE", 0),
        ("XCLAIM s g c 0 11 11-1 FORCE JUSTID", 0),
        ("XTRIM s MAXLEN 0 ACKED", 0),
        ("XDEL s 15", 0),
        ("XTRIM s MAXLEN 14", 0),
    ] {
        assert_eq!(reads(&mut node, command).bytes / LARGE, bodies, "{command}");
    }
}

#[test]
fn a_large_body_goes_with_its_entry() {
    let mut node = all_pending(10, LARGE, 10);
    node.run("XGROUP DESTROY s g");
    let before = node.records();
    node.run("XDEL s 1");
    assert_eq!(node.records(), before - 2);
    node.run("XTRIM s MAXLEN 1");
    assert_eq!(node.records(), before - 18);
}

#[test]
fn ascending_ids_share_their_lookups() {
    const ENTRIES: usize = 2000;
    let ids = (1..=ENTRIES).map(|ms| ms.to_string()).collect::<Vec<_>>().join(" ");
    for per_batch in [1, ENTRIES] {
        let mut node = all_pending(ENTRIES, 1, per_batch);
        for command in [
            "XREADGROUP GROUP g c STREAMS s 0",
            "XREADGROUP GROUP g d CLAIM 0 STREAMS s >",
            &format!("XAUTOCLAIM s g c 0 - COUNT {ENTRIES}"),
            &format!("XCLAIM s g d 0 {ids}"),
            &format!("XPENDING s g - + {ENTRIES} d"),
            &format!("XACK s g {ids}"),
            &format!("XNACK s g FAIL IDS {ENTRIES} {ids} FORCE"),
        ] {
            let Reads { lookups, .. } = reads(&mut node, command);
            assert!(lookups < ENTRIES / 10, "{lookups} lookups for {command:.50}");
        }
    }
}

#[test]
fn ids_far_apart_do_not_read_what_lies_between() {
    let mut node = all_pending(2000, 1000, 2000);
    assert!(reads(&mut node, "XCLAIM s g d 0 1 1000 2000").bytes < 100_000);
    let claimed = node.run("XCLAIM s g d 0 1 2 17 18 35 1000 2000 5 JUSTID");
    assert_eq!(items(&claimed).len(), 8);
}
