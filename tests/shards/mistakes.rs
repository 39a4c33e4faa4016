//! What an operator may get wrong, or interrupt.

use testkit::{Cluster, Process, Scratch, Shards, ValueExt, finish, raftmq_command, wait_until};

use crate::BINARY;

/// An empty cluster of one node, which has the first shard as its seed.
fn start_as(name: &str, shards: &Shards) -> Cluster {
    let mut cluster = Cluster::new(BINARY, 1);
    let seed = &shards.clusters[0].nodes[0].advertise;
    cluster.nodes[0].flags.extend([format!("--shard={name}"), format!("--shard-seeds={seed}")]);
    cluster.start_all();
    cluster
}

#[test]
fn a_new_shard_is_added_through_any_node_and_removed_while_slots_still_come_to_it() {
    let (mut shards, scratch) = (Shards::start(BINARY, 1, 1), Scratch::new("operator"));
    shards
        .client(0)
        .pipeline(&Vec::from_iter((0..500).map(|it| ["INCR".into(), format!("k{it}")])));
    let new = start_as("shard-2", &shards);
    shards.run("add shard-2");
    shards.clusters.push(new);
    let operator = Process::spawn(
        &mut shards.command("move --slots 0-16000 --to shard-2"),
        &scratch.join("output"),
    );
    wait_until("keys are arriving", || shards.client(1).run("DBSIZE").integer() > 0);
    drop(operator);
    let mut subscriber = shards.client(1);
    subscriber.run("SUBSCRIBE news");
    shards.run("remove shard-2");

    assert!(subscriber.try_receive().is_err());
    for line in ["ACL SETUSER eve on", "SUBSCRIBE news"] {
        assert!(shards.client(1).run(line).error().contains("has been removed"));
    }
    shards.clusters[1].kill_all();
    wait_until("it has just its keys", || shards.client(0).run("DBSIZE").integer() == 500);
    assert!(shards.run("status").contains("0-16383"));
    assert_eq!(shards.client(0).run("FLUSHALL").text(), "OK");
}

#[test]
fn of_two_moves_of_the_same_slots_the_later_holds_and_flushing_waits() {
    let (mut shards, scratch) = (Shards::start(BINARY, 3, 1), Scratch::new("operator"));
    shards.clusters[1].kill_all();
    let mut earlier = Process::spawn(
        &mut shards.command("move --slots 0-99 --to shard-2"),
        &scratch.join("output"),
    );
    wait_until("flushing is refused", || {
        shards.client(0).run("FLUSHALL").to_string().contains("moving")
    });
    shards.run("move --slots 0-99 --to shard-3");
    assert!(!earlier.wait().success(), "{}", earlier.output());
    shards.clusters[1].start_all();
    assert!(shards.run("status").contains("0-99,10923-16383"));
}

#[test]
fn an_empty_cluster_takes_a_shard_s_place_only_when_the_loss_is_accepted() {
    let mut shards = Shards::start(BINARY, 2, 1);
    shards.client(1).run("SET a real").text();
    let other = start_as("shard-2", &shards);
    wait_until("it says why it stays out", || {
        other.nodes[0].log().contains("another cluster is shard-2")
    });
    shards.clusters.push(other);
    shards.assert_refuses("status", "of another cluster that is called shard-2 too");
    shards.assert_refuses("add shard-2 --accept-loss", "two clusters are called shard-2");

    shards.clusters[1].kill_all();
    shards.assert_refuses("add shard-2", "if that data is lost for good");
    shards.run("add shard-2 --accept-loss");
    assert!(shards.client(2).run("GET a").is_null());
    shards.run("status");
    shards.clusters[1].start_all();
    wait_until("the old one serves nothing", || {
        shards.client(1).run("GET a").to_string().contains("CLUSTERDOWN")
    });
    assert!(shards.router().run("GET a").is_null());
}

#[test]
fn a_cluster_whose_queues_are_drained_keeps_its_slots_and_its_settings() {
    let mut shards = Shards::default();
    (0..2).for_each(|_| shards.push(Cluster::new(BINARY, 1)));
    shards.seed_with(1, 0);
    shards.clusters[1].start_all();
    shards.assert_refuses("init", "none of its --shard-seeds answers");
    shards.clusters[0].start_all();
    shards.client(1).run("MQ.RULE jobs:* ACKWAIT 9 MAXDELIVER 1 DEADLETTER dead:{key}").text();
    shards.assert_refuses("init", "use {{key}} in its DEADLETTER");
    shards.client(1).run("MQ.RULE jobs:* DEADLETTER dead:{{key}}").text();
    assert!(
        shards.run("init").lines().any(|it| it.starts_with("shard-2") && it.ends_with("0-16383"))
    );
    assert!(!shards.client(0).run("MQ.RULE jobs:*").items().is_empty());
}

#[test]
fn a_cluster_is_not_imported_into_itself() {
    let shards = Shards::start(BINARY, 2, 2);
    let urls = [(0, 0), (1, 1)]
        .map(|(shard, node)| format!("redis://{}", shards.clusters[shard].nodes[node].address()));
    let (succeeded, output) =
        finish(raftmq_command(BINARY).args(["import", "--overwrite"]).args(urls));
    assert!(!succeeded && output.contains("the same server"), "{output}");
}
