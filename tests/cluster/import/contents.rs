//! What arrives. The tests ask both sides themselves, and do not rely on the import's comparison.

use testkit::{Client, Redis, Value, ValueExt};

use super::{assert_incomplete, assert_same, import, import_urls, sorted_keys, url};
use crate::support::{one_node, output_of};

const EVERY_TYPE: &str = "
    SET text hello PXAT 4102444800123
    SET number 42
    RPUSH list a b a
    PEXPIREAT list 4102444800456
    SADD set a b 3
    ZADD zset -inf low 0.1 tenth 1e-300 tiny -0 zero 1.7976931348623157e308 high
    HSET hash a 1 b 2

    XADD orders 1-1 n 1
    XADD orders 2-1 n 2
    XADD orders 3-1 n 3 n again
    XADD orders 4-1 n 4
    XADD orders 5-1 n 5
    XADD orders 6-1 n 6
    XGROUP CREATE orders billing 0
    XGROUP CREATE orders none $
    XGROUP CREATE orders ahead 99-9
    XGROUP CREATECONSUMER orders billing idle
    XREADGROUP GROUP billing ann COUNT 2 STREAMS orders >
    XREADGROUP GROUP billing bob COUNT 3 STREAMS orders >
    XACK orders billing 2-1
    XCLAIM orders billing cy 0 3-1 IDLE 3600000 RETRYCOUNT 7
    XTRIM orders MINID 2
    XDEL orders 4-1 6-1

    XADD drained 7-7 n 1
    XGROUP CREATE drained billing 0
    XREADGROUP GROUP billing ann STREAMS drained >
    XTRIM drained MAXLEN 0
    XGROUP CREATE unused g $ MKSTREAM
    XGROUP DESTROY unused g
    XADD last 18446744073709551615-18446744073709551615 n 1

    SELECT 15
    SET elsewhere 1
    SELECT 0";

const SINCE_8: &str = "
    HPEXPIREAT hash 4102444800789 FIELDS 1 a
    XNACK orders billing FAIL IDS 1 5-1
    XCFGSET orders IDMP-DURATION 77";

/// Every type, with all that this version of the server has.
pub fn add_everything(client: &mut Client, version: &str) {
    client.run_all(EVERY_TYPE);
    add_bulk(client);
    match version {
        "6.2" => return,
        "8.8" => _ = client.run_all(SINCE_8),
        "valkey" => _ = client.run_all("HPEXPIREAT hash 4102444800789 FIELDS 1 a"),
        _ => {}
    }
    let library = "#!lua name=shop\nredis.register_function('one', function() return 1 end)";
    assert_eq!(client.call(&["FUNCTION", "LOAD", library]).text(), "shop");
}

/// Keys that take many pages, and many that take one.
fn add_bulk(client: &mut Client) {
    let mut commands = Vec::new();
    for n in 1..=700 {
        for line in [
            "RPUSH long-list #",
            "SADD long-set m#",
            "ZADD long-zset # m#",
            "HSET long-hash f# #",
            "XADD long-stream #-0 n #",
        ] {
            commands.push(line.replace('#', &n.to_string()));
        }
        commands.extend((n % 2 == 0).then(|| format!("SET key:{n} {n} EX 1000")));
    }
    commands.push("XGROUP CREATE long-stream g 0".into());
    commands.push("XREADGROUP GROUP g ann COUNT 500 STREAMS long-stream >".into());
    commands.push("XTRIM long-stream MINID 300".into());
    client.pipeline(&commands.iter().map(|it| it.split(' ').collect()).collect::<Vec<Vec<_>>>());
    client.run("SETRANGE long-text 2097151 x");
    client.call(&[b"SET".as_slice(), b"\xff\r\n\0", b""]);
}

