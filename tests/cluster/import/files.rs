//! Importing a dump file.

use std::fs;
use std::process::Command;

use testkit::{Cluster, Redis, ValueExt, wait_until};

use super::contents::add_everything;
use super::{
    assert_incomplete, assert_same, import_urls, on_every_server, sorted_keys, start_server, url,
};
use crate::support::{assert_refuses, one_node, output_of};

fn import_dump(redis: &Redis, target: &Cluster) -> Command {
    redis.client().run_all("SAVE");
    import_urls(redis.dump_file().to_str().unwrap(), &url(target.nodes[0].address()))
}

on_every_server!(everything_arrives);
fn everything_arrives(version: &str) {
    let (redis, cluster) = (start_server(version, &[]), one_node());
    add_everything(&mut redis.client(), version);
    let output = output_of(&mut import_dump(&redis, &cluster));
    assert!(output.contains("copied: 368.") && output.contains("both sides: 368."), "{output}");
    assert_same(&mut redis.client(), &mut cluster.client(0), version);
}

#[test]
fn a_stream_larger_than_the_memory_for_it_passes_both_ways() {
    let (redis, cluster) = (Redis::start(), one_node());
    let fill = "for n = 1, 60 do redis.call('XADD', 'long', n, 'n', n .. ARGV[1]) end";
    redis.client().call(&["EVAL", fill, "0", &"x".repeat(100_000)]);
    redis
        .client()
        .run_all("XGROUP CREATE long g 0\nXCLAIM long g ann 0 2 59 60 FORCE\nXDEL long 59");
    output_of(&mut import_dump(&redis, &cluster));
    output_of(super::export(&cluster, redis.dump_file()).arg("--overwrite"));
    let loaded =
        Redis::start_with(&["--dir", redis.dump_file().parent().unwrap().to_str().unwrap()]);
    assert_same(&mut redis.client(), &mut loaded.client(), "8.8");
}

#[test]
fn a_damaged_file_is_refused_before_anything_is_written() {
    let (redis, cluster) = (Redis::start_with(&["--rdbcompression", "no"]), one_node());
    redis.client().run("MSET a first b second");
    let mut command = import_dump(&redis, &cluster);
    let sound = fs::read(redis.dump_file()).unwrap();
    let mut flipped = sound.clone();
    flipped[sound.windows(6).position(|it| it == b"second").unwrap()] ^= 1;
    let cut = &sound[..sound.len() - 10];
    for (bytes, cause) in [(&flipped[..], "checksum"), (cut, "ends too early"), (b"", "not a dump")]
    {
        fs::write(redis.dump_file(), bytes).unwrap();
        assert_refuses(&mut command, cause);
    }
    fs::remove_file(redis.dump_file()).unwrap();
    assert_refuses(&mut command, "a dump file that exists");
    assert_eq!(cluster.client(0).run("DBSIZE").integer(), 0);
}

#[test]
fn a_file_is_matched_pruned_and_judged_like_a_server() {
    let (redis, cluster) = (Redis::start(), one_node());
    let (mut source, mut target) = (redis.client(), cluster.client(0));
    source.run_all("MSET a:new 1 a:kept 1 b 1\nARSET a:array 0 a\nXADD a:once IDMP p 1 * n 1");
    source.run_all("SET a:brief 1 PX 500\nHSETEX a:fields PX 500 FIELDS 1 f 1");
    target.run_all("MSET a:kept 2 a:old 1 c 1");
    let mut command = import_dump(&redis, &cluster);
    wait_until("both have expired", || source.run("HGET a:fields f").is_null());
    let findings =
        ["a:array: raftmq does not have the type", "a:kept: the two sides", "2 not carried"];
    assert_incomplete(command.args(["--match", "a:*", "--prune", "--yes"]), &findings);
    assert_eq!(sorted_keys(&mut target).join(&b' '), b"a:kept a:new a:once c");
    let repeat = "XADD a:once IDMP p 1 * n 1";
    assert_eq!(target.run(repeat), source.run(repeat));
}

#[test]
fn a_group_that_claims_to_have_read_more_than_was_added_is_no_failure() {
    let (redis, cluster) = (Redis::start_version("7.0"), one_node());
    redis.client().run_all("XADD s 1 n 1\nXGROUP CREATE s g 1 ENTRIESREAD 7");
    output_of(&mut import_dump(&redis, &cluster));
    output_of(super::import(redis.address(), &cluster).arg("--overwrite"));
    let groups = cluster.client(0).run("XINFO GROUPS s");
    assert_eq!(groups.items()[0].field("entries-read").integer(), 1);
}

#[test]
fn an_append_only_file_is_refused_since_its_dump_is_not_all_of_it() {
    let (redis, cluster) = (start_server("8.8", &["--appendonly", "yes"]), one_node());
    redis.client().run("RPUSH jobs a");
    let base = redis.dump_file().with_file_name("appendonlydir/appendonly.aof.1.base.rdb");
    let mut import = import_urls(base.to_str().unwrap(), &url(cluster.nodes[0].address()));
    assert_refuses(&mut import, "append-only file");
}
