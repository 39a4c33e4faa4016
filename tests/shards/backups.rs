//! The commands for operators cover all shards, and a restored shard finds its place.

use testkit::{Scratch, ValueExt, wait_until};

use crate::support::{Shards, finish, moved_to, output_of};

#[test]
fn status_and_queues_cover_all_shards() {
    let shards = Shards::start(2, 1);
    let mut client = shards.router();
    ["RPUSH b 1", "RPUSH a 1 2 3", "RPUSH c 1 2"].into_iter().for_each(|line| _ = client.run(line));
    let ask_first = |line| {
        output_of(shards.raftmq(line).env("RAFTMQ_PEERS", &shards.clusters[0].nodes[0].advertise))
    };
    assert_eq!(ask_first("status").matches("leader").count(), 2);
    let found: serde_json::Value =
        serde_json::from_str(&ask_first("queues --json --limit 2")).unwrap();
    assert_eq!([0, 1].map(|index| &found["queues"][index]["name"]), ["a", "c"]);
    assert_eq!(found["omitted_queues"], 1);
}

#[test]
fn a_restored_shard_serves_nothing_until_it_knows_which_slots_have_moved_since() {
    let (mut shards, scratch) = (Shards::start(2, 1), Scratch::new("backups"));
    let mut client = shards.router();
    ["SET a old", "SET b old", "SET c old"].into_iter().for_each(|line| _ = client.run(line));
    output_of(shards.raftmq("backup").arg(scratch.path()));
    assert!(scratch.join("shard-2.raftmq").exists());
    shards.run(&format!("move --slots {} --to shard-2", shards.slot("b")));
    shards.run(&format!("move --slots {} --to shard-1", shards.slot("a")));
    client.run("SET b new");
    shards.client(0).run("ACL SETUSER ada on").text();

    shards.clusters.iter_mut().for_each(|cluster| cluster.kill_all());
    shards.clusters[0].nodes[0].wipe();
    let mut restore = shards.raftmq("restore");
    output_of(
        restore
            .arg(scratch.join("shard-1.raftmq"))
            .arg("--data-dir")
            .arg(shards.clusters[0].nodes[0].data_dir()),
    );
    shards.clusters[0].start_all();
    assert!(shards.client(0).try_run("GET b").is_err());
    shards.assert_refuses("status", "shard-1 was restored");

    shards.clusters[1].start_all();
    wait_until("it serves", || {
        shards.client(0).try_run("GET c").is_ok_and(|it| it.text() == "old")
    });
    let mut restored = shards.client(0);
    assert!(moved_to(&restored.run("GET b")).is_some());
    assert_eq!(shards.router().run("GET b").text(), "new");
    assert_eq!(restored.run("GET a").error(), "CLUSTERDOWN Hash slot not served");
    let (_, problems) = finish(&mut shards.command("status"));
    assert!(
        problems.contains("lacks the keys of its slots 15495") && problems.contains("differ"),
        "{problems}"
    );

    shards.run("add shard-1 --accept-loss");
    assert!(restored.run("GET a").is_null());
    shards.run("status");
    // Its numbers for the others have gone back, and what it sends arrives all the same.
    restored.run("ACL DELUSER ada").integer();
    assert!(shards.client(1).run("ACL GETUSER ada").is_null());
    wait_until("it has deleted the key that left", || restored.run("DBSIZE").integer() == 1);
}
