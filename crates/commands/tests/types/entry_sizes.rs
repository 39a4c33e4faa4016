//! All that goes into a log entry counts towards its limit.

use commands::Millis;
use commands::pubsub::Audience;
use resp::{MAX_ARGUMENT_BYTES, Protocol, Reply, Value};

use crate::node::Node;

const TOO_LARGE: &str = "notifications would exceed 240 MiB";

/// With `KEAn`, a new string takes four times its name in the entry if that is over 4 KiB: in its
/// header, as a touched key, and in two notifications.
fn notifying() -> Node {
    let mut node = Node::new();
    node.run("CONFIG SET notify-keyspace-events KEAn");
    node
}

fn names(count: usize, bytes: usize) -> Vec<Vec<u8>> {
    (0..count).map(|n| [n.to_string().into_bytes(), vec![b'k'; bytes]].concat()).collect()
}

#[track_caller]
fn assert_refused(node: &mut Node, words: &[&[u8]]) {
    let outcome = node.execute(words);
    let reply = outcome.reply.unwrap().to_string();
    assert!(reply.starts_with("-ERR") && reply.contains(TOO_LARGE), "{reply:.200}");
    assert!(!outcome.wrote && !outcome.woke_waiters && node.published.is_empty());
}

#[test]
fn a_command_is_refused_for_its_notifications_and_works_without_them() {
    let (mut node, names) = (notifying(), names(12_000, 4000));
    let pairs = names.iter().flat_map(|name| [name, &b"v"[..]]);
    let mset: Vec<&[u8]> = [&b"MSET"[..]].into_iter().chain(pairs).collect();
    assert_refused(&mut node, &mset);
    assert_eq!(node.run("DBSIZE"), Value::Integer(0));

    node.execute(&[b"CONFIG", b"SET", b"notify-keyspace-events", b""]);
    node.execute(&mset);
    assert_eq!(node.run("DBSIZE"), Value::Integer(12_000));
}

#[test]
fn a_transaction_and_a_script_count_the_names_that_they_touch() {
    let script = b"local a, b = ('a'):rep(2^22), ('b'):rep(2^22)
                   for _ = 1, 31 do redis.pcall('SET', a, 1) redis.pcall('SET', b, 1) end";
    let mut node = Node::new();
    assert_refused(&mut node, &[b"EVAL", script, b"0"]);
    let cause = node.transact(&[&[b"SET", b"k", b"v"], &[b"EVAL", script, b"0"]]).unwrap_err();
    assert!(cause.contains(TOO_LARGE), "{cause}");
    assert_eq!(node.run("DBSIZE"), Value::Integer(0));

    let (mut node, names) = (notifying(), names(62, 1 << 20));
    let sets: Vec<[&[u8]; 3]> = names.iter().map(|name| [b"SET", &name[..], b"v"]).collect();
    let cause = node.transact(&sets.iter().map(|it| &it[..]).collect::<Vec<_>>()).unwrap_err();
    assert!(cause.contains(TOO_LARGE), "{cause}");
    assert_eq!(node.run("DBSIZE"), Value::Integer(0));
}

#[test]
fn a_name_that_is_touched_again_and_again_counts_once() {
    let script =
        b"local key = ('a'):rep(2^22) for _ = 1, 62 do redis.call('SET', key, 1) end return 1";
    assert_eq!(Node::new().execute(&[b"EVAL", script, b"0"]).reply.unwrap(), Value::Integer(1));
}

#[test]
fn the_largest_value_can_still_be_replaced_returned_and_published() {
    static NOBODY: std::sync::LazyLock<Audience> = std::sync::LazyLock::new(Audience::default);
    let (mut node, value) = (notifying(), vec![b'v'; MAX_ARGUMENT_BYTES]);
    node.execute(&[b"SET", b"k", &value]);
    node.seal();
    let old = node.execute(&[b"SET", b"k", &value, b"GET"]).reply.unwrap();
    assert!(matches!(old, Value::Bulk(old) if old.len() == value.len()));

    let published = node.with_context(|ctx| {
        ctx.set_audience(&NOBODY);
        let _ =
            ctx.execute(&[b"PUBLISH", b"news", &value], &mut Reply::new(Protocol::Resp2)).unwrap();
        ctx.take_published().count()
    });
    assert_eq!(published, 1);
}

#[test]
fn a_sweep_counts_its_notifications_and_drops_them_rather_than_stall() {
    let (mut node, name) = (Node::new(), vec![b'k'; 2 << 20]);
    for _ in 0..125 {
        node.execute(&[b"MQ.SCHEDULE", &name, b"AT", b"1000500", b"n", b"1"]);
    }
    node.run("CONFIG SET notify-keyspace-events KEA");
    node.now = Millis(1_001_000);
    node.sweep(usize::MAX);
    assert!(node.published.is_empty());
    assert_eq!(node.execute(&[b"XLEN", &name]).reply.unwrap(), Value::Integer(125));
}
