//! `raftmq backup` and `raftmq restore`.

use std::fs::{self, File};
use std::io::Read;
use std::path::Path;
use std::process::{Command, Stdio};

use testkit::{
    Cluster, FlippedBit, Node, Producers, Scratch, Signal, ValueExt, files_under,
    files_with_extension, raftmq_command, wait_until,
};

use crate::support::{
    BINARY, assert_refuses, finish, one_node, one_node_with, output_of, three_nodes,
};

fn backup(node: &Node, file: impl AsRef<Path>) -> Command {
    let mut command = raftmq_command(BINARY);
    command.args(["backup", "--peers", &node.advertise]).arg(file.as_ref());
    command
}

fn restore(file: impl AsRef<Path>, data_dir: &Path) -> Command {
    let mut command = raftmq_command(BINARY);
    command.arg("restore").arg(file.as_ref()).arg("--data-dir").arg(data_dir);
    command
}

fn cluster_id(node: &Node) -> serde_json::Value {
    let status =
        output_of(raftmq_command(BINARY).args(["status", "--json", "--peers", &node.advertise]));
    serde_json::from_str::<serde_json::Value>(&status).unwrap()["cluster"].clone()
}

fn add_noise(node: &Node, mebibytes: usize) {
    let mut noise = vec![0; 1 << 20];
    for _ in 0..mebibytes {
        fastrand::fill(&mut noise);
        node.client().call(&[b"RPUSH".as_slice(), b"noise", &noise]).integer();
    }
}

/// A node with some data, and a directory that has its backup as `backup`.
fn backed_up() -> (Cluster, Scratch) {
    let (cluster, scratch) = (one_node(), Scratch::new("backup"));
    add_noise(&cluster.nodes[0], 3);
    output_of(&mut backup(&cluster.nodes[0], scratch.join("backup")));
    (cluster, scratch)
}

#[test]
fn a_backup_from_a_busy_follower_founds_a_new_cluster_with_all_that_was_acknowledged() {
    let (old, scratch) = (three_nodes(), Scratch::new("backup"));
    let (leader, follower) = (old.leader(), old.followers()[0]);
    let mut client = old.client(leader);
    let script = client.call(&["SCRIPT", "LOAD", "return 7"]);
    let library = "#!lua name=tools\nredis.register_function('eight', function() return 8 end)";
    client.call(&["FUNCTION", "LOAD", library]).text();
    let producers = Producers::start([old.nodes[leader].address()]);
    add_noise(&old.nodes[leader], 3);
    client.run("XADD orders 1-1 n 1");
    client.run("XGROUP CREATE orders billing 0");
    client.run("XREADGROUP GROUP billing ann STREAMS orders >");
    let pending = client.run("XPENDING orders billing");
    output_of(&mut backup(&old.nodes[follower], scratch.join("backup")));
    producers.finish(&mut client);

    let mut new = Cluster::new(BINARY, 3);
    // Under a supervisor, the empty nodes may well be up first.
    new.nodes[..2].iter_mut().for_each(Node::start);
    output_of(&mut restore(scratch.join("backup"), new.nodes[2].data_dir()));
    new.start_all();
    wait_until("all three vote", || new.client(2).info("raft")["raft_voters"] == "3");
    assert_ne!(cluster_id(&new.nodes[0]), cluster_id(&old.nodes[0]));

    new.nodes[2].terminate();
    let mut restored = new.client(new.leader());
    assert_eq!(restored.run("XPENDING orders billing"), pending);
    assert!(restored.run("LRANGE noise 0 -1") == client.run("LRANGE noise 0 -1"));
    assert_eq!(restored.call(&["EVALSHA", script.text(), "0"]).integer(), 7);
    assert_eq!(restored.run("FCALL eight 0").integer(), 8);
    assert_eq!(restored.run("XADD orders 2-1 n 2").text(), "2-1");
}

