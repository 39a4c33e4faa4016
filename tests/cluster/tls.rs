//! TLS on both ports, judged by redis-cli and redis-py.

use std::process::Command;

use testkit::{
    Authority, Client, Cluster, Identity, Node, Scratch, SecretVolume, ValueExt, raftmq_command,
    tool, wait_until,
};

use crate::support::{BINARY, assert_refuses, finish, output_of};

const HOST: &str = "127.0.0.1";

fn redis_cli(node: &Node, trusted: &SecretVolume, command: &str) -> String {
    let mut cli = Command::new(tool("bin/redis-cli"));
    cli.args(["-p", &node.address().port().to_string(), "--tls", "--cacert"]);
    finish(cli.arg(trusted.file("ca.crt")).args(command.split(' '))).1.trim().to_owned()
}

fn node_with_tls(volume: &SecretVolume, flags: &[&str]) -> Cluster {
    let mut cluster = Cluster::new(BINARY, 1);
    let node = &mut cluster.nodes[0];
    node.flags = volume.client_port_flags();
    node.flags.extend(flags.iter().map(ToString::to_string));
    node.spawn();
    wait_until("the node serves", || redis_cli(node, volume, "DBSIZE") == "0");
    cluster
}

fn status(node: &Node, flags: Vec<String>) -> Command {
    let mut command = raftmq_command(BINARY);
    command.args(["status", "--peers", &node.advertise]).args(flags);
    command
}

#[test]
fn clients_are_served_over_tls_and_not_without() {
    const PROGRAM: &str = "
import redis, sys
client = redis.from_url(f'rediss://{sys.argv[1]}', ssl_ca_certs=sys.argv[2])
body = b'x' * (1 << 20)
pipeline = client.pipeline(transaction=False)
for _ in range(24):
    pipeline.echo(body)
print(pipeline.execute() == [body] * 24, client.rpush('q', 'job'), client.blpop('q'))
";
    let scratch = Scratch::new("tls");
    let volume = SecretVolume::new(scratch.path(), &Authority::new("ours").issue(HOST));
    let cluster = node_with_tls(&volume, &[]);
    let node = &cluster.nodes[0];

    // The pipeline is more than the sockets hold, so the node must read while it writes.
    let mut python = Command::new(tool("venv/bin/python"));
    python.args(["-c", PROGRAM, &node.address().to_string(), &volume.file("ca.crt")]);
    assert_eq!(output_of(&mut python).trim(), "True 1 (b'q', b'job')");

    assert!(Client::connect(node.address()).try_run("PING").is_err());
    wait_until("the log says why", || node.log().contains("a TLS handshake failed"));
}

#[test]
fn with_an_authority_only_clients_that_it_has_signed_are_served() {
    let (scratch, authority) = (Scratch::new("tls"), Authority::new("ours"));
    let [served, ours, theirs] = [
        ("served", authority.issue(HOST)),
        ("ours", authority.issue("app")),
        ("theirs", Authority::new("theirs").issue("app")),
    ]
    .map(|(name, identity)| SecretVolume::new(&scratch.join(name), &identity));
    let mut cluster = Cluster::new(BINARY, 1);
    let node = &mut cluster.nodes[0];
    node.flags = served.client_port_flags();
    node.flags.push(format!("--tls-ca-file={}", served.file("ca.crt")));
    node.spawn();
    let ping = |it: &SecretVolume| {
        format!("--cert {} --key {} PING", it.file("tls.crt"), it.file("tls.key"))
    };
    wait_until("the node serves", || redis_cli(node, &served, &ping(&ours)) == "PONG");
    for command in [ping(&theirs), "PING".into()] {
        assert_ne!(redis_cli(node, &served, &command), "PONG");
    }
}

#[test]
fn a_handshake_that_never_comes_gives_up_its_place() {
    let scratch = Scratch::new("tls");
    let volume = SecretVolume::new(scratch.path(), &Authority::new("ours").issue(HOST));
    let cluster = node_with_tls(&volume, &["--login-timeout=500ms", "--max-clients=1"]);
    let node = &cluster.nodes[0];
    assert!(Client::connect(node.address()).receive_until_closed().is_empty());
    wait_until("there is room again", || redis_cli(node, &volume, "PING") == "PONG");
}

#[test]
fn a_new_certificate_is_taken_up_and_a_bad_one_is_not() {
    let scratch = Scratch::new("tls");
    let [old, new] = ["old", "new"].map(|name| Authority::new(name).issue(HOST));
    let [served, trusts_old, trusts_new] = [("served", &old), ("old", &old), ("new", &new)]
        .map(|(name, identity)| SecretVolume::new(&scratch.join(name), identity));
    let cluster = node_with_tls(&served, &[]);
    let node = &cluster.nodes[0];

    let half_written = Identity { certificate: new.certificate[..200].into(), ..new.clone() };
    let mismatched = Identity { key: old.key.clone(), ..new.clone() };
    for (bad, complaint) in [(half_written, "is cut short"), (mismatched, "is not the key of")] {
        served.replace(&bad);
        wait_until("the node complains", || node.log().contains(complaint));
        assert_eq!(redis_cli(node, &trusts_old, "PING"), "PONG");
    }

    served.replace(&new);
    wait_until("the new one serves", || redis_cli(node, &trusts_new, "PING") == "PONG");
    assert!(redis_cli(node, &trusts_old, "PING").contains("certificate verify failed"));
}

