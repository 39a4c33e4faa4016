//! Data that a release has stored must open in every later one.
//!
//! `formats/N` is a node's data directory in format N. Half of [`writes`] is in its state, and the
//! other half only in its log. [`blob_value`] is in a blob file. Once a format is released, only
//! the binary of that release may write its directory.

use std::fs;
use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};

use testkit::{Client, Cluster, Value, ValueExt, files_under, files_with_extension, wait_until};

use crate::support::{BINARY, assert_refuses, one_node, one_node_with};

/// The last format that has been stored.
const FORMAT: u32 = 3;
const FORMATS: RangeInclusive<u32> = 2..=FORMAT;
/// The year 2100, in milliseconds.
const FAR: u64 = 4_102_444_800_000;
const CENTURY: u64 = 3_155_760_000_000;
const HALVES: [&str; 2] = ["state", "log"];
/// Nothing in it repeats, so compression leaves it as it is.
const BLOB_MARK: &str = "blue-mark:";

/// Every kind of record, in its small form and its large one, under keys that start with `p`.
fn writes(format: u32, p: &str) -> Vec<String> {
    let many = |word: fn(u32) -> String| (0..600).map(word).collect::<Vec<_>>().join(" ");
    let long = "long".repeat(5000);
    let mut writes = vec![
        format!("SET {p}:short text PXAT {FAR}"),
        format!("SET {p}:long {long}"),
        format!("HSET {p}:hash a 1 b 2"),
        format!("HPEXPIREAT {p}:hash {FAR} FIELDS 1 a"),
        format!("HSET {p}:hashes {}", many(|n| format!("field{n} {n}"))),
        format!("SADD {p}:set a b"),
        format!("SADD {p}:sets {}", many(|n| format!("member{n}"))),
        format!("RPUSH {p}:list a b"),
        format!("RPUSH {p}:lists {} {long}", many(|n| format!("item{n}"))),
        format!("LINSERT {p}:lists BEFORE item300 inserted"),
        format!("ZADD {p}:zset 1.5 a -inf b"),
        format!("ZADD {p}:zsets {}", many(|n| format!("{n} member{n}"))),
        format!("SCRIPT LOAD {}", script(p)),
        format!("ACL SETUSER {p} on >secret ~{p}:* &news +@read"),
    ];
    writes.extend((1..=6).map(|id| format!("XADD {p}:stream {id}-1 n {id}")));
    writes.extend([
        format!("XADD {p}:stream 7-1 n {long}"),
        format!("XDEL {p}:stream 5-1"),
        format!("XGROUP CREATE {p}:stream g 0"),
        format!("XREADGROUP GROUP g ann COUNT 4 STREAMS {p}:stream >"),
        format!("XACK {p}:stream g 1-1"),
        format!("XNACK {p}:stream g FATAL IDS 1 2-1"),
        format!("XCLAIM {p}:stream g bob 0 3-1"),
        format!("XGROUP CREATE {p}:stream managed 0"),
        format!("MQ.POLICY {p}:stream managed ACKWAIT 30000 MAXDELIVER 5 DEADLETTER {p}:dead"),
        format!("MQ.RETENTION {p}:stream MAXLEN 1000"),
        format!("MQ.SCHEDULE {p}:stream AT {FAR} n later"),
        "SELECT 3".to_owned(),
        format!("SET {p}:short elsewhere"),
        "SELECT 0".to_owned(),
    ]);
    if format >= 3 {
        writes.extend(writes_of_format_3(p));
    }
    writes
}

fn writes_of_format_3(p: &str) -> Vec<String> {
    let mut writes = vec![
        format!(
            "FUNCTION LOAD #!lua\tname={p}\nredis.register_function('{p}',function()return(7)end)"
        ),
        format!("MQ.RULE {p}:ruled:* QUOTA 100 MAXLEN 50"),
        format!("SETBIT {p}:bits 1000000 1"),
        format!("PFADD {p}:visitors a b c"),
        format!("XGROUP CREATE {p}:orders g 0 MKSTREAM"),
        format!(
            "MQ.POLICY {p}:orders g ORDERBY customer ACKWAIT {CENTURY} MAXDELIVER 5 DEADLETTER {p}:failed"
        ),
        format!("MQ.SCHEDULE {p}:orders IDMP shop 1 AT {FAR} customer late"),
    ];
    let customers = ["ann", "ann", "bob", "cy"].iter().zip(1..);
    writes.extend(customers.map(|(name, id)| format!("XADD {p}:orders {id}-1 customer {name}")));
    writes.extend([
        format!("XREADGROUP GROUP g worker STREAMS {p}:orders >"),
        format!("MQ.NACK {p}:orders g 3-1 FATAL REASON broken"),
        format!("MQ.NACK {p}:orders g 4-1 DELAY {CENTURY}"),
        format!("MQ.PAUSE {p}:orders g"),
    ]);
    writes
}

