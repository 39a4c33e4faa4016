//! Entries and replies at the limits.

use commands::limits::READ_BUDGET_BYTES;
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
fn a_claim_too_large_to_return_is_refused_and_changes_nothing() {
    let (mut node, value) = (Node::new(), vec![b'x'; 50 << 20]);
    node.run("XGROUP CREATE s g 0 MKSTREAM");
    for id in ["1-0", "2-0", "3-0"] {
        add(&mut node, "s", id, &value);
        node.run(&format!("XCLAIM s g owner 0 {id} FORCE JUSTID"));
    }
    let before = node.run("XPENDING s g - + 10");
    for command in ["XRANGE s - +", "XCLAIM s g thief 0 3 2 1", "XAUTOCLAIM s g thief 0 -"] {
        let Value::Error(message) = node.run(command) else { panic!("{command} succeeded") };
        assert!(message.ends_with(b"ask for less at a time"));
    }
    assert_eq!(node.run("XPENDING s g - + 10"), before);
}
