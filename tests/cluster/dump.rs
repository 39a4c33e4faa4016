//! Payloads of `DUMP` pass between raftmq and each kind of server. The differential test exchanges
//! random values with Redis 8.8.

use testkit::{Client, Redis, Value, ValueExt};

use crate::support::{entries, ids, one_node, three_nodes};

const LIBRARY: &str =
    "#!lua name=jobs\nredis.register_function('answer', function() return 42 end)";

/// Copies a key, and returns the reply of `RESTORE`.
fn copy(from: &mut Client, to: &mut Client, key: &str) -> Value {
    let payload = from.call(&["DUMP", key]);
    to.call(&[b"RESTORE", key.as_bytes(), b"0", payload.bytes(), b"REPLACE"])
}

fn run_all(client: &mut Client, lines: &[String]) {
    let commands = Vec::from_iter(lines.iter().map(|line| Vec::from_iter(line.split(' '))));
    for (line, reply) in lines.iter().zip(client.pipeline(&commands)) {
        assert!(!matches!(reply, Value::Error(_)), "{line}: {reply}");
    }
}

/// A small and a large key of each type, each with a command that shows it. `version` is that of
/// the Redis whose commands the server has.
fn fill(client: &mut Client, version: u32) -> Vec<(String, String)> {
    let (mut lines, mut keys) = (Vec::new(), Vec::new());
    for (size, padding) in [(3, 1), (600, 70)] {
        let mut add = |name: &str, write: &dyn Fn(&str, u32) -> String, read: &str| {
            let key = format!("{name}{size}");
            lines.extend((1..=size).map(|number| write(&key, number)));
            keys.push((key.clone(), read.replace("KEY", &key)));
        };
        let word = |number| format!("w{number:0padding$}");
        add("string", &|key, n| format!("APPEND {key} {}", word(n)), "GET KEY");
        add("list", &|key, n| format!("RPUSH {key} {} {n}", word(n)), "LRANGE KEY 0 -1");
        add("numbers", &|key, n| format!("SADD {key} {n}"), "SORT KEY");
        add("set", &|key, n| format!("SADD {key} {}", word(n)), "SORT KEY ALPHA");
        add(
            "zset",
            &|key, n| format!("ZADD {key} -{n}.5 {}", word(n)),
            "ZRANGE KEY 0 -1 WITHSCORES",
        );
        add("hash", &|key, n| format!("HSET {key} {n} {}", word(n)), "HMGET KEY 1 3 600");
        add("stream", &|key, n| format!("XADD {key} {n} job {}", word(n)), "XRANGE KEY - +");
        if version >= 7 {
            lines.push(format!("XGROUP CREATE stream{size} g 0"));
            lines.push(format!("XREADGROUP GROUP g ann COUNT 2 STREAMS stream{size} >"));
            lines.push(format!("XREADGROUP GROUP g bob COUNT 200 STREAMS stream{size} >"));
            lines.push(format!("XDEL stream{size} 2"));
            keys.push((format!("stream{size}"), format!("XPENDING stream{size} g")));
        }
    }
    run_all(client, &lines);
    keys
}

fn exchange(server: &Redis, version: u32) {
    let cluster = one_node();
    let (mut ours, mut theirs) = (cluster.client(0), server.client());
    for (key, read) in fill(&mut theirs, version) {
        let expected = theirs.run(&read);
        assert_eq!(copy(&mut theirs, &mut ours, &key).text(), "OK", "{key}");
        assert_eq!(ours.run(&read), expected, "{read}");
        theirs.call(&["DEL", &key]);
        assert_eq!(copy(&mut ours, &mut theirs, &key).text(), "OK", "{key}");
        assert_eq!(theirs.run(&read), expected, "{read}");
    }
    // What only raftmq has does not keep the rest from arriving.
    ours.run("MQ.SCHEDULE stream3 IN 600000 job later");
    assert_eq!(copy(&mut ours, &mut theirs, "stream3").text(), "OK");
    assert_eq!(theirs.run("XRANGE stream3 - +"), ours.run("XRANGE stream3 - +"));
    if version >= 7 {
        theirs.call(&["FUNCTION", "LOAD", LIBRARY]);
        let copy_libraries = |from: &mut Client, to: &mut Client| {
            let payload = from.run("FUNCTION DUMP");
            assert_eq!(to.call(&[&b"FUNCTION"[..], b"RESTORE", payload.bytes()]).text(), "OK");
            assert_eq!(to.run("FCALL answer 0").integer(), 42);
        };
        copy_libraries(&mut theirs, &mut ours);
        theirs.run("FUNCTION FLUSH");
        copy_libraries(&mut ours, &mut theirs);
    }
}

#[test]
fn payloads_pass_to_and_from_redis_6_2() {
    exchange(&Redis::start_version("6.2"), 6);
}

#[test]
fn payloads_pass_to_and_from_redis_7_0() {
    exchange(&Redis::start_version("7.0"), 7);
}