#[test]
fn a_backup_keeps_settings_and_scheduled_messages_and_their_timers_go_on() {
    let (old, scratch) = (one_node(), Scratch::new("backup"));
    let mut client = old.client(0);
    client.run("XGROUP CREATE s g 0 MKSTREAM");
    client.run("MQ.POLICY s g ACKWAIT 50 MAXDELIVER 1 DEADLETTER dead");
    client.run("MQ.RETENTION s ACKED");
    client.run("MQ.RULE jobs:* QUOTA 7");
    client.run("MQ.SCHEDULE s IN 1000 n soon");
    let later = client.run("MQ.SCHEDULE s IN 3600000 n later");
    output_of(&mut backup(&old.nodes[0], scratch.join("backup")));

    let mut new = Cluster::new(BINARY, 1);
    output_of(&mut restore(scratch.join("backup"), new.nodes[0].data_dir()));
    new.start_all();
    let mut restored = new.client(0);
    for line in ["MQ.POLICY s g", "MQ.RETENTION s", "MQ.RULE"] {
        assert_eq!(restored.run(line), client.run(line));
    }
    for line in ["XREADGROUP GROUP g c BLOCK 0 STREAMS s >", "XREAD BLOCK 0 STREAMS dead 0"] {
        assert!(restored.run(line).to_string().contains("soon"));
    }
    assert_eq!(restored.call(&["MQ.CANCEL", "s", later.text()]).integer(), 1);
}

#[test]
fn a_follower_that_is_behind_catches_up_before_it_gives_a_backup() {
    let (mut old, scratch) = (three_nodes(), Scratch::new("backup"));
    let (leader, follower) = (old.leader(), old.followers()[0]);
    old.nodes[follower].kill();
    add_noise(&old.nodes[leader], 8);
    old.client(leader).run("SET last 1");
    old.nodes[follower].flags.push("--request-timeout=60s".into());
    old.nodes[follower].start();
    let said = output_of(&mut backup(&old.nodes[follower], scratch.join("backup")));
    assert!(said.starts_with("Backed up 2 keys"), "{said}");
}

#[test]
fn a_backup_goes_through_pipes_and_replaces_a_file_only_if_told_to() {
    let (cluster, scratch) = backed_up();
    let (node, file) = (&cluster.nodes[0], scratch.join("backup"));
    node.client().run("SET later 1");
    assert_refuses(&mut backup(node, &file), "exists");
    assert_refuses(backup(node, scratch.path()).arg("--overwrite"), "not a plain file");
    assert!(output_of(backup(node, &file).arg("--overwrite")).starts_with("Backed up 2 keys"));
    let checked = output_of(raftmq_command(BINARY).args(["restore", "--check"]).arg(&file));
    assert!(checked.starts_with("The backup is whole: 2 keys"), "{checked}");
    assert_eq!(files_under(scratch.path()), [file]);

    let mut new = Cluster::new(BINARY, 1);
    let mut sender =
        backup(node, "-").stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
    let mut receiver = restore("-", new.nodes[0].data_dir());
    assert!(receiver.stdin(sender.stdout.take().unwrap()).output().unwrap().status.success());
    assert!(sender.wait().unwrap().success());
    new.start_all();
    assert_eq!(new.client(0).run("INCR later").integer(), 2);
    new.nodes[0].restart();
    new.leader();
    assert_eq!(new.client(0).run("INCR later").integer(), 3);
}

#[test]
fn neither_a_backup_nor_the_queues_are_given_without_the_secret() {
    let (cluster, scratch) = (one_node_with(&["--cluster-secret=hush"]), Scratch::new("backup"));
    let mut queues = raftmq_command(BINARY);
    queues.args(["queues", "--peers", &cluster.nodes[0].advertise]);
    for mut command in [backup(&cluster.nodes[0], scratch.join("backup")), queues] {
        assert_refuses(&mut command, "another cluster secret");
        output_of(command.env("RAFTMQ_CLUSTER_SECRET", "hush"));
    }
}

