//! Entries and replies at the limits.

use commands::limits::{MAX_READ_ENTRIES, MAX_REDELIVERED_ENTRIES, READ_BUDGET_BYTES};
use resp::{MAX_ARGUMENT_BYTES, Value};

use crate::node::{Node, items};

fn add(node: &mut Node, key: &str, id: &str, value: &[u8]) {
    let outcome = node.execute(&[b"XADD", key.as_bytes(), id.as_bytes(), b"field", value]);
    assert_eq!(outcome.reply.unwrap(), Value::Bulk(id.into()));
}

/// How many entries each stream has in the reply to a read.
fn section_lengths(reply: &Value) -> Vec<usize> {
    items(reply).iter().map(|section| items(&items(section)[1]).len()).collect()
}

#[test]
fn the_largest_entry_comes_back_whole() {
    let (mut node, value) = (Node::new(), vec![b'x'; MAX_ARGUMENT_BYTES]);
    node.run("XGROUP CREATE s g 0 MKSTREAM");
    add(&mut node, "s", "1-0", b"small");
    add(&mut node, "s", "2-0", &value);
    add(&mut node, "s", "3-0", b"small");
    node.apply();

    let reply = node.run("XRANGE s 2 2");
    assert!(items(&items(&items(&reply)[0])[1])[1] == Value::Bulk(value));
    assert_eq!(section_lengths(&node.run("XREADGROUP GROUP g c STREAMS s >")), [2]);
    assert_eq!(section_lengths(&node.run("XREADGROUP GROUP g c STREAMS s >")), [1]);
}

#[test]
fn reads_stop_at_the_budget_and_lose_nothing() {
    let (mut node, value) = (Node::new(), vec![b'x'; READ_BUDGET_BYTES / 2]);
    for key in ["s", "t"] {
        node.run(&format!("XGROUP CREATE {key} g 0 MKSTREAM"));
    }
    for id in ["1-0", "2-0", "3-0"] {
        add(&mut node, "s", id, &value);
    }
    add(&mut node, "t", "1-0", b"small");

    let mut read = |command| section_lengths(&node.run(command));
    assert_eq!(read("XREAD STREAMS s t 0 0"), [2]);
    assert_eq!(read("XREADGROUP GROUP g c STREAMS s t > >"), [2]);
    assert_eq!(read("XREADGROUP GROUP g c STREAMS s t > >"), [1, 1]);
    // An empty section for `t` would tell the consumer that it holds nothing there.
    assert_eq!(read("XREADGROUP GROUP g c STREAMS s t 0 0"), [2]);
    assert_eq!(read("XREADGROUP GROUP g d CLAIM 0 STREAMS s t > >"), [2]);
}

#[test]
fn reads_stop_at_a_number_of_entries_and_lose_nothing() {
    let mut node = Node::new();
    for key in ["s", "t"] {
        node.run(&format!("XGROUP CREATE {key} g 0 MKSTREAM"));
    }
    for ms in 1..=MAX_READ_ENTRIES + 1 {
        add(&mut node, "s", &format!("{ms}-0"), b"");
    }
    add(&mut node, "t", "1-0", b"");
    node.apply();

    let mut read = |command: &str| section_lengths(&node.run(command));
    assert_eq!(read("XREAD COUNT 999999 STREAMS s t 0 0"), [MAX_READ_ENTRIES]);
    assert_eq!(read("XREAD STREAMS t s 0 0"), [1, MAX_READ_ENTRIES - 1]);
    assert_eq!(read("XREADGROUP GROUP g c STREAMS s t > >"), [MAX_READ_ENTRIES]);
    assert_eq!(read("XREADGROUP GROUP g c STREAMS s t > >"), [1, 1]);
    assert_eq!(read("XREADGROUP GROUP g c STREAMS s t 0 0"), [MAX_REDELIVERED_ENTRIES]);
    assert_eq!(read(&format!("XREADGROUP GROUP g c STREAMS s t {MAX_READ_ENTRIES} 0")), [1, 1]);
    assert_eq!(read("XREADGROUP GROUP g d CLAIM 0 STREAMS s t > >"), [MAX_REDELIVERED_ENTRIES]);

    let next = format!("{}-0", MAX_REDELIVERED_ENTRIES + 1);
    let claim = "XAUTOCLAIM s g e 0 - COUNT 999999";
    assert_eq!(autoclaim(&mut node, claim), (next.clone(), MAX_REDELIVERED_ENTRIES));
    // It has no cursor, so a short reply would say that the list ends there.
    assert_eq!(items(&node.run("XPENDING s g - + 999999")).len(), MAX_READ_ENTRIES + 1);

    // Ids whose entries are gone count too.
    node.run("XTRIM s MAXLEN 0");
    let history = node.run("XREADGROUP GROUP g c STREAMS s 0");
    assert_eq!(section_lengths(&history), [MAX_REDELIVERED_ENTRIES]);
    assert_eq!(autoclaim(&mut node, claim), (next, 0));
}

/// The cursor, and how many entries were claimed.
fn autoclaim(node: &mut Node, command: &str) -> (String, usize) {
    let reply = node.run(command);
    let [Value::Bulk(cursor), claimed, _] = items(&reply) else { panic!("{reply}") };
    (String::from_utf8_lossy(cursor).into_owned(), items(claimed).len())
}

#[test]
fn autoclaim_stops_at_the_budget_and_its_cursor_goes_on() {
    let mut node = Node::new();
    node.run("XGROUP CREATE s g 0 MKSTREAM");
    for (id, halves) in [("1-0", 1), ("2-0", 1), ("3-0", 3), ("4-0", 0)] {
        add(&mut node, "s", id, &vec![b'x'; READ_BUDGET_BYTES / 2 * halves]);
        node.run(&format!("XCLAIM s g owner 0 {id} FORCE JUSTID"));
    }
    assert_eq!(autoclaim(&mut node, "XAUTOCLAIM s g thief 0 -"), ("3-0".into(), 2));
    assert_eq!(items(&node.run("XPENDING s g - + 10 owner")).len(), 2);
    assert_eq!(autoclaim(&mut node, "XAUTOCLAIM s g thief 0 3-0"), ("4-0".into(), 1));
    assert_eq!(autoclaim(&mut node, "XAUTOCLAIM s g thief 0 4-0"), ("0-0".into(), 1));
}

#[test]
fn a_claim_too_large_to_return_is_refused_and_changes_nothing() {
    let (mut node, value) = (Node::new(), vec![b'x'; 50 << 20]);
    node.run("XGROUP CREATE s g 0 MKSTREAM");
    for id in ["1-0", "2-0", "3-0"] {
        add(&mut node, "s", id, &value);
        node.run(&format!("XCLAIM s g owner 0 {id} FORCE JUSTID"));
    }
    let before = node.run("XPENDING s g - + 10");
    for command in ["XRANGE s - +", "XCLAIM s g thief 0 3 2 1"] {
        let Value::Error(message) = node.run(command) else { panic!("{command} succeeded") };
        assert!(message.ends_with(b"ask for less at a time"));
    }
    assert_eq!(node.run("XPENDING s g - + 10"), before);
}
