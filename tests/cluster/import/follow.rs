//! `raftmq import --follow`, while nothing breaks. The differential test adds random commands.

use testkit::{Client, Cluster, Importer, Redis, Signal, ValueExt, wait_until};

use super::contents::add_everything;
use super::{assert_same, import, on_every_server, sorted_keys, start_server};
use crate::support::{BINARY, assert_refuses, one_node};

on_every_server!(everything_arrives_in_the_snapshot_and_in_the_stream);
fn everything_arrives_in_the_snapshot_and_in_the_stream(version: &str) {
    for is_in_snapshot in [true, false] {
        let (redis, cluster) = (start_server(version, &[]), one_node());
        let mut source = redis.client();
        if is_in_snapshot {
            add_everything(&mut source, version);
        }
        let mut importer = Importer::start(BINARY, redis.address(), cluster.nodes[0].address());
        if !is_in_snapshot {
            add_everything(&mut source, version);
            // Redis 7.0 does not replicate how many entries a group has read, but it does this.
            source.run_all("XGROUP SETID orders billing 5-1\nXGROUP SETID drained billing 7-7");
            source.run_all("XGROUP SETID long-stream g 500-0");
        }
        importer.finish();
        let mut target = cluster.client(0);
        assert_same(&mut source, &mut target, version);
        assert_eq!(target.info("import")["import_hold"], "none");
    }
}

#[test]
fn a_groups_lag_is_right_although_redis_7_0_does_not_replicate_its_count() {
    let (redis, cluster) = (start_server("7.0", &[]), one_node());
    let (mut source, read) = (redis.client(), "XREADGROUP GROUP g ann COUNT 1 STREAMS s >");
    source.run_all(&format!("XADD s 1 n 1\nXADD s 2 n 2\nXGROUP CREATE s g 0\n{read}"));
    let mut importer = Importer::start(BINARY, redis.address(), cluster.nodes[0].address());
    source.run(read);
    importer.finish();
    assert_eq!(cluster.client(0).run("XINFO GROUPS s").items()[0].field("lag").integer(), 0);
}

