//! Importing into a target that has keys already, such as those of an import that was cut short.

use testkit::{Cluster, Process, Redis, Scratch, Signal, ValueExt, wait_until};

use super::{assert_incomplete, import, run_all, sorted_keys};
use crate::support::{one_node, output_of};

const ENTRIES: i64 = 30_000;

#[test]
fn nothing_is_overwritten_unless_asked_and_every_difference_is_named() {
    let (redis, cluster) = (Redis::start(), one_node());
    let (mut source, mut target) = (redis.client(), cluster.client(0));
    let alike = "SET same 1\nSET ttl 1\nXADD s 1-1 n 1\nXGROUP CREATE s g 0
        XREADGROUP GROUP g ann STREAMS s >";
    run_all(&mut source, &format!("{alike}\nSET new 1\nRPUSH order a b\nSET kind 1"));
    run_all(&mut target, &format!("{alike}\nSET own 1\nRPUSH order b a\nSADD kind 1"));
    run_all(&mut source, "EXPIRE ttl 1000\nXACK s g 1-1");
    assert_incomplete(
        &mut import(redis.address(), &cluster),
        &[
            "key order: the two sides differ in its elements",
            "key ttl: the two sides differ in its expiry",
            "key s: the two sides differ in its pending entries",
            "key kind: it is a string in the source, and a set in the target",
            "Only in the target: db 0 key own",
            "Keys copied: 1. Already in the target: 5. Alike on both sides: 2.",
            "4 not carried; --overwrite",
        ],
    );
    assert_eq!(target.run("LRANGE order 0 -1").to_string(), r#"["b", "a"]"#);

    output_of(import(redis.address(), &cluster).arg("--overwrite"));
    assert_eq!(target.run("LRANGE order 0 -1").to_string(), r#"["a", "b"]"#);
    assert_eq!(target.run("MGET own kind new").to_string(), r#"["1", "1", "1"]"#);
    assert!(output_of(&mut import(redis.address(), &cluster)).contains("Keys copied: 0."));
}

/// An import that is frozen part of the way through the stream `long`.
fn stopped_midway(scratch: &Scratch) -> (Redis, Cluster, Process) {
    let (redis, cluster) = (Redis::start(), one_node());
    let (mut source, mut target) = (redis.client(), cluster.client(0));
    let fill = "for n = 1, ARGV[1] do redis.call('XADD', 'long', n, 'n', string.rep('x', 200)) end";
    source.call(&["EVAL", fill, "0", &ENTRIES.to_string()]);
    let mut process = Process::spawn(&mut import(redis.address(), &cluster), &scratch.join("log"));
    // It runs only in short bursts, so it cannot finish between two looks.
    wait_until("the stream is being built", || {
        process.signal(Signal::CONT);
        let keys = target.run("DBSIZE").integer();
        process.signal(Signal::STOP);
        keys == 2
    });
    assert_eq!(target.run("EXISTS long").integer(), 0);
    (redis, cluster, process)
}

#[test]
fn a_killed_import_shows_no_half_of_a_key_and_the_next_clears_up() {
    let scratch = Scratch::new("import");
    let (redis, cluster, process) = stopped_midway(&scratch);
    drop(process);
    output_of(&mut import(redis.address(), &cluster));
    let mut target = cluster.client(0);
    assert_eq!(sorted_keys(&mut target), [b"long"]);
    assert_eq!(target.run("XLEN long").integer(), ENTRIES);
}

#[test]
fn an_import_whose_work_was_cleared_away_puts_nothing_in_place() {
    let scratch = Scratch::new("import");
    let (_redis, cluster, mut slow) = stopped_midway(&scratch);
    let other = Redis::start();
    other.client().run("SET other 1");
    output_of(&mut import(other.address(), &cluster));
    slow.signal(Signal::CONT);
    assert!(!slow.wait().success() && slow.output().contains("taken over"), "{}", slow.output());
    assert_eq!(sorted_keys(&mut cluster.client(0)), [b"other"]);
}