#[test]
fn payloads_pass_to_and_from_redis_8_8() {
    exchange(&Redis::start(), 8);
}

#[test]
fn payloads_pass_to_and_from_valkey() {
    exchange(&Redis::start_valkey(), 7);
}

#[test]
fn the_groups_of_redis_6_2_and_the_field_deadlines_of_valkey_are_restored() {
    let (cluster, old, valkey) = (one_node(), Redis::start_version("6.2"), Redis::start_valkey());
    let (mut ours, mut old, mut valkey) = (cluster.client(0), old.client(), valkey.client());
    for line in ["XADD s 1 a b", "XADD s 2 a b", "XGROUP CREATE s g 0"] {
        old.run(line);
    }
    old.run("XREADGROUP GROUP g ann COUNT 1 STREAMS s >");
    copy(&mut old, &mut ours, "s");
    assert_eq!(ours.run("XPENDING s g"), old.run("XPENDING s g"));
    assert_eq!(ours.run("XINFO GROUPS s").items()[0].field("lag").integer(), 1);

    valkey.run("HSET h kept 1 expiring 2");
    valkey.run("HPEXPIREAT h 9000000000000 FIELDS 1 expiring");
    copy(&mut valkey, &mut ours, "h");
    assert_eq!(
        ours.run("HPEXPIRETIME h FIELDS 2 kept expiring").to_string(),
        "[-1, 9000000000000]"
    );
}

#[test]
fn a_held_message_arrives_on_redis_as_pending_and_a_worker_can_claim_it() {
    let (cluster, redis) = (one_node(), Redis::start());
    let (mut ours, mut redis) = (cluster.client(0), redis.client());
    ours.run("XGROUP CREATE s g 0 MKSTREAM");
    ours.run("MQ.POLICY s g ACKWAIT 600000 ORDERBY user");
    ours.run("XADD s 1 user ann");
    ours.run("XADD s 2 user ann");
    assert_eq!(ids(entries(&ours.run("XREADGROUP GROUP g c STREAMS s >"))), ["1-0"]);
    assert_eq!(copy(&mut ours, &mut redis, "s").text(), "OK");
    assert_eq!(ids(&redis.run("XPENDING s g - + 9")), ["1-0", "2-0"]);
    assert_eq!(ids(&redis.run("XAUTOCLAIM s g other 600000 0").items()[1]), ["2-0"]);
}

#[test]
fn restoring_a_policy_needs_the_right_to_its_dead_letter_key() {
    let cluster = one_node();
    let (mut admin, mut ann) = (cluster.client(0), cluster.client(0));
    admin.run("XGROUP CREATE own g 0 MKSTREAM");
    admin.run("MQ.POLICY own g ACKWAIT 1 MAXDELIVER 1 DEADLETTER other");
    admin.run("ACL SETUSER ann on >secret +@all ~own");
    ann.run("AUTH ann secret");
    let refusal = copy(&mut admin, &mut ann, "own").to_string();
    assert!(refusal.starts_with("-NOPERM"), "{refusal}");
    admin.run("ACL SETUSER ann ~other");
    assert_eq!(copy(&mut admin, &mut ann, "own").text(), "OK");
}

#[test]
fn a_restored_field_expires_on_redis_though_no_one_asks_for_it() {
    let (cluster, redis) = (one_node(), Redis::start());
    let (mut ours, mut redis) = (cluster.client(0), redis.client());
    ours.run("HSET h kept v");
    ours.run("HSETEX h PX 300 FIELDS 1 expiring v");
    assert_eq!(copy(&mut ours, &mut redis, "h").text(), "OK");
    testkit::wait_until("one field is left", || redis.run("HLEN h").integer() == 1);
}

#[test]
fn a_restored_queue_serves_those_who_wait_for_it() {
    let cluster = three_nodes();
    let mut client = cluster.client(0);
    client.run("RPUSH list job");
    client.run("XADD stream 1 a b");
    let mut waiters = [(1, "BLPOP list2 0"), (2, "XREAD BLOCK 0 STREAMS stream2 0")]
        .map(|(node, line)| cluster.block(node, line));
    for (key, name) in [("list", b"list2".as_slice()), ("stream", b"stream2")] {
        let payload = client.call(&["DUMP", key]);
        client.call(&[b"RESTORE", name, b"0", payload.bytes()]);
    }
    assert_eq!(waiters[0].receive().items()[1].text(), "job");
    assert_eq!(ids(entries(&waiters[1].receive())), ["1-0"]);
}

#[test]
fn a_type_that_raftmq_lacks_is_named() {
    let (cluster, redis) = (one_node(), Redis::start());
    let (mut ours, mut redis) = (cluster.client(0), redis.client());
    redis.run("ARSET array 0 a");
    redis.run("VADD vectors VALUES 2 1 2 point");
    assert!(copy(&mut redis, &mut ours, "array").error().ends_with("no arrays"));
    assert!(copy(&mut redis, &mut ours, "vectors").error().ends_with("no module type 'vectorset'"));
}
