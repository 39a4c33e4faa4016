use std::process::Output;

use testkit::{Client, FaultyCluster, Producers, Value, ValueExt, wait_for};

pub const BINARY: &str = env!("CARGO_BIN_EXE_raftmq");

/// Makes a node that falls a few megabytes behind need a snapshot.
pub const SMALL_LOG: &str = "--max-log-size=1MiB";
pub const SHORT_TIMEOUT: &str = "--request-timeout=1s";
pub const OUTAGE_ERRORS: &str = "--outage-errors";

/// However slow the machine, its clients are never told that a command took too long.
pub fn patient_cluster(flags: &[&str]) -> FaultyCluster {
    FaultyCluster::start(BINARY, 3, &[flags, &["--request-timeout=60s"]].concat())
}

pub fn produce_on(cluster: &FaultyCluster, nodes: &[usize]) -> Producers {
    Producers::start(nodes.iter().map(|node| cluster.nodes[*node].address()))
}

/// Adds an entry of 64 KiB that does not compress.
pub fn add_noise(client: &mut Client) -> Value {
    let body: Vec<u8> = std::iter::repeat_with(|| fastrand::u8(..)).take(64 << 10).collect();
    client.call(&[b"XADD".as_slice(), b"backlog", b"*", b"body", &body])
}

/// Adds `mebibytes` to the stream `backlog`, and returns all of that stream.
pub fn fill(cluster: &FaultyCluster, mebibytes: usize) -> Value {
    let mut client = cluster.client(cluster.leader());
    (0..mebibytes * 16).for_each(|_| _ = add_noise(&mut client).text());
    client.run("XRANGE backlog - +")
}

#[track_caller]
pub fn assert_backlog_on_every_node(cluster: &FaultyCluster, backlog: &Value) {
    for node in cluster.nodes.iter().filter(|node| node.is_started()) {
        assert!(node.client().run("XRANGE backlog - +") == *backlog, "{} differs", node.advertise);
    }
}

/// Whether the start of a node's log is gone.
pub fn has_purged(cluster: &FaultyCluster, node: usize) -> bool {
    !cluster.nodes[node].data_dir().join("raftmq-log/000000000000.log").exists()
}

pub fn raft_field(cluster: &FaultyCluster, node: usize, field: &str) -> String {
    cluster.client(node).info("raft")[field].clone()
}

/// Repeats a command that is harmless to repeat until it gets no error.
#[track_caller]
pub fn eventually(client: &mut Client, line: &str) -> Value {
    wait_for(line, || Some(client.run(line)).filter(|reply| !matches!(reply, Value::Error(_))))
}

#[track_caller]
pub fn printed(output: Output) -> String {
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

#[track_caller]
pub fn assert_fails(output: &Output, cause: &str) {
    let error = String::from_utf8_lossy(&output.stderr);
    assert!(!output.status.success() && error.contains(cause), "no {cause:?} in {error:?}");
}