/// The reply, less what may differ: idle times, the spelling of scores, and an order of no meaning.
fn answer(client: &mut Client, line: &str) -> Value {
    let reply = client.run(line);
    let each =
        |change: fn(&Value) -> Value| Value::Array(reply.items().iter().map(change).collect());
    match line.split(' ').next().unwrap() {
        "XPENDING" => each(|it| Value::Array([0, 1, 3].map(|at| it.items()[at].clone()).into())),
        "ZRANGE" => each(|it| match it.text().parse::<f64>() {
            Ok(score) => Value::Integer((score + 0.0).to_bits() as i64),
            Err(_) => it.clone(),
        }),
        "HGETALL" | "SMEMBERS" => {
            let width = if line.starts_with('H') { 2 } else { 1 };
            let mut items: Vec<_> = reply.items().chunks(width).collect();
            items.sort();
            Value::Array(items.concat())
        }
        _ => reply,
    }
}

#[track_caller]
fn assert_same_fields(one: &Value, other: &Value, fields: &[&str]) {
    fields.iter().for_each(|name| assert_eq!(one.field(name), other.field(name), "{name}"));
}

fn everything_arrives(redis: &Redis, version: u8) {
    let (cluster, mut source) = (one_node(), redis.client());
    source.run_all(EVERY_TYPE);
    source.run_all(if version >= 8 { SINCE_8 } else { "" });
    add_bulk(&mut source);
    source.run_all("ACL SETUSER reader on >hush ~* +@read +@connection -@dangerous +select");
    let from = format!("redis://reader:hush@{}", redis.address());
    let output = output_of(&mut import_urls(&from, &url(cluster.nodes[0].address())));
    assert!(output.contains("copied: 368.") && output.contains("both sides: 368."), "{output}");

    let mut target = cluster.client(0);
    assert_eq!(sorted_keys(&mut target), sorted_keys(&mut source));
    let mut questions = vec!["MGET text number long-text key:2 key:700".to_owned()];
    for prefix in ["", "long-"] {
        let lines =
            ["LRANGE #list 0 -1", "SMEMBERS #set", "ZRANGE #zset 0 -1 WITHSCORES", "HGETALL #hash"];
        questions.extend(lines.map(|line| line.replace('#', prefix)));
    }
    for (key, group) in [("orders", "billing"), ("drained", "billing"), ("long-stream", "g")] {
        questions.push(format!("XPENDING {key} {group} - + 1000"));
        questions.push(format!("XRANGE {key} - +"));
    }
    questions.extend((version >= 8).then(|| "HPEXPIRETIME hash FIELDS 2 a b".to_owned()));
    for line in questions {
        assert!(answer(&mut target, &line) == answer(&mut source, &line), "{line}");
    }

    let (mut of_stream, mut of_group) = (
        vec!["length", "last-generated-id", "groups"],
        vec!["name", "consumers", "last-delivered-id"],
    );
    if version >= 7 {
        of_stream.extend(["entries-added", "max-deleted-entry-id"]);
        of_group.push("entries-read");
    }
    if version >= 8 {
        of_stream.push("idmp-duration");
        of_group.push("lag");
    }
    for key in ["orders", "drained", "unused", "last", "long-stream"] {
        let [stream, groups] = ["STREAM", "GROUPS"].map(|what| format!("XINFO {what} {key}"));
        assert_same_fields(&source.run(&stream), &target.run(&stream), &of_stream);
        for (one, other) in source.run(&groups).items().iter().zip(target.run(&groups).items()) {
            assert_same_fields(one, other, &of_group);
        }
    }

    let idle = target.run("XPENDING orders billing 3-1 3-1 1").items()[0].items()[2].integer();
    assert!((3_599_000..3_700_000).contains(&idle), "{idle}");
    for (key, deadline) in [("text", 4_102_444_800_123), ("list", 4_102_444_800_456)] {
        let error = target.run(&format!("PEXPIRETIME {key}")).integer().abs_diff(deadline);
        assert!(error <= if version >= 7 { 0 } else { 5000 }, "{key} is {error} ms off");
    }
    assert_eq!(target.run("PTTL number").integer(), -1);
    target.run("SELECT 15");
    assert_eq!(sorted_keys(&mut target), [b"elsewhere"]);
}

