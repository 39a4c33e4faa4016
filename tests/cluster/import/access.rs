//! Passwords, certificates, and servers that must not be imported from or into.

use std::fs;

use testkit::{Authority, Cluster, Port, Redis, Scratch, SecretVolume, ValueExt};

use super::{assert_incomplete, import, import_urls, run_all, url};
use crate::support::{BINARY, assert_refuses, one_node, output_of};

#[test]
fn passwords_come_from_files_or_variables_and_are_never_printed() {
    let (redis, scratch) = (Redis::start(), Scratch::new("import"));
    run_all(&mut redis.client(), "SET a 1\nCONFIG SET requirepass hush-source");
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
}

#[test]
fn keys_that_the_user_may_not_read_are_named() {
    let (redis, cluster) = (Redis::start(), one_node());
    run_all(&mut redis.client(), "MSET open 1 shut 1\nACL SETUSER ann on >hush ~open +@all");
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
    assert_refuses(&mut import(shard.address(), &cluster), "Redis Cluster");
}
