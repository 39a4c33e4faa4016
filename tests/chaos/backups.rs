//! A backup may fail while there are faults. One that succeeds is whole, and up to date.

use std::path::Path;
use std::time::Duration;

use testkit::{Client, Cluster, Value, ValueExt, output_of, raftmq_command};

use crate::transfers;
use crate::world::World;

const BINARY: &str = env!("CARGO_BIN_EXE_raftmq");

/// Adds a message that a backup must then have, and returns its id if that is acknowledged.
pub fn add_receipt(world: &World, node: usize) -> Option<String> {
    let mut client = Client::try_connect(world.cluster.nodes[node].address()).ok()?;
    client.set_timeout(Duration::from_secs(2));
    let reply = client.try_run("XADD receipts * before backup").ok()?;
    matches!(reply, Value::Bulk(_)).then(|| reply.text().into())
}

/// Founds a cluster on the backup, unless it is a shard's, which serves only beside the other shards.
pub fn check(world: &World, backup: &Path, receipt: Option<String>) {
    let mut restore = raftmq_command(BINARY);
    restore.arg("restore").arg(backup);
    if world.cluster.shard().is_some() {
        output_of(restore.arg("--check"));
        return;
    }
    let mut restored = Cluster::new(BINARY, 1);
    output_of(restore.arg("--data-dir").arg(restored.nodes[0].data_dir()));
    restored.start_all();
    transfers::assert_whole_in(&restored);
    if let Some(id) = receipt {
        let found = restored.client(0).run(&format!("XRANGE receipts {id} {id}"));
        assert_eq!(found.items().len(), 1, "the backup lacks what was acknowledged before it");
    }
}
