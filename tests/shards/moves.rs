//! Slots move with all that their keys have.

use testkit::{Protocol, Shards, ValueExt, moved_to, wait_for, wait_until};

use crate::BINARY;

/// Moves the slot of `{b}`, which is the first shard's at first.
fn move_to(shards: &Shards, name: &str) {
    shards.run(&format!("move --slots {} --to {name}", shards.slot("b")));
}

#[test]
fn keys_arrive_as_they_were_and_leave_nothing_behind() {
    let shards = Shards::start(BINARY, 2, 1);
    let [mut source, mut target] = [0, 1].map(|index| shards.client(index));
    source.run_all("SET c stays; SET {b}text v PX 900000; HSET {b}hash f 1 g 2; HEXPIRE {b}hash 900 FIELDS 1 f
         SADD {b}set x y; ZADD {b}scores 1 x 2 y; XGROUP CREATE b g 0 MKSTREAM
         MQ.POLICY b g ACKWAIT 900000 MAXDELIVER 2 DEADLETTER {b}dead ORDERBY customer
         XADD b 1-1 customer ada; XADD b 2-1 customer ada; XADD b 3-1 customer bob
         XREADGROUP GROUP g w STREAMS b >; MQ.NACK b g 3-1 FATAL; MQ.SCHEDULE b IN 900000 customer eve",
    );
    // This one takes several pieces.
    source.pipeline(&Vec::from_iter(
        (0..40).map(|n| ["RPUSH".into(), "{b}list".into(), format!("{n:>60000}")]),
    ));
    let questions = "GET {b}text; PEXPIRETIME {b}text; HGETALL {b}hash; HPEXPIRETIME {b}hash FIELDS 2 f g
        SMEMBERS {b}set; ZRANGE {b}scores 0 -1 WITHSCORES; LRANGE {b}list 0 -1; XRANGE b - +; XPENDING b g
        XINFO GROUPS b; MQ.POLICY b g; MQ.HELD b g; MQ.SCHEDULED b; XRANGE {b}dead - +; CLUSTER COUNTKEYSINSLOT 3300";
    let before = source.run_all(questions);

    move_to(&shards, "shard-2");
    assert!(target.run_all(questions) == before);
    assert_eq!(moved_to(&source.run("XLEN b")), Some(shards.clusters[1].nodes[0].address()));
    assert_eq!(source.run("KEYS *").to_string(), r#"["c"]"#);
    wait_until("the source has deleted them", || source.run("DBSIZE").integer() == 1);
    assert_eq!(target.run("DBSIZE").integer(), 7);

    move_to(&shards, "shard-1");
    assert!(source.run_all(questions) == before);
    source.run("XACK b g 1-1");
    let released = source.run("XREADGROUP GROUP g w STREAMS b >");
    assert_eq!(released.to_string(), r#"[["b", [["2-1", ["customer", "ada"]]]]]"#);
    shards.run("status");
}

#[test]
fn timers_fire_once_wherever_their_slot_is() {
    const MESSAGES: i64 = 200;
    let shards = Shards::start(BINARY, 2, 1);
    let mut client = shards.router();
    for n in 0..MESSAGES {
        client.run(&format!("MQ.SCHEDULE b IN {} n {n}", n * 15)).text();
        client.run(&format!("SET {{b}}{n} v PX {}", n * 15 + 1)).text();
    }
    for name in ["shard-2", "shard-1"].into_iter().cycle() {
        move_to(&shards, name);
        if client.run("MQ.SCHEDULED b").items().is_empty() {
            break;
        }
    }
    let entries = client.run("XRANGE b - +");
    let numbers = entries
        .items()
        .iter()
        .map(|entry| entry.items()[1].field("n").text().parse::<i64>().unwrap());
    assert_eq!(Vec::from_iter(numbers), Vec::from_iter(0..MESSAGES));
    let keys =
        || [0, 1].map(|index| shards.client(index).run("DBSIZE").integer()).iter().sum::<i64>();
    wait_until("only the stream is left", || keys() == 1);
}

#[test]
fn those_who_wait_for_a_slot_are_sent_after_it_and_others_stay() {
    let shards = Shards::start(BINARY, 2, 1);
    let (source, target) = (&shards.clusters[0], shards.clusters[1].nodes[0].address());
    shards.client(0).run("XGROUP CREATE b g $ MKSTREAM");
    let waits = [
        "BLPOP {b}list 0",
        "XREADGROUP GROUP g w BLOCK 0 STREAMS b >",
        "XREAD BLOCK 0 STREAMS b $",
        "BZPOPMIN {b}z 0",
    ];
    let (waiters, mut bystander) =
        (waits.map(|line| source.block(0, line)), source.block(0, "BLPOP c 0"));
    let mut subscriber = shards.client(0).speaking(Protocol::Resp3);
    subscriber.run("SSUBSCRIBE b");
    subscriber.run("SSUBSCRIBE c");
    let [mut in_transaction, mut watcher] = [0, 0].map(|index| shards.client(index));
    in_transaction.run_all("MULTI; INCR {b}n");
    watcher.run_all("WATCH {b}n; MULTI; INCR {b}n");

    move_to(&shards, "shard-2");
    for mut waiter in waiters {
        assert_eq!(moved_to(&waiter.receive()), Some(target));
    }
    assert_eq!(
        subscriber.receive().items()[..2].iter().map(ValueExt::text).collect::<Vec<_>>(),
        ["sunsubscribe", "b"]
    );
    assert_eq!(moved_to(&in_transaction.run("EXEC")), Some(target));
    assert_eq!(shards.client(1).run("INCR {b}n").integer(), 1);
    shards.client(0).pipeline(&[["RPUSH", "c", "x"], ["SPUBLISH", "c", "y"]]);
    assert_eq!(bystander.receive().to_string(), r#"["c", "x"]"#);
    assert_eq!(subscriber.receive().items()[2].text(), "y");

    // The key has changed while it was away.
    move_to(&shards, "shard-1");
    assert!(watcher.run("EXEC").is_null());
}

#[test]
fn a_watch_fails_if_its_key_has_left_though_the_transaction_s_keys_have_not() {
    let shards = Shards::start(BINARY, 2, 1);
    let mut client = shards.client(0);
    assert!(!client.run_all("WATCH b; MULTI; INCR c; EXEC")[3].is_null());
    client.run_all("WATCH b; MULTI; INCR c");
    move_to(&shards, "shard-2");
    assert!(client.run("EXEC").is_null());
}

#[test]
fn a_pipeline_gets_each_reply_in_its_place() {
    let shards = Shards::start(BINARY, 2, 1);
    let replies =
        shards.client(0).pipeline(&["b", "a", "d", "b", "a", "c"].map(|key| ["INCR", key]));
    let replies =
        replies.iter().map(|reply| moved_to(reply).map_or_else(|| reply.integer(), |_| 0));
    assert_eq!(Vec::from_iter(replies), [1, 0, 0, 2, 0, 1]);
}

#[test]
fn dead_letters_stay_in_their_stream_s_slot() {
    let shards = Shards::start(BINARY, 2, 1);
    let mut client = shards.client(0);
    client.run("XGROUP CREATE b g 0 MKSTREAM");
    assert!(client.run("MQ.POLICY b g MAXDELIVER 1 DEADLETTER c").error().starts_with("CROSSSLOT"));
    assert!(client.run("MQ.SHARD x").error().contains("for the nodes' own use"));
    let rule =
        |pattern, key| format!("MQ.RULE {pattern} ACKWAIT 9000 MAXDELIVER 1 DEADLETTER {key}");
    for (pattern, key) in
        [("a*", "dead:{key}"), ("*{b}", "{b}:dead"), ("{?}", "{key}:dead"), ("a*", "{x}{{key}}")]
    {
        assert!(client.run(&rule(pattern, key)).error().starts_with("CROSSSLOT"), "{pattern}");
    }
    client.run(&rule("{f}:*", "{f}:dead")).text();
    client.run(&rule("*:in", "dead:{{key}}")).text();
    client.run("XGROUP CREATE {b}:in g 0 MKSTREAM");
    assert_eq!(client.run("MQ.POLICY {b}:in g").field("deadletter").text(), "dead:{b}:in");
    client.run("MQ.RULE c ACKWAIT 10 MAXDELIVER 1 DEADLETTER {{key}}:dead").text();
    client.run_all("XGROUP CREATE c g 0 MKSTREAM; XADD c * f v; XREADGROUP GROUP g w STREAMS c >");
    wait_for("it is a dead letter", || (client.run("XLEN {c}:dead").integer() == 1).then_some(()));
}