#[test]
fn scripts_that_redis_6_2_replicates_verbatim_run_in_the_target() {
    let redis = start_server("6.2", &["--lua-replicate-commands", "no"]);
    let (cluster, mut source) = (one_node(), redis.client());
    let early = source.call(&["SCRIPT", "LOAD", "return redis.call('INCR', 'early')"]);
    let mut importer = Importer::start(BINARY, redis.address(), cluster.nodes[0].address());
    for _ in 0..2 {
        source.call(&["EVALSHA", early.text(), "0"]).integer();
        source.call(&["EVAL", "return redis.call('INCR', 'late')", "0"]).integer();
    }
    source.call(&["EVAL", "return redis.call('SET', 'dice', math.random(99))", "0"]);
    let (succeeded, output) = importer.interrupt();
    assert!(
        !succeeded && output.contains("math.random") && output.contains(": 1 not carried"),
        "{output}"
    );
    assert_eq!(cluster.client(0).run("MGET early late").to_string(), r#"["2", "2"]"#);
}

#[test]
fn a_transaction_arrives_whole() {
    let (redis, cluster) = (start_server("8.8", &[]), one_node());
    let mut importer = Importer::start(BINARY, redis.address(), cluster.nodes[0].address());
    // It is several times the size of a batch.
    let script = "for n = 1, 300 do redis.call('RPUSH', 'list', ARGV[1]) end";
    redis.client().call(&["EVAL", script, "0", &"x".repeat(10_000)]);
    let mut target = cluster.client(0);
    wait_until("the list arrives", || {
        let length = target.run("LLEN list").integer();
        assert!(length == 0 || length == 300, "{length}");
        length > 0
    });
    importer.finish();
}

#[test]
fn ctrl_c_waits_for_a_target_that_is_behind() {
    let (redis, mut cluster) = (start_server("8.8", &[]), one_node());
    let mut importer = Importer::start(BINARY, redis.address(), cluster.nodes[0].address());
    cluster.nodes[0].kill();
    redis.client().run("SET last 1");
    importer.wait_for("Waiting for the target");
    importer.process.signal(Signal::INT);
    importer.wait_for("Waiting for the source's last writes");
    cluster.start_all();
    assert!(importer.process.wait().success(), "{}", importer.process.output());
    assert_eq!(cluster.client(0).run("GET last").text(), "1");
}

/// An import that has had Ctrl-C, and cannot end until its target is started again.
struct Ending {
    redis: Option<Redis>,
    cluster: Cluster,
    importer: Importer,
    source: Client,
}

impl Ending {
    /// From here on, nothing that the source does reaches the importer.
    fn without_link() -> Self {
        let (redis, mut cluster) = (start_server("8.8", &[]), one_node());
        let mut importer = Importer::start(BINARY, redis.address(), cluster.nodes[0].address());
        let (mut source, mut monitor) = (redis.client(), redis.client());
        cluster.nodes[0].kill();
        source.run("SET last 1");
        importer.wait_for("Waiting for the target");
        importer.process.signal(Signal::INT);
        importer.wait_for("Waiting for the source's last writes");
        // The importer then knows where the source was at Ctrl-C.
        monitor.run("MONITOR");
        while !monitor.receive().text().contains("INFO") {}
        source.run_all("CONFIG SET maxclients 1; CLIENT KILL TYPE replica");
        Self { redis: Some(redis), cluster, importer, source }
    }

    fn assert_ends(&mut self, succeeds: bool, with: &str) {
        let (status, output) = (self.importer.process.wait(), self.importer.process.output());
        assert!(status.success() == succeeds && output.contains(with), "{output}");
    }
}

#[test]
fn a_write_after_ctrl_c_that_has_not_arrived_fails_the_import() {
    let mut ending = Ending::without_link();
    ending.source.run("SET late 1");
    ending.cluster.start_all();
    ending.assert_ends(false, "lacks its later writes");
}

#[test]
fn a_source_that_is_gone_at_the_end_fails_the_import() {
    let mut ending = Ending::without_link();
    ending.source.run("SET late 1");
    ending.redis = None;
    ending.cluster.start_all();
    ending.assert_ends(false, "has stopped answering");
}

#[test]
fn what_is_no_write_of_a_client_does_not_fail_the_import() {
    let mut ending = Ending::without_link();
    ending.source.run("PUBLISH __sentinel__:hello from-a-sentinel");
    ending.cluster.start_all();
    ending.assert_ends(true, "has all that the source had");
}

/// A save resets the source's count of changes.
#[test]
fn after_a_save_the_import_waits_for_what_came_before_it() {
    let mut ending = Ending::without_link();
    ending.source.run_all("SET late 1; SAVE");
    ending.cluster.start_all();
    let mut target = ending.cluster.client(0);
    wait_until("the target has caught up with Ctrl-C", || !target.run("GET last").is_null());
    ending.source.run("CONFIG SET maxclients 100");
    ending.assert_ends(true, "Make sure that its clients have stopped");
    assert_eq!(target.run("GET late").text(), "1");
}

#[test]
fn a_command_that_raftmq_refuses_is_named_and_fails_the_import_even_after_a_restart() {
    let (redis, cluster) = (start_server("8.8", &["--databases", "32"]), one_node());
    let (mut source, mut target) = (redis.client(), cluster.client(0));
    let mut importer = Importer::start(BINARY, redis.address(), cluster.nodes[0].address());
    source.run_all(
        "MULTI\nINCR n\nARSET array 0 a\nINCR n\nSETRANGE huge 70000000 x\nINCR n\nEXEC
        SELECT 20\nSET far 1\nSELECT 0\nARSET other 0 a\nINCR n",
    );
    wait_until("the rest arrives", || target.run("GET n").to_string() == r#""4""#);
    for finding in ["ARSET array: raftmq lacks", "ARSET other", "SETRANGE huge", "write to db 20"] {
        importer.wait_for(finding);
    }
    drop(importer);
    let mut importer = Importer::start(BINARY, redis.address(), cluster.nodes[0].address());
    let (succeeded, output) = importer.interrupt();
    assert!(!succeeded && output.contains("incomplete: 4 not carried"), "{output}");
}

#[test]
fn a_source_that_forbids_replicas_is_explained_and_the_target_is_untouched() {
    let cluster = one_node();
    let (renamed, guarded) =
        (start_server("8.8", &["--rename-command", "PSYNC", ""]), start_server("8.8", &[]));
    guarded.client().run("ACL SETUSER default -psync");
    for redis in [renamed, guarded] {
        let refusal = assert_refuses(import(redis.address(), &cluster).arg("--follow"), "PSYNC");
        assert!(refusal.contains("--match") && refusal.contains("dump file"), "{refusal}");
    }
    assert!(cluster.client(0).run("MQ.IMPORT STATUS").is_null());
}

#[test]
fn a_target_that_is_in_use_is_replaced_only_with_prune() {
    let (redis, cluster) = (start_server("8.8", &[]), one_node());
    let (mut target, node) = (cluster.client(0), cluster.nodes[0].address());
    redis.client().run("SET moved 1");
    Importer::start(BINARY, redis.address(), node).finish();
    target.run("SET new 1");
    assert_refuses(import(redis.address(), &cluster).arg("--follow"), "2 keys");
    target.run("MQ.RULE * QUOTA 5");
    assert_refuses(import(redis.address(), &cluster).arg("--follow"), "has rules");
    target.run("MQ.RULE * CLEAR ALL");

    let mut importer = Importer::spawn(BINARY, redis.address(), node, &["--prune", "--yes"]);
    importer.wait_for("Following");
    importer.finish();
    assert_eq!(sorted_keys(&mut target), [b"moved"]);
}
