use std::process::Command;

use testkit::{Cluster, Value, ValueExt};
pub use testkit::{finish, output_of};

pub const BINARY: &str = env!("CARGO_BIN_EXE_raftmq");

pub fn one_node() -> Cluster {
    Cluster::start(BINARY, 1)
}

pub fn three_nodes() -> Cluster {
    Cluster::start(BINARY, 3)
}

/// One node, started with more `flags`.
pub fn one_node_with(flags: &[&str]) -> Cluster {
    started_with(1, flags)
}

pub fn started_with(size: usize, flags: &[&str]) -> Cluster {
    let mut cluster = Cluster::new(BINARY, size);
    for node in &mut cluster.nodes {
        node.flags.extend(flags.iter().map(ToString::to_string));
    }
    cluster.start_all();
    cluster
}

/// The ids in a list of stream entries.
#[track_caller]
pub fn ids(entries: &Value) -> Vec<String> {
    entries.items().iter().map(|entry| entry.items()[0].text().to_owned()).collect()
}

/// The entries in a RESP2 reply to `XREAD` or `XREADGROUP` of one stream.
#[track_caller]
pub fn entries(reply: &Value) -> &Value {
    &reply.items()[0].items()[1]
}

/// Checks that raftmq fails to start, with one line that holds `cause`. Returns that line.
#[track_caller]
pub fn assert_refuses(command: &mut Command, cause: &str) -> String {
    let (succeeded, output) = finish(command);
    assert!(!succeeded, "{command:?} succeeded:\n{output}");
    assert_eq!(output.lines().count(), 1, "{output}");
    assert!(output.starts_with("raftmq: ") && output.contains(cause), "no {cause:?} in {output}");
    output
}
