//! The console, in a real browser against real clusters. Each test runs one scenario of `scenarios.js`.

#![allow(clippy::unwrap_used)]

use std::io::{Read, Write};
use std::net::TcpStream;
use std::path::Path;
use std::process::Command;

use testkit::{
    Authority, Cluster, Node, Port, Process, Scratch, SecretVolume, Shards, ValueExt, tool,
};

const BINARY: &str = env!("CARGO_BIN_EXE_raftmq");

struct Stage {
    cluster: Cluster,
    consoles: Vec<Port>,
}

impl Stage {
    fn new(size: usize, flags: &[&str]) -> Self {
        let (mut cluster, consoles) =
            (Cluster::new(BINARY, size), Vec::from_iter((0..size).map(|_| Port::reserve())));
        for (node, port) in cluster.nodes.iter_mut().zip(&consoles) {
            node.flags.push(format!("--console-listen={}", port.address()));
            node.flags.extend(flags.iter().map(ToString::to_string));
        }
        Self { cluster, consoles }
    }

    fn start(size: usize) -> Self {
        let mut stage = Self::new(size, &[]);
        stage.cluster.start_all();
        stage
    }

    fn play(&mut self, scenario: &str) {
        play(scenario, &mut Vec::from_iter(&mut self.cluster.nodes), &self.consoles[0]);
    }

    /// The status of the response to a request without a body.
    fn status_of(&self, line: &str, headers: &str) -> u16 {
        let (mut stream, mut reply) =
            (TcpStream::connect(self.consoles[0].address()).unwrap(), String::new());
        write!(stream, "{line} HTTP/1.1\r\n{headers}\r\n\r\n").unwrap();
        stream.read_to_string(&mut reply).unwrap();
        reply.split(' ').nth(1).unwrap().parse().unwrap()
    }
}

/// The browser uses the first node.
fn play(scenario: &str, nodes: &mut [&mut Node], console: &Port) {
    let mut command = Command::new("node");
    command
        .arg(Path::new(env!("CARGO_MANIFEST_DIR")).join("../../tests/console/scenarios.js"))
        .arg(scenario);
    let pids = Vec::from_iter(nodes.iter_mut().map(|node| node.process().id().to_string()));
    command.env("NODE_PATH", tool("node/node_modules")).env("NODE_PIDS", pids.join(","));
    command.env("CONSOLE_PORT", console.number().to_string());
    command.env("CLIENT_PORT", nodes[0].address().port().to_string());
    let scratch = Scratch::new("browser");
    let mut browser = Process::spawn(&mut command, &scratch.join("output"));
    // The scenario's own waits have a limit, and it ends its browser when one fails.
    while browser.exit_status().is_none() {
        std::thread::sleep(std::time::Duration::from_millis(50));
    }
    assert!(browser.wait().success(), "{}", browser.output());
}

#[test]
fn a_stalled_group_is_found_and_its_dead_letters_are_mended_replayed_and_deleted() {
    let mut stage = Stage::start(1);
    stage.play("deadLetters");
    let log = stage.cluster.nodes[0].log();
    let line = log.lines().find(|line| line.contains("delete-letters")).unwrap();
    assert!(line.contains("user=default") && line.contains("Deleted 27 dead letters"), "{line}");
    assert!(!log.contains("DE-42"), "the log has a message's text");
}

#[test]
fn a_queue_is_browsed_fed_set_up_paused_and_purged_while_its_page_stays_live() {
    Stage::start(1).play("queue");
}

#[test]
fn thousands_of_queues_are_searched_sorted_and_paged_by_keyboard() {
    Stage::start(1).play("manyQueues");
}

#[test]
fn names_and_bodies_stay_text_and_every_page_fits_a_phone() {
    Stage::start(1).play("hostileNames");
}

