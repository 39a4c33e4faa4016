//! `raftmq export`, to a server and to a file.

use testkit::{Redis, Scratch, ValueExt};

use super::contents::add_everything;
use super::{assert_incomplete, assert_same, export, on_every_server, start_server, url};
use crate::support::{BINARY, assert_refuses, one_node, output_of};

on_every_server!(everything_arrives);
fn everything_arrives(version: &str) {
    let (cluster, redis) = (one_node(), start_server(version, &[]));
    add_everything(&mut cluster.client(0), version);
    let output = output_of(&mut export(&cluster, url(redis.address())));
    assert!(output.contains("copied: 368.") && output.contains("both sides: 368."), "{output}");
    assert_same(&mut cluster.client(0), &mut redis.client(), version);
}

#[test]
fn a_file_loads_on_the_servers_that_are_named() {
    let (cluster, scratch) = (one_node(), Scratch::new("export"));
    let (mut source, path) = (cluster.client(0), scratch.join("out.rdb"));
    let load = |version| {
        start_server(
            version,
            &["--dir", scratch.path().to_str().unwrap(), "--dbfilename", "out.rdb"],
        )
    };
    add_everything(&mut source, "7.0");
    let mut command = export(&cluster, &path);
    assert!(output_of(&mut command).contains("loads on Redis 7.0 or later, and on Valkey"));
    for version in ["7.0", "valkey", "8.8"] {
        assert_same(&mut source, &mut load(version).client(), version);
    }

    source.run_all("HPEXPIREAT hash 4102444800789 FIELDS 1 a\nXCFGSET orders IDMP-DURATION 77");
    assert_refuses(&mut command, "exists; give another name, or --overwrite");
    assert!(output_of(command.arg("--overwrite")).contains("loads on Redis 8.6 or later."));
    let redis = load("8.8");
    assert_same(&mut source, &mut redis.client(), "8.8");
    assert_eq!(redis.client().run("XINFO STREAM orders").field("idmp-duration").integer(), 77);
}

#[test]
fn what_redis_cannot_hold_is_named_and_a_held_message_arrives_as_pending() {
    let (cluster, scratch) = (one_node(), Scratch::new("export"));
    cluster.client(0).run_all(
        "MQ.RULE other:* QUOTA 5
        XGROUP CREATE jobs g 0 MKSTREAM
        MQ.POLICY jobs g ACKWAIT 600000 ORDERBY customer
        XADD jobs 1-1 customer ann
        XADD jobs 2-1 customer ann
        XREADGROUP GROUP g worker STREAMS jobs >
        MQ.SCHEDULE later IN 3600000 n 1
        HSETEX hash EX 3600 FIELDS 1 a 1",
    );
    let findings = [
        "Not carried: rule other:*",
        "key jobs: it was copied without its groups' policies",
        "key later: it was copied without its scheduled messages",
    ];
    let (new, old) = (Redis::start(), Redis::start_version("7.0"));
    assert_incomplete(&mut export(&cluster, url(new.address())), &findings);
    let output = assert_incomplete(&mut export(&cluster, url(old.address())), &findings);
    assert!(
        output.contains("key hash: it was copied without the expiry of its fields"),
        "{output}"
    );
    assert_incomplete(&mut export(&cluster, scratch.join("dump.rdb")), &findings);
    let loaded = Redis::start_with(&["--dir", scratch.path().to_str().unwrap()]);

    for redis in [new, old, loaded] {
        let claimed = redis.client().run("XAUTOCLAIM jobs g other 300000 0 JUSTID");
        assert_eq!(claimed.items()[1].to_string(), r#"["2-1"]"#);
        assert_eq!(redis.client().run("XPENDING jobs g").items()[0].integer(), 2);
    }
}

#[test]
fn only_raftmq_is_exported_and_a_mistyped_url_is_no_file() {
    let (cluster, redis) = (one_node(), Redis::start());
    let mut swapped = testkit::raftmq_command(BINARY);
    swapped.args(["export", &url(redis.address()), &url(cluster.nodes[0].address())]);
    assert_refuses(&mut swapped, "the source is not raftmq");
    let refusal = assert_refuses(&mut export(&cluster, ":hush@host:6379"), "ends in .rdb");
    assert!(!refusal.contains("hush"), "{refusal}");
}