fn reads_of_format_3(p: &str) -> Vec<String> {
    vec![
        format!("FCALL {p} 0"),
        format!("MQ.RULE {p}:ruled:*"),
        format!("BITPOS {p}:bits 1"),
        format!("PFCOUNT {p}:visitors"),
        format!("MQ.POLICY {p}:orders g"),
        format!("XPENDING {p}:orders g"),
        format!("XLEN {p}:failed"),
        format!("EVAL return(redis.call('XRANGE',KEYS[1],'-','+')[1][2]) 1 {p}:failed"),
        format!("EVAL return(#redis.call('MQ.SCHEDULED',KEYS[1])) 1 {p}:orders"),
        format!("XACK {p}:orders g 1-1"),
        format!("XREADGROUP GROUP g worker STREAMS {p}:orders >"),
        format!("MQ.RESUME {p}:orders g"),
        format!("XREADGROUP GROUP g worker STREAMS {p}:orders >"),
    ]
}

/// Long enough for a blob file, and different all along.
fn blob_value() -> String {
    let numbers = (0..500u32).map(|n| format!("{:08x}", n.wrapping_mul(0x9e37_79b9)));
    format!("{BLOB_MARK}{}", numbers.collect::<String>())
}

fn script(p: &str) -> String {
    format!("return('{p}')")
}

/// What a client finds of [`writes`], in a form that does not depend on when they were made.
fn contents(client: &mut Client, format: u32, p: &str) -> Vec<(String, String)> {
    let mut reads = vec![
        format!("MGET {p}:short {p}:long"),
        format!("PEXPIRETIME {p}:short"),
        format!("HMGET {p}:hash a b"),
        format!("HPEXPIRETIME {p}:hash FIELDS 2 a b"),
        format!("HLEN {p}:hashes"),
        format!("HMGET {p}:hashes field0 field599"),
        format!("SORT {p}:set ALPHA"),
        format!("SORT {p}:sets ALPHA"),
        format!("LRANGE {p}:list 0 -1"),
        format!("LRANGE {p}:lists 0 -1"),
        format!("ZRANGE {p}:zset 0 -1 WITHSCORES"),
        format!("ZRANGE {p}:zsets 0 -1 WITHSCORES"),
        format!("ZRANK {p}:zsets member400"),
        format!("ACL GETUSER {p}"),
        format!("XADD {p}:stream 7-* n new"),
        format!("XRANGE {p}:stream - +"),
        format!("XPENDING {p}:stream g"),
        format!("XINFO GROUPS {p}:stream"),
        format!("XREADGROUP GROUP g ann STREAMS {p}:stream >"),
        format!("MQ.POLICY {p}:stream managed"),
        format!("MQ.RETENTION {p}:stream"),
        "SELECT 3".to_owned(),
        format!("GET {p}:short"),
        "SELECT 0".to_owned(),
    ];
    if format >= 3 {
        reads.extend(reads_of_format_3(p));
    }
    let mut found =
        Vec::from_iter(reads.into_iter().map(|read| (run(client, &read).to_string(), read)));
    for pending in run(client, &format!("XPENDING {p}:stream g - + 9")).items() {
        found.push((
            pending.items()[3].to_string(),
            format!("deliveries of {}", pending.items()[0]),
        ));
    }
    let scheduled = run(client, &format!("MQ.SCHEDULED {p}:stream"));
    found.push((scheduled.items()[0].items()[1].to_string(), "scheduled".into()));
    let digest = client.call(&["EVAL", "return redis.sha1hex(ARGV[1])", "0", &script(p)]);
    found.push((run(client, &format!("EVALSHA {} 0", digest.text())).to_string(), "script".into()));
    found
}

