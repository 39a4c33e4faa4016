//! `raftmq import` and `raftmq export`, with real servers.

mod access;
mod check;
mod choices;
mod contents;
mod export;
mod files;
mod follow;
mod reruns;
mod resuming;

use std::ffi::OsStr;
use std::net::SocketAddr;
use std::process::Command;

use testkit::{Client, Cluster, Contents, Redis, ValueExt, raftmq_command};

use crate::support::{BINARY, finish};

fn import_urls(source: &str, target: &str) -> Command {
    let mut command = raftmq_command(BINARY);
    command.args(["import", source, target]);
    command
}

fn export(source: &Cluster, target: impl AsRef<OsStr>) -> Command {
    let mut command = raftmq_command(BINARY);
    command.args(["export", &url(source.nodes[0].address())]).arg(target);
    command
}

/// `version` is one of Redis, or `valkey`. A replica gets its snapshot without delay.
fn start_server(version: &str, arguments: &[&str]) -> Redis {
    let arguments = [&["--repl-diskless-sync-delay", "0"], arguments].concat();
    match version {
        "8.8" => Redis::start_with(&arguments),
        "valkey" => Redis::start_valkey_with(&arguments),
        _ => Redis::start_version_with(version, &arguments),
    }
}

/// Redis 6.2 neither tells deadlines nor has counters.
#[track_caller]
fn assert_same(one: &mut Client, other: &mut Client, version: &str) {
    let unknown = ["deadline", "entries-added", "max-deleted-entry-id", "entries-read"];
    let contents = Contents::of(one);
    assert!(!contents.is_empty());
    contents.assert_same(&Contents::of(other), if version == "6.2" { &unknown } else { &[] });
}

/// A test for each server, which calls `$function` with its version.
macro_rules! on_every_server {
    ($function:ident) => {
        mod $function {
            #[test]
            fn redis_6_2() {
                super::$function("6.2");
            }

            #[test]
            fn redis_7_0() {
                super::$function("7.0");
            }

            #[test]
            fn redis_8_8() {
                super::$function("8.8");
            }

            #[test]
            fn valkey() {
                super::$function("valkey");
            }
        }
    };
}
use on_every_server;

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
fn sorted_keys(client: &mut Client) -> Vec<Vec<u8>> {
    let mut keys: Vec<_> =
        client.run("KEYS *").items().iter().map(|it| it.bytes().to_vec()).collect();
    keys.sort();
    keys
}
