//! `--match`, `--prune` and `--users`, and what one raftmq cluster passes to another.

use std::io::Write;
use std::process::{Command, Stdio};

use testkit::{Redis, ValueExt, wait_until};

use super::{assert_incomplete, import, on_every_server, sorted_keys, start_server, url};
use crate::support::{BINARY, assert_refuses, one_node, output_of};

#[test]
fn a_pattern_limits_what_is_copied_compared_and_pruned() {
    let (redis, cluster) = (Redis::start(), one_node());
    let mut target = cluster.client(0);
    redis.client().run_all("MSET mail:1 1 mail:2 2 shop:1 1 shop:2 2");
    target.run_all("MSET mail:old 1 shop:2 other shop:old 1\nSELECT 3\nSET mail:far 1");
    let mut command = import(redis.address(), &cluster);
    let output = output_of(command.args(["--match", "mail:*"]));
    assert!(output.contains("copied: 2.") && output.contains("Only in the target: 2."), "{output}");

    assert_refuses(command.arg("--prune"), "no terminal; add --yes");
    assert_eq!(sorted_keys(&mut target), [b"mail:far"]);
    assert!(output_of(command.arg("--yes")).contains("Keys pruned: 2."));
    assert!(sorted_keys(&mut target).is_empty());
    target.run("SELECT 0");
    assert_eq!(sorted_keys(&mut target).join(&b' '), b"mail:1 mail:2 shop:2 shop:old");
}

#[test]
fn pruning_asks_on_a_terminal_and_changes_nothing_after_a_no() {
    let (redis, cluster) = (Redis::start(), one_node());
    let mut target = cluster.client(0);
    redis.client().run("SET new 1");
    target.run("SET old 1");
    let [from, to] = [redis.address(), cluster.nodes[0].address()].map(url);
    for (answer, left) in [("n\n", b"old"), ("y\n", b"new")] {
        // Answers once the question has come, on a terminal of its own.
        let script = "import os, pty, sys
pid, terminal = pty.fork()
if pid == 0: os.execv(sys.argv[1], sys.argv[1:])
seen = b''
while b'Delete the 1 keys' not in seen: seen += os.read(terminal, 4096)
os.write(terminal, sys.stdin.buffer.read())
try:
    while os.read(terminal, 4096): pass
except OSError: pass
sys.exit(os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]))";
        let mut python = Command::new(testkit::tool("venv/bin/python"));
        python.args(["-c", script, BINARY, "import", "--prune", &from, &to]);
        let mut python = python.stdin(Stdio::piped()).spawn().unwrap();
        python.stdin.take().unwrap().write_all(answer.as_bytes()).unwrap();
        assert_eq!(python.wait().unwrap().success(), answer == "y\n");
        assert_eq!(sorted_keys(&mut target), [left]);
    }
}

on_every_server!(users_come_along_if_asked_and_are_named_if_not);
fn users_come_along_if_asked_and_are_named_if_not(version: &str) {
    let (redis, cluster) = (start_server(version, &[]), one_node());
    let mut source = redis.client();
    source.run("ACL SETUSER ann on >hush ~jobs:* +@list +@connection");
    source.run(if version == "6.2" { "PING" } else { "ACL SETUSER ann (~seen +get +set)" });
    let mut command = import(redis.address(), &cluster);
    assert!(output_of(&mut command).contains("Left behind: the users ann; --users carries them"));
    assert!(cluster.client(0).run("ACL GETUSER ann").is_null());

    command.arg("--users");
    for _ in 0..2 {
        assert!(output_of(&mut command).contains("Left behind: the user default"));
    }
    assert_eq!(cluster.client(0).run("ACL USERS").items().len(), 2);
    let mut ann = cluster.client(0);
    ann.run_all("AUTH ann hush\nRPUSH jobs:1 a");
    ann.run_all(if version == "6.2" { "" } else { "SET seen 1" });
    assert!(ann.run("RPUSH other a").error().starts_with("NOPERM"));

    source.run("ACL SETUSER ann ~other");
    assert_incomplete(&mut command, &["user ann: the target has another"]);
    output_of(command.arg("--overwrite"));
    ann.run_all("RPUSH other a");
}

