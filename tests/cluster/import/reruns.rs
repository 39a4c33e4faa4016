//! Importing into a target that has keys already, such as those of an import that was cut short.

use std::io::{self, Read};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::sync::mpsc::{self, Sender};
use std::sync::{Arc, Mutex};
use std::thread;

use testkit::{Cluster, Process, Redis, Scratch, ValueExt, wait_until};

use super::{assert_incomplete, import, sorted_keys};
use crate::support::{one_node, output_of};

#[test]
fn nothing_is_overwritten_unless_asked_and_every_difference_is_named() {
    let (redis, cluster) = (Redis::start(), one_node());
    let (mut source, mut target) = (redis.client(), cluster.client(0));
    let alike = "SET same 1\nSET ttl 1\nXADD s 1-1 n 1\nXGROUP CREATE s g 0
        XREADGROUP GROUP g ann STREAMS s >";
    source.run_all(&format!("{alike}\nSET new 1\nRPUSH order a b\nSET kind 1"));
    target.run_all(&format!("{alike}\nSET own 1\nRPUSH order b a\nSADD kind 1"));
    source.run_all("EXPIRE ttl 1000\nXACK s g 1-1");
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

#[test]
fn libraries_of_functions_arrive_and_replace_others_only_if_asked() {
    let (redis, cluster) = (Redis::start(), one_node());
    let (mut source, mut target) = (redis.client(), cluster.client(0));
    let library = |name: &str, result: u8| {
        let code = format!("redis.register_function('{name}', function() return {result} end)");
        ["FUNCTION".into(), "LOAD".into(), format!("#!lua name={name}\n{code}")]
    };
    source.pipeline(&[library("new", 1), library("same", 1), library("changed", 1)]);
    target.pipeline(&[library("same", 1), library("changed", 2)]);
    let findings = ["function library changed: the target has another", "1 not carried"];
    assert_incomplete(&mut import(redis.address(), &cluster), &findings);
    assert_eq!(["FCALL new 0", "FCALL changed 0"].map(|it| target.run(it).integer()), [1, 2]);

    output_of(import(redis.address(), &cluster).arg("--overwrite"));
    assert_eq!(target.run("FCALL changed 0").integer(), 1);

    source.run("ACL SETUSER default -function");
    assert!(
        output_of(&mut import(redis.address(), &cluster)).contains("Any functions stay behind")
    );
}

/// An import that has built part of the stream `long`, and waits for the source to send the rest.
struct Stalled {
    import: Process,
    /// Dropping it lets the rest through.
    gate: Sender<()>,
    redis: Redis,
    cluster: Cluster,
    _scratch: Scratch,
}

impl Stalled {
    fn start() -> Self {
        let (redis, cluster, scratch) = (Redis::start(), one_node(), Scratch::new("import"));
        let fill = "for n = 1, 400 do redis.call('XADD', 'long', n, 'n', ARGV[1]) end";
        redis.client().call(&["EVAL", fill, "0", &"x".repeat(10_000)]);
        let (relay, gate) = stalling_relay(redis.address(), 3_000_000);
        let import = Process::spawn(&mut import(relay, &cluster), &scratch.join("log"));
        let mut target = cluster.client(0);
        // The other key says whose turn it is.
        wait_until("the stream is being built", || target.run("DBSIZE").integer() == 2);
        assert_eq!(target.run("EXISTS long").integer(), 0);
        Self { import, gate, redis, cluster, _scratch: scratch }
    }
}

/// Relays connections to `server`, but holds back what follows the first `bytes` of any one's
/// replies until the sender is dropped.
fn stalling_relay(server: SocketAddr, bytes: u64) -> (SocketAddr, Sender<()>) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let (address, (gate, opened)) = (listener.local_addr().unwrap(), mpsc::channel());
    let opened = Arc::new(Mutex::new(opened));
    thread::spawn(move || {
        for mut near in listener.incoming().flatten() {
            let (mut far, opened) = (TcpStream::connect(server).unwrap(), opened.clone());
            let (mut requests, mut onward) = (near.try_clone().unwrap(), far.try_clone().unwrap());
            thread::spawn(move || io::copy(&mut requests, &mut onward));
            thread::spawn(move || {
                io::copy(&mut (&far).take(bytes), &mut near)?;
                opened.lock().unwrap().recv().ok();
                io::copy(&mut far, &mut near)
            });
        }
    });
    (address, gate)
}

#[test]
fn a_killed_import_shows_no_half_of_a_key_and_the_next_clears_up() {
    let stalled = Stalled::start();
    drop(stalled.import);
    output_of(&mut import(stalled.redis.address(), &stalled.cluster));
    let mut target = stalled.cluster.client(0);
    assert_eq!(sorted_keys(&mut target), [b"long"]);
    assert_eq!(target.run("XLEN long").integer(), 400);
}

#[test]
fn an_import_whose_work_was_cleared_away_puts_nothing_in_place() {
    let (mut stalled, other) = (Stalled::start(), Redis::start());
    other.client().run("SET other 1");
    output_of(&mut import(other.address(), &stalled.cluster));
    drop(stalled.gate);
    let (status, output) = (stalled.import.wait(), stalled.import.output());
    assert!(!status.success() && output.contains("taken over"), "{output}");
    assert_eq!(sorted_keys(&mut stalled.cluster.client(0)), [b"other"]);
}