#[test]
fn everything_arrives_from_redis_8_8_for_a_user_who_may_only_read() {
    everything_arrives(&Redis::start(), 8);
}

#[test]
fn everything_arrives_from_redis_7_0() {
    everything_arrives(&Redis::start_version("7.0"), 7);
}

#[test]
fn everything_arrives_from_redis_6_2() {
    everything_arrives(&Redis::start_version("6.2"), 6);
}

#[test]
fn everything_arrives_from_valkey() {
    let (valkey, cluster) = (Redis::start_valkey(), one_node());
    add_everything(&mut valkey.client(), "valkey");
    output_of(&mut import(valkey.address(), &cluster));
    assert_same(&mut valkey.client(), &mut cluster.client(0), "valkey");
}

#[test]
fn large_elements_after_small_ones_are_asked_for_in_smaller_pages() {
    let (redis, cluster) = (Redis::start(), one_node());
    let mut source = redis.client();
    let mut elements = vec![b"small".to_vec(); 200];
    elements.extend((0..10).map(|n| vec![n; 1 << 20]));
    source.call(&[vec![b"RPUSH".to_vec(), b"list".to_vec()], elements].concat());
    output_of(&mut import(redis.address(), &cluster));
    assert!(cluster.client(0).run("LRANGE list 0 -1") == source.run("LRANGE list 0 -1"));
}

#[test]
fn what_cannot_be_carried_is_named_and_the_rest_arrives() {
    let (redis, cluster) = (Redis::start_with(&["--databases", "32"]), one_node());
    let mut source = redis.client();
    source.call(&[b"RPUSH".as_slice(), b"huge", b"first", &vec![0; 65 << 20]]).integer();
    source.call(&["ARSET", "array\x1b[2J", "0", "a"]).integer();
    source.run_all("SET fine 1\nXADD once IDMP p 1 * n 1\nSELECT 20\nSET far 1");
    assert_incomplete(
        &mut import(redis.address(), &cluster),
        &[
            "Not carried: db 20, with 1 keys",
            "Not carried: db 0 key huge: it has an item of over 64 MiB",
            r"Not carried: db 0 key array\x1b[2J: raftmq does not have the type array",
            "Not carried: db 0 key once: it was copied without the ids",
            "incomplete: 4 not carried",
        ],
    );
    let mut target = cluster.client(0);
    assert_eq!(sorted_keys(&mut target), [b"fine", b"once"]);

    let [from, to] = [redis.address(), cluster.nodes[0].address()].map(url);
    output_of(&mut import_urls(&format!("{from}/20"), &format!("{to}/2")));
    target.run("SELECT 2");
    assert_eq!(sorted_keys(&mut target), [b"far"]);
}

#[test]
fn pending_entries_past_a_last_id_that_was_moved_back_are_named() {
    let (redis, cluster) = (Redis::start(), one_node());
    let rewind = "
        XADD orders 9-0 n 1
        XGROUP CREATE orders billing 0
        XREADGROUP GROUP billing ann STREAMS orders >
        XTRIM orders MAXLEN 0
        XSETID orders 5-0";
    redis.client().run_all(rewind);
    let finding = "key orders: it was copied without the pending entries past its last id";
    assert_incomplete(&mut import(redis.address(), &cluster), &[finding]);
}

#[test]
fn the_scheduled_messages_of_another_raftmq_are_named() {
    let (source, target) = (one_node(), one_node());
    source.client(0).run_all("XADD plain * n 1\nMQ.SCHEDULE later IN 3600000 n 1");
    assert_incomplete(
        &mut import(source.nodes[0].address(), &target),
        &["key later: it was copied without its scheduled messages", "incomplete: 1 not carried"],
    );
}