#[test]
fn rules_policies_and_held_messages_pass_from_one_raftmq_to_another() {
    let (from, to) = (one_node(), one_node());
    let (mut source, mut target) = (from.client(0), to.client(0));
    source.run_all(
        "MQ.RULE jobs:* ACKWAIT 600000 MAXDELIVER 5 DEADLETTER dead:{key} ACKED
        XGROUP CREATE jobs:a g 0 MKSTREAM
        XGROUP CREATE jobs:a paused 0
        MQ.POLICY jobs:a g MAXDELIVER 7 ORDERBY customer
        MQ.PAUSE jobs:a paused
        MQ.RETENTION jobs:a MAXLEN 99
        XADD jobs:a 1-1 customer ann
        XADD jobs:a 2-1 customer ann
        XADD jobs:a 3-1 customer ann
        XADD jobs:a 4-1 customer bob
        XREADGROUP GROUP g worker STREAMS jobs:a >",
    );
    assert_eq!(source.run("MQ.HELD jobs:a g").items().len(), 2);
    output_of(&mut import(from.nodes[0].address(), &to));

    let questions =
        ["MQ.RULE", "MQ.POLICY jobs:a g", "MQ.POLICY jobs:a paused", "MQ.RETENTION jobs:a"];
    let read = "XREADGROUP GROUP g worker STREAMS jobs:a >";
    // What a rule gave must still follow the rule, and held messages must still take turns.
    let later =
        ["MQ.RULE jobs:* ACKWAIT 700000", questions[1], read, "XACK jobs:a g 1-1", read, read];
    for line in questions.into_iter().chain(later) {
        assert_eq!(target.run(line), source.run(line), "{line}");
    }
}

#[test]
fn a_rule_for_all_keys_does_not_act_on_a_queue_that_is_still_being_built() {
    let (redis, cluster) = (Redis::start(), one_node());
    let (mut source, mut target) = (redis.client(), cluster.client(0));
    source.run_all(
        "XGROUP CREATE jobs g 0 MKSTREAM; XADD jobs 1 customer ann; XADD jobs 2 customer bob
        XREADGROUP GROUP g worker STREAMS jobs >; RPUSH list a b c",
    );
    target.run_all("MQ.RULE * ACKWAIT 600000 ORDERBY customer ACKED QUOTA 2");
    output_of(&mut import(redis.address(), &cluster));
    for line in ["XPENDING jobs g", "XRANGE jobs - +", "LRANGE list 0 -1"] {
        assert_eq!(target.run(line), source.run(line), "{line}");
    }
    assert_eq!(target.run("MQ.POLICY jobs g").field("orderby").text(), "customer");
}

#[test]
fn a_replayed_dead_letter_is_named() {
    let (from, to) = (one_node(), one_node());
    let mut source = from.client(0);
    for (key, change) in [("mended", "SET n 2"), ("trimmed", "")] {
        let script = "XGROUP CREATE # g 0 MKSTREAM
            MQ.POLICY # g ACKWAIT 600000 MAXDELIVER 5 DEADLETTER dead
            XADD # 1-1 n 1
            XREADGROUP GROUP g ann STREAMS # >
            MQ.NACK # g 1-1 FATAL";
        source.run_all(&script.replace('#', key));
        wait_until("it is dead", || source.run("XLEN dead").integer() == 1);
        source.run_all(&format!("MQ.REPLAY dead {key} g {change}"));
    }
    source.run_all("XTRIM trimmed MAXLEN 0\nXREADGROUP GROUP g ann STREAMS trimmed >");
    source.run_all("XREADGROUP GROUP g ann STREAMS mended >");
    let findings =
        ["mended", "trimmed"].map(|key| format!("{key}: it was copied without any replayed"));
    assert_incomplete(&mut import(from.nodes[0].address(), &to), &[&findings[0], &findings[1]]);
}
