//! `import` and `export`, with shards or a Redis Cluster on either side.

use std::net::SocketAddr;
use std::process::Command;

use testkit::{
    Cluster, Contents, Redis, RedisCluster, Shards, ValueExt, finish, output_of, raftmq_command,
};

use crate::BINARY;

const LIBRARY: &str = "#!lua name=one\nredis.register_function('one', function() return 1 end)";

fn url(address: SocketAddr) -> String {
    format!("redis://{address}")
}

fn carry(verb: &str, source: &str, target: &str) -> Command {
    let mut command = raftmq_command(BINARY);
    command.args(verb.split(' ')).args([source, target]);
    command
}

fn filled_redis() -> Redis {
    let redis = Redis::start();
    let mut client = redis.client();
    for key in (0..40).map(|it| it.to_string()).chain(["{", "}{", "{}", "{tag}"].map(String::from))
    {
        for line in [
            "SET s:# v PXAT 9000000000000",
            "RPUSH l:# a b",
            "SADD m:# a",
            "ZADD z:# 1 a",
            "HSETEX h:# PXAT 9000000000000 FIELDS 1 f v",
            "XADD x:# 1-1 f v",
            "XGROUP CREATE x:# g 0",
            "XREADGROUP GROUP g w STREAMS x:# >",
        ] {
            client.run(&line.replace('#', &key));
        }
    }
    client
        .call(&[vec!["RPUSH".into(), "large".into()], vec!["x".repeat(1000); 3000]].concat())
        .integer();
    client.call(&["FUNCTION", "LOAD", LIBRARY]).text();
    redis
}

#[test]
fn data_goes_through_shards_a_redis_cluster_and_a_file_and_stays_the_same() {
    let (first, last, redis) = (filled_redis(), Redis::start(), RedisCluster::start(5000, &[]));
    let shards = Shards::start(BINARY, 3, 1);
    let (ours, theirs) =
        (url(shards.clusters[1].nodes[0].address()), url(redis.masters[1].address()));
    let file = last.dump_file().with_file_name("shards.rdb").display().to_string();
    let empty = || (0..3).for_each(|index| _ = shards.client(index).run("FLUSHALL").text());
    let assert_all = |verb, source: &str, target: &str| {
        let output = output_of(&mut carry(verb, source, target));
        assert!(output.contains("Alike on both sides: 265."), "{output}");
    };

    assert_all("import", &url(first.address()), &ours);
    assert!((0..3).all(|index| shards.client(index).run("DBSIZE").integer() > 50));
    assert_all("export", &ours, &theirs);
    assert!(redis.masters.iter().all(|it| it.client().run("FCALL one 0").integer() == 1));
    assert_all("export", &ours, &file);
    empty();
    assert_all("import", &file, &ours);
    empty();
    assert_all("import", &theirs, &ours);
    assert_all("export", &ours, &url(last.address()));
    Contents::of(&mut first.client()).assert_same(&Contents::of(&mut last.client()), &[]);
    assert!(
        output_of(raftmq_command(BINARY).args(["import", "--check", &theirs]))
            .contains("Keys checked: 265.")
    );
}

#[test]
fn what_the_shards_have_stays_unless_it_is_to_be_replaced() {
    let (source, shards) = (Cluster::start(BINARY, 1), Shards::start(BINARY, 2, 1));
    let (from, to) = (url(source.nodes[0].address()), url(shards.clusters[0].nodes[0].address()));
    let (mut old, mut new) = (source.client(0), shards.router());
    for line in [
        "RPUSH a theirs",
        "MQ.RULE * MAXDELIVER 3 DEADLETTER {{key}}:dead ACKWAIT 5000",
        "XGROUP CREATE d g 0 MKSTREAM",
        "MQ.POLICY d g ACKWAIT 9000",
    ] {
        assert!(!old.run(line).to_string().contains("ERR"), "{line}");
    }
    for line in [
        "RPUSH a ours",
        "SET b 1",
        "SET c 1",
        "SET raftmq-import-in-progress:owner dead",
        "SET raftmq-import-in-progress:1 x",
        "SET raftmq-import-in-progress:2 x",
    ] {
        new.run(line);
    }
    let (succeeded, output) = finish(&mut carry("import", &from, &to));
    assert!(!succeeded && output.contains("Keys copied: 1. Already in the target: 1."), "{output}");
    assert_eq!(new.run("LINDEX a 0").text(), "ours");
    assert_eq!(new.run("MQ.POLICY d g"), old.run("MQ.POLICY d g"));
    output_of(&mut carry("import --overwrite --prune --yes", &from, &to));
    assert_eq!(new.run("LINDEX a 0").text(), "theirs");
    assert_eq!([0, 1].map(|index| shards.client(index).run("DBSIZE").integer()), [0, 2]);

    old.run("XGROUP CREATE e g 0 MKSTREAM");
    old.run("MQ.POLICY e g DEADLETTER elsewhere").text();
    old.pipeline(&[["SELECT", "1"], ["INCR", "far"]]);
    let (succeeded, output) = finish(&mut carry("import", &from, &to));
    assert!(!succeeded && output.contains("the target has only database 0"), "{output}");
    assert!(
        output.contains("its dead letters go to elsewhere") && new.run("EXISTS e").integer() == 0,
        "{output}"
    );
}

