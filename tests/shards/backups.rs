//! A backup covers all shards, and a restored shard finds its place.

use std::collections::BTreeMap;
use std::fs;

use testkit::{
    Cluster, Process, Scratch, Shards, Signal, ValueExt, files_under, finish, moved_to, output_of,
    raftmq_command, wait_until,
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

#[test]
fn a_backup_that_fails_leaves_the_last_set_of_files() {
    let (mut shards, scratch) = (Shards::start(BINARY, 2, 1), Scratch::new("backups"));
    let files = || {
        let files = files_under(scratch.path()).into_iter();
        BTreeMap::from_iter(files.map(|path| (path.clone(), fs::read(path).unwrap())))
    };
    output_of(shards.raftmq("backup").arg(scratch.path()));
    let before = files();
    shards.run(&format!("move --slots {} --to shard-2", shards.slot("b")));
    shards.clusters[1].kill_all();
    let (succeeded, output) = finish(shards.raftmq("backup --overwrite").arg(scratch.path()));
    assert!(!succeeded && output.contains("so no file was written"), "{output}");
    assert!(files() == before);
}

#[test]
fn a_backup_that_cannot_report_still_replaces_the_whole_set() {
    let (shards, scratch) = (Shards::start(BINARY, 2, 1), Scratch::new("backups"));
    let files = ["shard-1.raftmq", "shard-2.raftmq"].map(|name| scratch.join(name));
    files.iter().for_each(|file| fs::write(file, "old").unwrap());
    let full = fs::File::options().write(true).open("/dev/full").unwrap();
    let status = shards.raftmq("backup --overwrite").arg(scratch.path()).stdout(full).status();
    assert!(!status.unwrap().success());
    files.iter().for_each(|file| _ = output_of(shards.raftmq("restore --check").arg(file)));
}

#[test]
fn the_file_of_a_shard_that_is_gone_is_named_and_kept() {
    let (shards, scratch) = (Shards::start(BINARY, 1, 1), Scratch::new("backups"));
    fs::write(scratch.join("gone.raftmq"), "old").unwrap();
    let output = shards.raftmq("backup --overwrite").arg(scratch.path()).output().unwrap();
    let notes = String::from_utf8(output.stderr).unwrap();
    assert!(output.status.success() && notes.contains("gone.raftmq"), "{notes}");
    assert!(!notes.contains("shard-1"), "{notes}");
    assert_eq!(fs::read(scratch.join("gone.raftmq")).unwrap(), b"old");
}

/// Restores each shard's backup at new addresses. The copies are seeded only with each other.
fn restore_elsewhere(shards: &Shards, count: usize) -> Shards {
    let (mut copies, scratch) = (Shards::default(), Scratch::new("backups"));
    output_of(shards.raftmq("backup").arg(scratch.path()));
    (0..count).for_each(|_| copies.push(Cluster::new(BINARY, 1)));
    for index in 0..count {
        copies.seed_with(index, (index + 1) % count);
        let file = scratch.join(format!("shard-{}.raftmq", index + 1));
        let data_dir = copies.clusters[index].nodes[0].data_dir();
        output_of(shards.raftmq("restore").arg(file).arg("--data-dir").arg(data_dir));
    }
    copies
}

#[test]
fn a_copy_at_new_addresses_takes_a_shards_place_only_when_it_is_added() {
    let mut shards = Shards::start(BINARY, 2, 1);
    shards.router().run("SET b old");
    let mut copy = restore_elsewhere(&shards, 1);
    shards.router().run("SET b new");

    shards.clusters[0].kill_all();
    copy.clusters[0].start_all();
    wait_until("it has decided", || copy.clusters[0].nodes[0].log().contains("at new addresses"));
    shards.clusters[0].start_all();
    assert_eq!(shards.router().run("GET b").text(), "new");
    copy.assert_refuses("add shard-1", "two clusters are called shard-1");

    shards.clusters[0].kill_all();
    copy.run("add shard-1");
    assert_eq!(copy.client(0).run("GET b").text(), "old");
    assert_eq!(moved_to(&shards.client(1).run("GET b")), Some(copy.clusters[0].nodes[0].address()));
}

#[test]
fn all_shards_can_be_restored_at_new_addresses() {
    let mut shards = Shards::start(BINARY, 2, 1);
    ["SET a 1", "SET b 2"].into_iter().for_each(|line| _ = shards.router().run(line));
    let mut copies = restore_elsewhere(&shards, 2);
    shards.clusters.iter_mut().for_each(Cluster::kill_all);
    copies.clusters.iter_mut().for_each(Cluster::start_all);
    ["add shard-1", "add shard-2", "status"].into_iter().for_each(|line| _ = copies.run(line));
    let mut client = copies.router();
    assert_eq!([client.run("GET a").text(), client.run("GET b").text()], ["1", "2"]);
}
