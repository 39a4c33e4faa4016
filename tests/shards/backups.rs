//! A backup covers all shards, and a restored shard finds its place.

use testkit::{
    Process, Scratch, Shards, Signal, ValueExt, finish, moved_to, output_of, raftmq_command,
    wait_until,
};

use crate::BINARY;

#[test]
fn a_shard_that_does_not_answer_is_not_taken_for_a_plain_cluster() {
    let (mut shards, scratch) = (Shards::start(BINARY, 2, 1), Scratch::new("backups"));
    let node = &mut shards.clusters[0].nodes[0];
    node.process().signal(Signal::STOP);
    let mut backup = raftmq_command(BINARY);
    backup.args(["backup", "--peers", &node.advertise]).arg(scratch.join("all"));
    let mut backup = Process::spawn(&mut backup, &scratch.join("output"));
    // The other shard takes as long to give up on it as any quick question does.
    wait_until("it is seen to be down", || {
        shards.client(1).run("CLUSTER NODES").text().contains("fail")
    });
    shards.clusters[0].nodes[0].process().signal(Signal::CONT);
    let has_both =
        || ["1", "2"].iter().all(|it| scratch.join(format!("all/shard-{it}.raftmq")).exists());
    assert_eq!(backup.wait().success(), has_both(), "{}", backup.output());
    assert!(!scratch.join("all").is_file());
}

#[test]
fn a_restored_shard_serves_nothing_until_it_knows_which_slots_have_moved_since() {
    let (mut shards, scratch) = (Shards::start(BINARY, 2, 1), Scratch::new("backups"));
    let mut client = shards.router();
    ["SET a old", "SET b old", "SET c old"].into_iter().for_each(|line| _ = client.run(line));
    output_of(shards.raftmq("backup").arg(scratch.path()));
    assert!(scratch.join("shard-2.raftmq").exists());
    output_of(
        shards
            .raftmq("backup --only-shard shard-1 --overwrite")
            .arg(scratch.join("shard-1.raftmq")),
    );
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
    shards.assert_refuses("add shard-1 --accept-loss", "waits to hear from all other shards");

    shards.clusters[1].start_all();
    wait_until("it serves", || {
        shards.client(0).try_run("GET c").is_ok_and(|it| it.text() == "old")
    });
    let mut restored = shards.client(0);
    assert!(!restored.run("ACL GETUSER ada").is_null());
    assert!(moved_to(&restored.run("GET b")).is_some());
    assert_eq!(shards.router().run("GET b").text(), "new");
    assert_eq!(restored.run("GET a").error(), "CLUSTERDOWN Hash slot not served");
    let (_, problems) = finish(&mut shards.command("status"));
    assert!(problems.contains("lacks the keys of its slots 15495"), "{problems}");

    shards.run("add shard-1 --accept-loss");
    assert!(restored.run("GET a").is_null());
    shards.run("status");
    // Its numbers for the others have gone back, and what it sends arrives all the same.
    restored.run("ACL DELUSER ada").integer();
    assert!(shards.client(1).run("ACL GETUSER ada").is_null());
    wait_until("it has deleted the key that left", || restored.run("DBSIZE").integer() == 1);
}