#[test]
fn nodes_admit_only_their_own_authority_and_can_move_to_another() {
    let scratch = Scratch::new("tls");
    let [old, new] = ["old", "new"].map(|name| Authority::new(name).issue(HOST));
    let both = format!("{}{}", old.authorities, new.authorities);
    let ours = SecretVolume::new(&scratch.join("ours"), &old);
    let theirs =
        SecretVolume::new(&scratch.join("theirs"), &Identity { authorities: both, ..new.clone() });
    let mut cluster = Cluster::new(BINARY, 3);
    cluster.nodes.iter_mut().for_each(|node| node.flags = ours.cluster_port_flags());
    cluster.start_all();
    let (leader, follower) = (cluster.leader(), cluster.followers()[0]);
    let mut client = cluster.client(follower);
    assert_eq!(client.call(&["RPUSH", "q", &"x".repeat(4 << 20)]).integer(), 1);

    let node = &cluster.nodes[leader];
    assert!(output_of(&mut status(node, ours.cluster_port_flags())).contains("leader"));
    assert_refuses(&mut status(node, Vec::new()), "no answer from");
    assert_refuses(&mut status(node, theirs.cluster_port_flags()), "no answer from");
    wait_until("the log says why", || node.log().contains("a TLS handshake failed"));

    ours.replace(&new);
    for node in &cluster.nodes {
        wait_until("the node reloads", || node.log().contains("reloaded a TLS certificate"));
    }
    assert!(output_of(&mut status(node, theirs.cluster_port_flags())).contains("leader"));
    let retired = SecretVolume::new(&scratch.join("retired"), &old);
    assert_refuses(&mut status(node, retired.cluster_port_flags()), "invalid peer certificate");

    cluster.nodes[leader].kill();
    assert_eq!(client.run("RPUSH q after").integer(), 2);
    cluster.start_all();
    assert_eq!(cluster.client(leader).run("LLEN q").integer(), 2);
}

#[test]
fn a_certificate_does_not_stand_in_for_a_secret_that_is_set() {
    let scratch = Scratch::new("tls");
    let volume = SecretVolume::new(scratch.path(), &Authority::new("ours").issue(HOST));
    let mut cluster = Cluster::new(BINARY, 1);
    cluster.nodes[0].flags =
        [volume.cluster_port_flags(), vec!["--cluster-secret=s".into()]].concat();
    cluster.start_all();
    let node = &cluster.nodes[0];
    assert_refuses(&mut status(node, volume.cluster_port_flags()), "another cluster secret");
    assert!(output_of(&mut status(node, node.flags.clone())).contains("leader"));
}

#[test]
fn unusable_files_stop_the_start_and_are_named() {
    let scratch = Scratch::new("tls");
    let (authority, other) = (Authority::new("ours"), Authority::new("theirs").issue(HOST));
    let good = authority.issue(HOST);
    let volume = SecretVolume::new(scratch.path(), &good);
    let cluster = Cluster::new(BINARY, 2);
    let command = || cluster.nodes[0].command();
    for (identity, cause) in [
        (Identity { certificate: String::new(), ..good.clone() }, "tls.crt\" holds no certificate"),
        (Identity { key: good.certificate.clone(), ..good.clone() }, "tls.key\" holds no unenc"),
        (Identity { key: other.key, ..good.clone() }, "tls.key\" is not the key of"),
        (Identity { authorities: other.authorities, ..good.clone() }, "is not signed by"),
        (authority.issue("elsewhere"), "not valid for name \"127.0.0.1\""),
    ] {
        volume.replace(&identity);
        assert_refuses(command().args(volume.cluster_port_flags()), cause);
    }
    assert_refuses(command().args(&volume.cluster_port_flags()[..2]), "--cluster-tls-ca-file");
    assert_refuses(command().args(&volume.client_port_flags()[..1]), "--tls-key-file");
    assert_refuses(command().args(["--tls-cert-file=no", "--tls-key-file=no"]), "cannot be read");
}

#[test]
fn pem_files_may_have_byte_order_marks() {
    let (scratch, authority) = (Scratch::new("tls"), Authority::new("ours"));
    let mut identity = authority.issue(HOST);
    let plain = SecretVolume::new(&scratch.join("plain"), &identity);
    for text in [&mut identity.certificate, &mut identity.key, &mut identity.authorities] {
        text.insert(0, '\u{feff}');
    }
    // As when two files are joined, the authority that counts comes after a mark in the middle.
    identity.authorities.insert_str(0, &Authority::new("other").issue(HOST).authorities);
    let marked = SecretVolume::new(&scratch.join("marked"), &identity);

    let mut cluster = Cluster::new(BINARY, 1);
    let node = &mut cluster.nodes[0];
    node.flags = [marked.client_port_flags(), marked.cluster_port_flags()].concat();
    node.spawn();
    wait_until("the node serves", || redis_cli(node, &plain, "DBSIZE") == "0");
}
