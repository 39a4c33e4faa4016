//! `raftmq import`, from real servers.

mod access;
mod contents;
mod reruns;

use std::net::SocketAddr;
use std::process::Command;

use testkit::{Client, Cluster, Value, ValueExt, raftmq_command};

use crate::support::{BINARY, finish};

fn import_urls(source: &str, target: &str) -> Command {
    let mut command = raftmq_command(BINARY);
    command.args(["import", source, target]);
    command
}

fn url(address: SocketAddr) -> String {
    format!("redis://{address}")
}

fn import(source: SocketAddr, target: &Cluster) -> Command {
    import_urls(&url(source), &url(target.nodes[0].address()))
}

/// Runs an import that must fail, and checks that it says each of `findings`.
#[track_caller]
fn assert_incomplete(command: &mut Command, findings: &[&str]) -> String {
    let (succeeded, output) = finish(command);
    assert!(!succeeded, "{output}");
    findings.iter().for_each(|it| assert!(output.contains(it), "no {it:?} in {output}"));
    output
}

/// Runs the commands in `script`, which has one on each line.
#[track_caller]
fn run_all(client: &mut Client, script: &str) {
    for line in script.lines().filter(|line| !line.trim().is_empty()) {
        let reply = client.run(line);
        assert!(!matches!(reply, Value::Error(_)), "{line}: {reply}");
    }
}

fn sorted_keys(client: &mut Client) -> Vec<Vec<u8>> {
    let mut keys: Vec<_> =
        client.run("KEYS *").items().iter().map(|it| it.bytes().to_vec()).collect();
    keys.sort();
    keys
}