#[test]
fn a_backup_that_breaks_off_fails_and_cannot_be_restored() {
    let (mut cluster, scratch) = (one_node(), Scratch::new("backup"));
    // More than the connection's window, so that the node cannot have sent it all.
    add_noise(&cluster.nodes[0], 24);
    let mut command = backup(&cluster.nodes[0], "-");
    let mut child = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    let mut start = vec![0; 1 << 20];
    child.stdout.as_mut().unwrap().read_exact(&mut start).unwrap();
    cluster.nodes[0].kill();
    let output = child.wait_with_output().unwrap();
    assert!(
        !output.status.success() && String::from_utf8_lossy(&output.stderr).contains("broke off")
    );

    assert_refuses(&mut backup(&cluster.nodes[0], scratch.join("backup")), "no answer from");
    assert!(files_under(scratch.path()).is_empty());
    fs::write(scratch.join("part"), [start, output.stdout].concat()).unwrap();
    assert_refuses(&mut restore(scratch.join("part"), &scratch.join("data")), "cut short");
}

#[test]
fn a_node_does_not_pass_its_own_damage_on_as_a_backup() {
    let (cluster, scratch) = backed_up();
    let blobs = files_with_extension(cluster.nodes[0].data_dir(), "blob").into_iter();
    let largest = blobs.max_by_key(|path| path.metadata().map_or(0, |it| it.len())).unwrap();
    FlippedBit::at(&largest, 1 << 19);
    assert_refuses(&mut backup(&cluster.nodes[0], scratch.join("second")), "broke off");
    assert_eq!(files_under(scratch.path()), [scratch.join("backup")]);
}

#[test]
fn restore_refuses_a_damaged_backup_and_any_directory_that_is_not_empty() {
    let (mut cluster, scratch) = backed_up();
    let (file, fresh) = (scratch.join("backup"), scratch.join("fresh"));
    let flipped = FlippedBit::at(&file, 2 << 20);
    assert_refuses(&mut restore(&file, &fresh), "the backup is damaged");
    assert_eq!(fs::read_dir(&fresh).unwrap().count(), 0);
    flipped.restore();
    assert_refuses(&mut restore(BINARY, &fresh), "no raftmq backup");

    assert_refuses(&mut restore(&file, scratch.path()), "not empty");
    assert_refuses(&mut restore(&file, cluster.nodes[0].data_dir()), "locked by another process");
    cluster.client(0).run("SET later 1");
    cluster.nodes[0].kill();
    assert_refuses(&mut restore(&file, cluster.nodes[0].data_dir()), "holds a node's data");
    cluster.start_all();
    assert_eq!(cluster.client(0).run("GET later").text(), "1");

    output_of(&mut restore(&file, &fresh));
    assert_refuses(&mut restore(&file, &fresh), "holds a node's data");
}

#[test]
fn no_node_starts_on_a_restore_that_was_killed_and_it_can_be_run_again() {
    let (_old, scratch) = backed_up();
    let mut new = Cluster::new(BINARY, 1);
    let mut killed = restore("-", new.nodes[0].data_dir()).stdin(Stdio::piped()).spawn().unwrap();
    let mut start = File::open(scratch.join("backup")).unwrap().take(2 << 20);
    std::io::copy(&mut start, killed.stdin.as_mut().unwrap()).unwrap();
    killed.kill().and_then(|()| killed.wait()).unwrap();

    assert_refuses(&mut new.nodes[0].command(), "did not finish");
    output_of(&mut restore(scratch.join("backup"), new.nodes[0].data_dir()));
    new.start_all();
    assert_eq!(new.client(0).run("LLEN noise").integer(), 3);
}

#[test]
fn a_restored_node_founds_nothing_beside_another_or_beside_the_old_cluster() {
    let (old, scratch) = backed_up();
    let mut new = Cluster::new(BINARY, 2);
    for node in &mut new.nodes {
        output_of(&mut restore(scratch.join("backup"), node.data_dir()));
        node.spawn();
    }
    for node in &mut new.nodes {
        wait_until("it says why it waits", || node.log().contains("and not restored too"));
        node.process().signal(Signal::TERM);
        assert!(node.process().wait().success() && !node.log().contains("founding"));
    }

    new.nodes[0].peers[1] = old.nodes[0].advertise.clone();
    let (started, output) = finish(&mut new.nodes[0].command());
    assert!(!started && output.contains("the other nodes must be empty"), "{output}");
}
