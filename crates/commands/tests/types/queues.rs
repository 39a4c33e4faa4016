//! The figures that monitoring shows.

use commands::Millis;
use commands::queues::GroupFigures;
use resp::Value;

use crate::node::Node;

fn run_all(node: &mut Node, lines: &[&str]) {
    for line in lines {
        let reply = node.run(line);
        assert!(!matches!(reply, Value::Error(_)), "{line}: {reply}");
    }
}

/// Each queue as `db type name length`, once it is checked that none is left out.
fn listed(node: &mut Node) -> Vec<String> {
    let (found, _) = node.queues(100);
    assert_eq!(found.omitted_queues, 0);
    let queues = found.queues.into_iter();
    queues.map(|it| format!("{} {} {} {}", it.db, it.kind, it.name, it.length)).collect()
}

#[test]
fn a_queue_is_listed_for_just_as_long_as_its_key_is_one() {
    let mut node = Node::new();
    run_all(&mut node, &["ZADD z 1 a", "RPUSH l a b", "XADD s * n 1", "SET t 1", "SADD u a"]);
    assert_eq!(listed(&mut node), ["0 stream s 1", "0 list l 2", "0 zset z 1"]);

    run_all(&mut node, &["RENAME l m", "COPY s c DB 3", "MOVE z 2", "SET s text"]);
    assert_eq!(listed(&mut node), ["3 stream c 1", "0 list m 2", "2 zset z 1"]);

    run_all(&mut node, &["SORT m ALPHA STORE t", "ZUNIONSTORE u 1 u", "LPOP m 2", "SWAPDB 2 3"]);
    assert_eq!(listed(&mut node), ["2 stream c 1", "0 list t 2", "0 zset u 1", "3 zset z 1"]);

    run_all(&mut node, &["PEXPIRE t 5", "RENAME s u"]);
    node.now = Millis(node.now.0 + 10);
    assert_eq!(listed(&mut node), ["2 stream c 1", "3 zset z 1"]);
    node.sweep(10);
    assert_eq!(node.queues(0).0.omitted_queues, 2);

    run_all(&mut node, &["FLUSHALL"]);
    assert!(listed(&mut node).is_empty());
}

#[test]
fn a_group_has_its_lag_even_where_xinfo_has_none() {
    let mut node = Node::new();
    (1..=6).for_each(|id| _ = node.run(&format!("XADD s {id} n 1")));
    run_all(&mut node, &["XGROUP CREATE s g 0", "XREADGROUP GROUP g a COUNT 1 STREAMS s >"]);
    node.now = Millis(node.now.0 + 500);
    run_all(&mut node, &["XREADGROUP GROUP g b COUNT 1 STREAMS s >", "XDEL s 4"]);
    node.now = Millis(node.now.0 + 200);
    assert!(node.run("XINFO GROUPS s").to_string().ends_with("\"lag\", (nil)]]"));
    let group = GroupFigures {
        name: "g".into(),
        consumers: 2,
        lag: 3,
        pending: 2,
        oldest_pending_ms: 700,
        ..GroupFigures::default()
    };
    assert_eq!(node.queues(10).0.queues[0].groups, [group]);

    run_all(&mut node, &["XNACK s g FAIL IDS 1 1"]);
    assert_eq!(node.queues(10).0.queues[0].groups[0].oldest_pending_ms, 200);
}

#[test]
fn a_stream_says_what_waits_for_a_timer_a_reader_or_its_dead_letter_key() {
    let mut node = Node::new();
    (1..=4).for_each(|id| _ = node.run(&format!("XADD s {id} n 1")));
    run_all(&mut node, &["XGROUP CREATE s g 0", "XREADGROUP GROUP g a STREAMS s >"]);
    run_all(&mut node, &["MQ.POLICY s g ACKWAIT 100 MAXDELIVER 2 DEADLETTER d"]);
    run_all(&mut node, &["XNACK s g FATAL IDS 1 1", "SET d text", "XNACK s g FATAL IDS 1 2"]);
    run_all(&mut node, &["MQ.SCHEDULE s IN 70 n 1", "MQ.SCHEDULE s IN 500 n 2"]);
    node.now = Millis(node.now.0 + 100);
    let stream = node.queues(10).0.queues.remove(0);
    assert_eq!((stream.scheduled, stream.overdue_ms), (2, 30));

    node.sweep(100);
    let stream = node.queues(10).0.queues.remove(0);
    assert_eq!((stream.scheduled, stream.overdue_ms), (1, 0));
    let GroupFigures {
        pending, oldest_pending_ms, released, stuck, timeouts, dead_letters, ..
    } = stream.groups[0];
    assert_eq!(
        [pending, oldest_pending_ms, released, stuck, timeouts, dead_letters],
        [3, 0, 2, 1, 2, 1]
    );
}

#[test]
fn the_limit_keeps_streams_first_and_counts_what_it_cuts() {
    let mut node = Node::new();
    run_all(&mut node, &["RPUSH a 1", "RPUSH b 1", "ZADD c 1 a"]);
    (0..5).for_each(|group| _ = node.run(&format!("XGROUP CREATE s {group} 0 MKSTREAM")));
    let (found, _) = node.queues(2);
    let shown: Vec<_> = found.queues.iter().map(|it| (&*it.name, it.groups.len())).collect();
    assert_eq!(shown, [("s", 2), ("a", 0)]);
    assert_eq!((found.omitted_queues, found.omitted_groups), (2, 3));
}

#[test]
fn other_keys_cost_nothing() {
    let mut node = Node::new();
    run_all(&mut node, &["RPUSH l a", "XADD s * n 1"]);
    let mut cost_after = |keys: std::ops::Range<u32>| {
        keys.for_each(|key| _ = node.run(&format!("SET {key} value")));
        let (_, reads) = node.queues(10);
        (reads.lookups, reads.bytes)
    };
    assert_eq!(cost_after(0..200), cost_after(200..5000));
}
