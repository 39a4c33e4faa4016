//! The figures that monitoring shows.

use commands::Millis;
use commands::queues::{GroupFigures, readers_of};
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
    let mut queues = found.queues;
    queues.sort_by_key(|it| (it.kind != "stream", it.kind.clone(), it.db));
    queues.iter().map(|it| format!("{} {} {} {}", it.db, it.kind, it.name, it.length)).collect()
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
        raw_name: "g".into(),
        backlog: 5,
        first_pending_deliveries: 1,
        live_consumers: 2,
        last_read_ms: Some(200),
        dead_now: Some(0),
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

fn first_group(node: &mut Node) -> GroupFigures {
    node.queues(10).0.queues.remove(0).groups.remove(0)
}

fn pass(node: &mut Node, ms: u64) {
    node.now = Millis(node.now.0 + ms);
    node.sweep(100);
}

#[test]
fn the_limit_keeps_groups_and_then_backlogs_and_counts_what_it_cuts() {
    let mut node = Node::new();
    run_all(&mut node, &["RPUSH a 1", "RPUSH b 1 2", "ZADD c 1 a"]);
    (0..20).for_each(|result| _ = node.run(&format!("XADD a:{} * n 1", result % 4)));
    (0..5).for_each(|group| _ = node.run(&format!("XGROUP CREATE s {group} 0 MKSTREAM")));
    run_all(&mut node, &["XADD s * n 1", "XGROUP SETID s 0 $", "XGROUP SETID s 2 $"]);
    let (found, _) = node.queues(2);
    let groups =
        |it: &commands::queues::Queue| it.groups.iter().map(|it| &*it.name).collect::<String>();
    let shown: Vec<_> = found.queues.iter().map(|it| (&*it.name, groups(it))).collect();
    assert_eq!(shown, [("s", "13".into()), ("b", String::new())]);
    assert_eq!((found.omitted_queues, found.omitted_groups), (6, 3));
}

#[test]
fn the_oldest_waiting_entry_is_the_oldest_that_is_unread_held_or_released() {
    let mut node = Node::new();
    run_all(&mut node, &["XGROUP CREATE s g 0 MKSTREAM", "MQ.POLICY s g ACKWAIT 5000 ORDERBY k"]);
    assert_eq!(first_group(&mut node).oldest_waiting_ms, Some(0));
    for key in ["a", "a", "b"] {
        node.run(&format!("XADD s * k {key}"));
        pass(&mut node, 1000);
    }
    assert_eq!(first_group(&mut node).oldest_waiting_ms, Some(3000));
    node.run("XREADGROUP GROUP g worker STREAMS s >");
    assert_eq!(first_group(&mut node).oldest_waiting_ms, Some(2000), "the second is held");
    pass(&mut node, 6000);
    let group = first_group(&mut node);
    assert_eq!(
        (group.oldest_waiting_ms, group.oldest_pending_ms, group.backlog),
        (Some(9000), 0, 3)
    );
    node.run("MQ.PURGE s g");
    assert_eq!(first_group(&mut node).oldest_ms(), None);
}

#[test]
fn a_consumer_is_live_while_a_client_reads_as_it_or_its_last_read_is_recent() {
    let mut node = Node::new();
    run_all(&mut node, &["XGROUP CREATE s g 0 MKSTREAM", "XREADGROUP GROUP g dead STREAMS s >"]);
    run_all(&mut node, &["XREADGROUP GROUP g blocked STREAMS s >"]);
    pass(&mut node, 60_000);
    node.run("XREADGROUP GROUP g recent STREAMS s >");
    for (db, group, consumer) in
        [(0, "g", "blocked"), (0, "g", "deleted"), (1, "g", "dead"), (0, "h", "dead")]
    {
        let words =
            ["XREADGROUP", "group", group, consumer, "BLOCK", "0", "STREAMS", "t", "s", ">", ">"];
        node.readers.extend(readers_of(db, &words.map(str::as_bytes)));
    }
    let group = first_group(&mut node);
    assert_eq!((group.consumers, group.live_consumers), (3, 2));
}

#[test]
fn groups_that_share_a_dead_letter_stream_each_count_their_own_letters_that_are_there() {
    let mut node = Node::new();
    (1..=3).for_each(|id| _ = node.run(&format!("XADD s {id} n 1")));
    for (group, ids) in [("g", "3 1 2 3"), ("h", "1 1")] {
        node.run(&format!("XGROUP CREATE s {group} 0"));
        node.run(&format!("MQ.POLICY s {group} ACKWAIT 100 MAXDELIVER 1 DEADLETTER dead"));
        node.run(&format!("XREADGROUP GROUP {group} a STREAMS s >"));
        node.run(&format!("XNACK s {group} FATAL IDS {ids}"));
    }
    run_all(&mut node, &["MQ.REPLAY dead s g COUNT 1", "XADD dead * no letter"]);
    let groups = node.queues(10).0.queues.remove(0).groups;
    let counts = Vec::from_iter(groups.iter().map(|it| (it.dead_now, it.dead_letters)));
    assert_eq!(counts, [(Some(2), 3), (Some(1), 1)]);
}

#[test]
fn messages_are_counted_in_and_out_of_every_kind_of_queue() {
    let mut node = Node::new();
    node.run("XGROUP CREATE s g 0 MKSTREAM");
    for (line, expected) in [
        ("RPUSH l a b c d", "l +4 -0"),
        ("LMOVE l m LEFT LEFT", "m +1 -0, l +0 -1"),
        ("LMOVE l l LEFT RIGHT", ""),
        ("LPOP l", "l +0 -1"),
        ("LTRIM l 1 0", "l +0 -2"),
        ("ZADD z 1 a 2 b", "z +2 -0"),
        ("ZADD z 3 a", ""),
        ("ZPOPMIN z 5", "z +0 -2"),
        ("XADD s 1 n 1", "s +1 -0"),
        ("XADD s 1 n 1", ""),
        ("XADD s MAXLEN 2 2 n 1", "s +1 -0"),
        ("XREADGROUP GROUP g a COUNT 1 STREAMS s >", ""),
        ("XACK s g 1 1", "s +0 -1"),
        ("XREADGROUP GROUP g a NOACK STREAMS s >", "s +0 -1"),
        (
            "EVAL redis.call('rpush','l',1)redis.call('lpop','l')redis.call('lpop','m') 0",
            "l +1 -1, m +0 -1",
        ),
    ] {
        node.run(line);
        let counts = node.throughput.iter().map(|(queue, it)| {
            format!("{} +{} -{}", queue.as_ref().unwrap().key.escape_ascii(), it.added, it.removed)
        });
        assert_eq!(counts.collect::<Vec<_>>().join(", "), expected, "{line}");
    }
    assert_eq!(first_group(&mut node).finished, 2);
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