#[test]
fn a_database_that_the_source_cannot_have_is_left_alone() {
    let (shards, redis) = (Shards::start(BINARY, 1, 1), Redis::start());
    let mut target = redis.client();
    shards.client(0).run_all("SET job 1");
    target.run_all("SET stale 1; SELECT 1; SET cache 1");
    let urls = [shards.clusters[0].nodes[0].address(), redis.address()].map(url);
    output_of(&mut carry("export --prune --yes", &urls[0], &urls[1]));
    assert_eq!(target.run("KEYS *").to_string(), r#"["cache"]"#);
    assert_eq!(redis.client().run("KEYS *").to_string(), r#"["job"]"#);
}

#[test]
fn a_payload_whose_dead_letters_go_to_another_slot_is_refused() {
    let (plain, shards) = (Cluster::start(BINARY, 1), Shards::start(BINARY, 1, 1));
    let mut source = plain.client(0);
    source.run_all(
        "XGROUP CREATE orders g 0 MKSTREAM; MQ.POLICY orders g ACKWAIT 9 MAXDELIVER 2 DEADLETTER dead",
    );
    let payload = source.run("DUMP orders");
    let restore =
        |key: &str| shards.client(0).call(&[b"RESTORE", key.as_bytes(), b"0", payload.bytes()]);
    assert!(restore("orders").error().starts_with("CROSSSLOT"));
    assert_eq!(restore("{dead}orders").text(), "OK");
}

#[test]
fn a_rule_does_not_act_on_a_queue_whose_own_settings_override_it() {
    let (source, shards) = (Cluster::start(BINARY, 1), Shards::start(BINARY, 2, 1));
    let (from, to) = (url(source.nodes[0].address()), url(shards.clusters[0].nodes[0].address()));
    let (mut old, mut new) = (source.client(0), shards.router());
    let keys = Vec::from_iter((0..40).map(|number| format!("jobs:{number}")));
    for key in &keys {
        old.run_all(&format!(
            "XGROUP CREATE {key} g 0 MKSTREAM; MQ.POLICY {key} g ACKWAIT 3600000
            XADD {key} 1 f v; XREADGROUP GROUP g w STREAMS {key} >"
        ));
    }
    old.run("MQ.RULE * ACKWAIT 1 MAXDELIVER 1 DEADLETTER {{key}}:dead").text();
    for verb in ["import", "import", "import --overwrite"] {
        output_of(&mut carry(verb, &from, &to));
        for line in keys.iter().map(|key| format!("XPENDING {key} g")) {
            assert_eq!(new.run(&line), old.run(&line), "{verb}: {line}");
        }
    }
}

#[test]
fn a_stream_whose_policy_is_refused_is_said_to_be_there_without_it() {
    let (source, shards) = (Cluster::start(BINARY, 1), Shards::start(BINARY, 1, 1));
    let (from, to) = (url(source.nodes[0].address()), url(shards.clusters[0].nodes[0].address()));
    source.client(0).run_all(
        "XGROUP CREATE o g 0 MKSTREAM; MQ.POLICY o g ACKWAIT 1000 MAXDELIVER 2 DEADLETTER {o}:dead",
    );
    shards.router().run("SET {o}:dead text").text();
    for finding in ["not with all its settings", "polic"] {
        let (succeeded, output) = finish(&mut carry("import", &from, &to));
        assert!(!succeeded && output.contains(finding), "{output}");
    }
}
