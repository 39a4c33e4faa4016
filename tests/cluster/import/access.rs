//! Passwords, certificates, and servers that must not be imported from or into.

use std::fs;

use testkit::{
    Authority, Cluster, Importer, Port, Redis, Scratch, SecretVolume, ValueExt, wait_until,
};

use super::{assert_incomplete, assert_same, import, import_urls, start_server, url};
use crate::support::{BINARY, assert_refuses, one_node, output_of};

#[test]
fn passwords_come_from_files_or_variables_and_are_never_printed() {
    let (redis, scratch) = (Redis::start(), Scratch::new("import"));
    redis.client().run_all("SET a 1\nCONFIG SET requirepass hush-source");
    let mut cluster = Cluster::new(BINARY, 1);
    cluster.nodes[0].password = Some("hush-target".into());
    cluster.start_all();

    let mut command = import(redis.address(), &cluster);
    assert_refuses(&mut command, "the source needs a password");
    fs::write(scratch.join("password"), "hush-source\r\n").unwrap();
    command.arg("--source-password-file").arg(scratch.join("password"));
    assert_refuses(&mut command, "the target needs a password");
    let refusal = assert_refuses(command.env("RAFTMQ_TARGET_PASSWORD", "hush"), "does not accept");
    let output = output_of(command.env("RAFTMQ_TARGET_PASSWORD", "hush-target"));
    assert!(!(refusal + &output).contains("hush"));
    assert_eq!(cluster.client(0).run("GET a").text(), "1");
    let source = format!("redis://hush-source@{}", redis.address());
    let target = format!("redis://hush-target@{}", cluster.nodes[0].address());
    assert!(!output_of(&mut import_urls(&source, &target)).contains("hush"));

    // This one answers with the arguments that it did not understand.
    let echoing = Redis::start_with(&["--rename-command", "AUTH", ""]);
    let mut command = import(echoing.address(), &cluster);
    let refusal = assert_refuses(command.env("RAFTMQ_SOURCE_PASSWORD", "hush"), "does not accept");
    assert!(!refusal.contains("hush"), "{refusal}");
}

#[test]
fn tls_needs_a_certificate_that_is_trusted() {
    let (scratch, port, cluster) = (Scratch::new("import"), Port::reserve(), one_node());
    let files = SecretVolume::new(&scratch.join("tls"), &Authority::new("a").issue("127.0.0.1"));
    let other = SecretVolume::new(&scratch.join("other"), &Authority::new("b").issue("127.0.0.1"));
    let [certificate, key, authority] = ["tls.crt", "tls.key", "ca.crt"].map(|it| files.file(it));
    let redis = Redis::start_with(
        &[
            &["--tls-port", &port.number().to_string(), "--tls-cert-file", &certificate][..],
            &["--tls-key-file", &key, "--tls-ca-cert-file", &authority],
        ]
        .concat(),
    );
    redis.client().run("SET a 1");

    assert_refuses(&mut import(port.address(), &cluster), "use rediss://");
    let trusting = |authority: &str| {
        let source = format!("rediss://{}", port.address());
        let mut command = import_urls(&source, &url(cluster.nodes[0].address()));
        command.args(["--source-cert-file", &certificate, "--source-key-file", &key]);
        command.args(["--source-ca-file", authority]);
        command
    };
    assert_refuses(&mut trusting(&other.file("ca.crt")), "TLS failed");
    output_of(&mut trusting(&authority));
    assert_eq!(cluster.client(0).run("GET a").text(), "1");

    redis.client().run_all("CONFIG SET repl-diskless-sync-delay 0");
    let mut importer = Importer::run(trusting(&authority).args(["--follow", "--prune", "--yes"]));
    importer.wait_for("Following");
    redis.client().run("SET a 2");
    importer.finish();
    assert_eq!(cluster.client(0).run("GET a").text(), "2");
}

#[test]
fn following_needs_only_the_rights_of_a_replica_and_may_be_of_a_replica() {
    let (master, cluster) = (start_server("8.8", &[]), one_node());
    // Its snapshot goes through its disk, and so comes with a length.
    let port = master.address().port().to_string();
    let redis =
        start_server("8.8", &["--replicaof", "127.0.0.1", &port, "--repl-diskless-sync", "no"]);
    let (mut writer, mut replica) = (master.client(), redis.client());
    replica.run("ACL SETUSER mover on >hush +psync +replconf +info");
    wait_until("it replicates", || replica.info("replication")["master_link_status"] == "up");
    // A replica passes the stream on as it is, so no SELECT follows the snapshot.
    writer.run_all("SELECT 3\nRPUSH jobs a\nWAIT 1 0");
    let from = format!("redis://mover:hush@{}", redis.address());
    let mut importer =
        Importer::run(import_urls(&from, &url(cluster.nodes[0].address())).arg("--follow"));
    importer.wait_for("Following");
    writer.run_all("RPUSH jobs b\nWAIT 1 0");
    // A promotion gives the stream a new id.
    replica.run_all("REPLICAOF NO ONE\nSELECT 3\nRPUSH jobs c");
    importer.finish();
    assert_eq!(replica.info("stats")["sync_full"], "1");
    assert_same(&mut replica, &mut cluster.client(0), "8.8");
}

#[test]
fn keys_that_the_user_may_not_read_are_named() {
    let (redis, cluster) = (Redis::start(), one_node());
    redis.client().run_all("MSET open 1 shut 1\nACL SETUSER ann on >hush ~open +@all");
    let from = format!("redis://ann:hush@{}", redis.address());
    let mut command = import_urls(&from, &url(cluster.nodes[0].address()));
    assert_incomplete(&mut command, &["key shut: the source says: NOPERM", "Keys copied: 1."]);
}

#[test]
fn only_raftmq_is_written_to_and_never_from_itself_or_from_one_shard() {
    let (redis, cluster) = (Redis::start(), one_node());
    let node = cluster.nodes[0].address();
    cluster.client(0).run("SET a 1");
    assert_refuses(&mut import_urls(&url(node), &url(redis.address())), "target is not raftmq");
    assert_eq!(redis.client().run("DBSIZE").integer(), 0);
    assert_refuses(&mut import(node, &cluster), "the same server");

    let bus = Port::reserve();
    let shard = Redis::start_with(&[
        "--cluster-enabled",
        "yes",
        "--cluster-port",
        &bus.number().to_string(),
    ]);
    assert_refuses(&mut import(shard.address(), &cluster), "no node of the source has slot 0");
}