#[track_caller]
fn run(client: &mut Client, command: &str) -> Value {
    // A tab stands for a space within a word.
    let words = Vec::from_iter(command.split(' ').map(|word| word.replace('\t', " ")));
    let reply = client.call(&Vec::from_iter(words.iter().map(String::as_str)));
    assert!(!matches!(reply, Value::Error(_)), "{command:.80} replied {reply}");
    reply
}

fn write(cluster: &Cluster, format: u32, half: &str) {
    let mut client = cluster.client(0);
    writes(format, half).iter().for_each(|command| drop(run(&mut client, command)));
}

fn stored(format: u32) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("../../tests/cluster/formats/{format}"))
}

fn copy(from: &Path, to: &Path) {
    // RocksDB's own diary, settings and lock are no part of the data, nor is the scrub's progress.
    let is_data =
        |name: &str| !["LOG", "OPTIONS", "LOCK", "scrub"].iter().any(|it| name.starts_with(it));
    for file in files_under(from) {
        let copy = to.join(file.strip_prefix(from).unwrap());
        if is_data(&file.file_name().unwrap().to_string_lossy()) {
            fs::create_dir_all(copy.parent().unwrap()).unwrap();
            fs::copy(file, copy).unwrap();
        }
    }
}

fn opened(format: u32) -> Cluster {
    let mut old = Cluster::new(BINARY, 1);
    copy(&stored(format), old.nodes[0].data_dir());
    old.start_all();
    old
}

#[test]
fn stored_data_opens_whole() {
    for format in FORMATS {
        let (fresh, old) = (one_node(), opened(format));
        for half in HALVES {
            write(&fresh, format, half);
            let [expected, found] =
                [&fresh, &old].map(|it| contents(&mut it.client(0), format, half));
            assert_eq!(found.len(), expected.len(), "format {format}");
            for (found, expected) in found.iter().zip(&expected) {
                assert_eq!(found, expected, "format {format}");
            }
        }
    }
}

#[test]
fn a_stored_blob_file_is_read() {
    let has_mark = |file| {
        fs::read(file).unwrap().windows(BLOB_MARK.len()).any(|it| it == BLOB_MARK.as_bytes())
    };
    for format in FORMATS {
        assert!(
            files_with_extension(&stored(format), "blob").into_iter().any(has_mark),
            "no blob file of format {format} has the value"
        );
        let old = opened(format);
        let mut client = old.client(0);
        assert_eq!(run(&mut client, "GET blob:string").text(), blob_value());
        let entries = run(&mut client, "XRANGE blob:stream - +");
        assert_eq!(entries.items()[0].items()[1].items()[1].text(), blob_value());
    }
}

#[test]
fn a_format_that_this_version_does_not_know_is_refused() {
    let cluster = Cluster::new(BINARY, 1);
    let node = &cluster.nodes[0];
    copy(&stored(FORMAT), node.data_dir());
    let path = node.data_dir().join("raftmq.json");
    let later = fs::read_to_string(&path).unwrap().replace("\"format\": ", "\"format\": 9");
    fs::write(&path, &later).unwrap();
    assert_refuses(&mut node.command(), &format!("has format 9{FORMAT}"));
    assert_eq!(fs::read_to_string(path).unwrap(), later);
}

#[test]
#[ignore = "stores the data of a new format"]
fn store_the_current_format() {
    assert!(!stored(FORMAT).exists(), "format {FORMAT} is stored already");
    let mut cluster = one_node_with(&["--max-log-size=2MiB"]);
    run(&mut cluster.client(0), &format!("SET blob:string {}", blob_value()));
    run(&mut cluster.client(0), &format!("XADD blob:stream 1-1 n {}", blob_value()));
    // Each stop flushes a table, and a few tables bring on the compaction that makes blob files.
    wait_until("there is a blob file", || {
        let has_blobs = !files_with_extension(cluster.nodes[0].data_dir(), "blob").is_empty();
        assert!(cluster.nodes[0].terminate().success());
        cluster.start_all();
        has_blobs
    });
    write(&cluster, FORMAT, HALVES[0]);
    assert!(cluster.nodes[0].terminate().success());
    cluster.start_all();
    write(&cluster, FORMAT, HALVES[1]);
    cluster.kill_all();
    copy(cluster.nodes[0].data_dir(), &stored(FORMAT));
}