#[test]
fn over_tls_a_user_sees_and_does_just_what_its_rights_allow_at_that_moment() {
    let scratch = Scratch::new("certificates");
    let volume = SecretVolume::new(scratch.path(), &Authority::new("test").issue("127.0.0.1"));
    let mut stage = Stage::new(1, &["--password=secret"]);
    stage.cluster.nodes[0].flags.extend(volume.client_port_flags());
    stage.cluster.nodes[0].spawn();
    stage.play("rights");
    let log = stage.cluster.nodes[0].log();
    assert!(log.lines().any(|line| line.contains("user=ada") && line.contains("purge")), "{log}");
}

#[test]
fn the_leadership_moves_and_without_a_majority_the_node_shows_what_it_knows() {
    let mut stage = Stage::new(3, &["--slowlog-threshold=0ms"]);
    stage.cluster.start_all();
    stage.play("cluster");
}

#[test]
fn one_console_shows_and_changes_all_shards() {
    let Stage { cluster, consoles } = Stage::new(1, &[]);
    let mut shards = Shards::start_these(vec![cluster, Cluster::new(BINARY, 2)]);
    play(
        "shards",
        &mut Vec::from_iter(shards.clusters.iter_mut().flat_map(|it| &mut it.nodes)),
        &consoles[0],
    );
    let logs = String::from_iter(shards.clusters[1].nodes.iter().map(Node::log));
    assert!(
        logs.lines().any(|line| line.contains("user=default") && line.contains("replay-letters")),
        "{logs}"
    );
}

#[test]
fn another_site_cannot_act_by_a_form_a_frame_or_a_name_of_its_own() {
    let mut stage = Stage::start(1);
    stage.play("otherSite");

    let (send, own) = ("POST /resume?db=0&key=orders&group=billing", "Host: localhost");
    let mut client = stage.cluster.client(0);
    client.run("XGROUP CREATE orders billing 0 MKSTREAM");
    client.run("MQ.PAUSE orders billing");
    assert_eq!(stage.status_of(send, "Host: localhost\r\nOrigin: http://localhost:3000"), 403);
    assert_eq!(stage.status_of(send, "Host: rebound.test\r\nOrigin: http://rebound.test"), 403);
    assert_eq!(stage.status_of(&send.replace("POST", "GET"), own), 404);
    assert_eq!(client.run("MQ.POLICY orders billing").items()[0].text(), "paused");
    assert_eq!(stage.status_of(send, own), 200);
    assert!(client.run("MQ.POLICY orders billing").items().is_empty());
}

#[test]
fn a_bad_address_gets_a_page_that_says_so() {
    let stage = Stage::start(1);
    stage.cluster.client(0).pipeline(&[
        ["RPUSH", "l", "a"].to_vec(),
        ["XGROUP", "CREATE", "s", "g", "0", "MKSTREAM"].to_vec(),
    ]);
    let huge = u64::MAX;
    for (path, status) in [
        ("/queue?db=16&key=l".to_owned(), 400),
        ("/queue?db=0".to_owned(), 400),
        ("/group?db=0&key=s&group=%ff".to_owned(), 404),
        ("/group?db=0&key=l&group=g".to_owned(), 404),
        ("/letters?db=0&key=l".to_owned(), 400),
        (format!("/message?db=0&key=l&id={}", i64::MIN), 400),
        (format!("/message?db=0&key=s&id={huge}-{huge}"), 404),
        (format!("/queues?page={huge}&db={huge}&sort=%00&q=%ff["), 200),
        (format!("/queue?db=0&key=l&from={}&reverse=1", u32::MAX), 200),
        ("/group?db=0&key=s&group=g&tab=pending&from=x".to_owned(), 200),
    ] {
        assert_eq!(stage.status_of(&format!("GET {path}"), "Host: localhost"), status, "{path}");
    }
}

#[test]
fn off_loopback_it_needs_a_password() {
    let cluster = Cluster::new(BINARY, 1);
    let output = cluster.nodes[0].command().arg("--console-listen=0.0.0.0:1").output().unwrap();
    let error = String::from_utf8(output.stderr).unwrap();
    assert!(error.contains("--console-listen 0.0.0.0:1 is not on loopback"), "{error}");
}
