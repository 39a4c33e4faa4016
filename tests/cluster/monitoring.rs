//! `/metrics`, `raftmq queues`, the logs, and what deploy/monitoring makes of them.

use std::collections::BTreeSet;

use store::{Direction, Effect, Overlay, Store, Txn, layout};
use testkit::{Node, Process, Scratch, ValueExt, raftmq_command, wait_until};

use crate::metrics::{scrape, scrape_when, watched};
use crate::support::{BINARY, assert_refuses, finish, one_node, one_node_with, output_of};

const DASHBOARD: &str = include_str!("../../deploy/monitoring/dashboard.json");
const ALERTS: &str = include_str!("../../deploy/monitoring/alerts.yaml");
const MANUAL: &str = include_str!("../../docs/monitoring.md");

fn metrics_named_in(text: &str) -> BTreeSet<&str> {
    let words = text.split(|letter: char| !letter.is_ascii_alphanumeric() && letter != '_');
    // The tests of shards check the others.
    words
        .filter_map(|word| word.strip_prefix("raftmq_"))
        .filter(|it| !it.starts_with("shard_"))
        .collect()
}

fn add_orders(node: &Node) {
    let mut client = node.client();
    (0..5).for_each(|_| _ = client.run("XADD orders * n 1"));
    client.run("XGROUP CREATE orders billing 0");
    client.run("XREADGROUP GROUP billing ann COUNT 2 STREAMS orders >");
    client.run("RPUSH jobs a b c");
    client.run("LLEN jobs");
}

fn queues_command(node: &Node) -> std::process::Command {
    let mut command = raftmq_command(BINARY);
    command.args(["queues", "--peers", &node.advertise]);
    command
}

#[test]
fn metrics_follow_the_commands_the_queues_and_the_failures() {
    let (mut cluster, ports) = watched(3, &["--request-timeout=2s", "--outage-errors"]);
    let (leader, followers) = (cluster.leader(), cluster.followers());
    add_orders(&cluster.nodes[followers[0]]);

    let own = scrape(&ports[followers[0]]);
    assert_eq!(own[r#"commands_total{command="xadd"}"#], 5.0);
    assert_eq!(own[r#"commands_total{command="xgroup|create"}"#], 1.0);
    assert_eq!(own[r#"request_duration_seconds_count{kind="write"}"#], 8.0);
    assert_eq!(own[r#"request_duration_seconds_count{kind="read"}"#], 1.0);
    for port in &ports {
        let all = scrape_when(port, r#"queue_length{db="0",queue="jobs",type="list"}"#, 3.0);
        assert_eq!(all[r#"queue_length{db="0",queue="orders",type="stream"}"#], 5.0);
        assert_eq!(all[r#"group_lag{db="0",queue="orders",group="billing"}"#], 3.0);
        assert_eq!(all[r#"group_pending{db="0",queue="orders",group="billing"}"#], 2.0);
        assert!(all["fsync_duration_seconds_count"] > 0.0 && all["disk_free_bytes"] > 0.0);
    }
    let before = scrape_when(&ports[leader], "raft_is_leader", 1.0);
    assert!(before["raft_commit_duration_seconds_count"] >= 8.0);

    cluster.nodes[leader].kill();
    let (next, last) = (cluster.leader(), cluster.followers()[0]);
    cluster.client(next).run("RPUSH jobs d");
    let peer = format!(r#"{{peer="{}"}}"#, cluster.nodes[leader].advertise);
    assert!(
        scrape_when(&ports[next], &format!("raft_peer_up{peer}"), 0.0)
            [&format!("raft_peer_lag{peer}")]
            > 0.0
    );
    wait_until("the election is counted", || {
        scrape(&ports[followers[0]])["raft_elections_total"] > own["raft_elections_total"]
    });

    cluster.nodes[last].kill();
    scrape_when(&ports[next], "raft_has_leader", 0.0);
    cluster.client(next).run("LLEN jobs");
    let alone = scrape(&ports[next]);
    assert_eq!(alone[r#"requests_failed_total{error="clusterdown"}"#], 1.0);
    assert_eq!(alone[r#"queue_length{db="0",queue="jobs",type="list"}"#], 4.0);
}

#[test]
fn every_metric_that_is_named_exists_and_every_one_is_documented() {
    let (cluster, ports) = watched(2, &[]);
    let leader = cluster.leader();
    add_orders(&cluster.nodes[leader]);
    let all = scrape(&ports[leader]);
    let existing: BTreeSet<_> = all.keys().flat_map(|series| series.split('{').next()).collect();
    let family = |name: &'static str| [name.to_owned(), format!("{name}_bucket")];

    serde_json::from_str::<serde_json::Value>(DASHBOARD).unwrap();
    for text in [DASHBOARD, ALERTS] {
        let named = metrics_named_in(text);
        assert!(named.len() > 10);
        assert_eq!(named.difference(&existing).collect::<Vec<_>>(), Vec::<&&str>::new());
    }
    let documented = metrics_named_in(MANUAL);
    for name in &documented {
        assert!(family(name).iter().any(|it| existing.contains(&**it)), "{name} does not exist");
    }
    for name in existing {
        let stem = ["_bucket", "_count", "_sum"].iter().find_map(|end| name.strip_suffix(end));
        assert!(documented.contains(stem.unwrap_or(name)), "{name} is not documented");
    }
}

#[test]
fn scheduled_messages_and_dead_letters_are_counted_and_so_are_those_that_cannot_move() {
    let (cluster, ports) = watched(1, &[]);
    add_orders(&cluster.nodes[0]);
    let mut client = cluster.client(0);
    client.run("MQ.SCHEDULE orders IN 3600000 n 1");
    client.run("MQ.POLICY orders billing ACKWAIT 3600000 MAXDELIVER 1 DEADLETTER dead");
    client.run("SET dead text");
    client.run("MQ.POLICY orders billing ACKWAIT 1");
    let of_group = |name| format!(r#"group_{name}{{db="0",queue="orders",group="billing"}}"#);
    let all = scrape_when(&ports[0], &of_group("stuck"), 2.0);
    assert_eq!(all[r#"queue_scheduled{db="0",queue="orders"}"#], 1.0);
    assert_eq!(all[&of_group("timeouts_total")], 2.0);
    let table = output_of(&mut queues_command(&cluster.nodes[0]));
    let row: Vec<_> = table.lines().nth(1).unwrap().split_whitespace().collect();
    assert_eq!([row[4], row[10], row[11], row[12]], ["1", "0", "2", "1"], "{table}");

    client.run("DEL dead");
    assert_eq!(
        scrape_when(&ports[0], &of_group("dead_letters_total"), 2.0)[&of_group("stuck")],
        0.0
    );
    assert_eq!(scrape(&ports[0])[&of_group("dead")], 2.0);
    client.run("XTRIM dead MAXLEN 1");
    assert_eq!(scrape(&ports[0])[&of_group("dead")], 1.0);
}

#[test]
fn every_node_counts_the_messages_of_a_list_that_has_gone_and_sees_the_age_of_what_waits() {
    let (cluster, ports) = watched(3, &[]);
    let mut client = cluster.client(cluster.followers()[0]);
    add_orders(&cluster.nodes[0]);
    client.run("RPUSH drained a b");
    client.run("LPOP drained 2");
    for port in &ports {
        let all = scrape_when(port, r#"queue_messages_out_total{db="0",queue="drained"}"#, 2.0);
        assert_eq!([all["messages_in_total"], all["messages_out_total"]], [10.0, 2.0]);
        for series in [
            r#"queue_oldest_waiting_seconds{db="0",queue="jobs"}"#,
            r#"group_oldest_waiting_seconds{db="0",queue="orders",group="billing"}"#,
        ] {
            wait_until(series, || scrape(port)[series] > 1.0);
        }
    }
}

#[test]
fn the_cap_keeps_what_matters_and_patterns_choose_among_the_rest() {
    let flags = [
        "--max-queue-metrics=3",
        "--queue-metrics-include=rq:*, orders,jobs,",
        "--queue-metrics-exclude=*:tmp",
    ];
    let (cluster, ports) = watched(1, &flags);
    let mut client = cluster.client(0);
    (0..10).for_each(|job| _ = client.run(&format!("XADD rq:results:{job} * n 1")));
    add_orders(&cluster.nodes[0]);
    for key in ["rq:queue:default", "rq:tmp", "other"] {
        client.run(&format!("RPUSH {key} a b"));
    }
    let all = scrape(&ports[0]);
    for metric in ["queue_length{", "queue_messages_in_total{"] {
        let names = all.keys().filter_map(|series| series.strip_prefix(metric)?.split('"').nth(3));
        assert_eq!(Vec::from_iter(names), ["jobs", "orders", "rq:queue:default"]);
    }
    assert_eq!([all["queues_omitted"], all["backlogs_omitted"]], [10.0, 0.0]);
}

#[test]
fn an_ordinary_user_lists_its_own_queues_on_the_client_port() {
    let cluster = one_node();
    add_orders(&cluster.nodes[0]);
    let mut client = cluster.client(0);
    client.run("RPUSH jobs:old a");
    client.run("RPUSH payroll a");
    client.run("ACL SETUSER ada on >lovelace +@read ~orders ~jobs*");
    let list = |arguments: &[&str]| {
        let url = format!("redis://ada:lovelace@{}", cluster.nodes[0].address());
        let json = output_of(
            raftmq_command(BINARY).args(["queues", "--json", "--url", &url]).args(arguments),
        );
        serde_json::from_str::<serde_json::Value>(&json).unwrap()["queues"]
            .as_array()
            .unwrap()
            .clone()
    };
    let names = |arguments| {
        Vec::from_iter(list(arguments).iter().map(|it| it["name"].as_str().unwrap().to_owned()))
    };
    assert_eq!(names(&[]), ["orders", "jobs", "jobs:old"]);
    assert_eq!(names(&["*s", "--sort", "Name"]), ["jobs", "orders"]);
    let billing = list(&["orders"])[0]["groups"][0].clone();
    assert!(
        billing["name"] == "billing" && billing["lag"] == 3 && billing["paused"] == false,
        "{billing}"
    );

    client.run("ACL SETUSER ada -xinfo");
    assert_eq!(list(&["orders"])[0]["groups"], serde_json::json!([]));
    assert!(client.run("MQ.QUEUES SORT size").error().starts_with("ERR SORT takes one of"));
    assert_eq!(client.run("MQ.QUEUES COUNT 0").error(), "ERR COUNT must be from 1 to 100000");
}

#[test]
fn any_key_stays_text_and_the_cap_says_what_it_cut() {
    let (cluster, ports) = watched(1, &["--max-queue-metrics=4"]);
    let mut client = cluster.client(0);
    for key in [&b"\x1b[2J\"} 1\n"[..], b"\xff", b"\\xff", b"", b"\xff\xff"] {
        client.call(&[b"RPUSH".as_slice(), key, b"a"]);
    }
    let all = scrape(&ports[0]);
    let labels = all.keys().filter_map(|it| it.strip_prefix(r#"queue_length{db="0",queue=""#));
    let labels: Vec<_> = labels.map(|it| it.strip_suffix(r#"",type="list"}"#).unwrap()).collect();
    assert_eq!(labels, [r"\\\\xff", r"\\empty", r#"\\x1b[2J\"}\\x201\\x0a"#, r"\\xff"]);
    assert_eq!(all["queues_omitted"], 1.0);

    let table = output_of(queues_command(&cluster.nodes[0]).args(["--limit", "4"]));
    let names: Vec<_> = table.lines().flat_map(|line| line.split_whitespace().nth(1)).collect();
    assert_eq!(names[1..5], [r"\empty", r#"\x1b[2J"}\x201\x0a"#, r"\\xff", r"\xff"]);
    assert!(table.ends_with("Past --limit: 1 queues and 0 groups.\n"), "{table}");
}

#[test]
fn watching_the_queues_outlasts_a_restart() {
    let mut cluster = one_node();
    add_orders(&cluster.nodes[0]);
    let scratch = Scratch::new("watch");
    let mut command = queues_command(&cluster.nodes[0]);
    let watcher = Process::spawn(command.arg("--watch"), &scratch.join("output"));
    let shows = |row: &str| {
        wait_until(row, || {
            watcher.output().split_whitespace().collect::<Vec<_>>().join(" ").contains(row)
        });
    };
    shows("0 orders stream 5 0 billing 1 3 2");
    cluster.nodes[0].kill();
    shows("no answer from");
    assert_refuses(&mut command, "no answer from");
    cluster.start_all();
    cluster.client(0).run("RPUSH jobs d");
    shows("0 jobs list 4 -");
}

#[test]
fn json_logs_have_an_object_on_every_line_even_the_last() {
    let mut cluster = one_node_with(&["--log-format=JSON"]);
    let (started, failure) = finish(&mut cluster.nodes[0].command());
    cluster.nodes[0].terminate();
    let parse = |line| serde_json::from_str::<serde_json::Value>(line).unwrap();
    assert!(!started && parse(&failure)["level"] == "ERROR", "{failure}");
    let log = cluster.nodes[0].log();
    let events: Vec<_> = log.lines().map(parse).collect();
    let elected = events.iter().find(|event| event["message"] == "new leader").unwrap();
    assert_eq!(elected["leader"], cluster.nodes[0].advertise);
}

#[test]
fn completions_know_the_subcommands_and_their_flags() {
    for shell in ["bash", "zsh", "Fish"] {
        let script = output_of(raftmq_command(BINARY).args(["completions", shell]));
        assert!(script.contains("transfer-leader") && script.contains("source-password-file"));
    }
}

/// Overwrites the header of the key called `name` in a stopped node, with a checksum that is right.
fn spoil_header(node: &Node, name: &[u8]) {
    let store = Store::open(&node.data_dir().join("raftmq-state"), 16 << 20).unwrap();
    let (state, mut overlay) = (store.state(), Overlay::default());
    let view = state.view();
    let txn = Txn::new(&view, &mut overlay);
    let records = txn.scan(layout::headers(1).prefix_range(), Direction::Forward);
    let (key, _) = records.map(Result::unwrap).find(|(key, _)| key.ends_with(name)).unwrap();
    store.write([Effect::put(&key, "no header")]).unwrap();
    store.flush().unwrap();
}

#[test]
fn an_inconsistent_record_is_logged_and_counted_and_the_node_goes_on() {
    let (mut cluster, ports) = watched(1, &[]);
    let node = &mut cluster.nodes[0];
    node.client().pipeline(&[["RPUSH", "spoiled", "a"], ["RPUSH", "sound", "a"]]);
    node.terminate();
    spoil_header(node, b"spoiled");
    node.start();

    let mut client = node.client();
    for line in ["LLEN spoiled", "BLPOP spoiled 0"] {
        assert!(client.run(line).error().starts_with("ERR a stored record is inconsistent"));
    }
    let all = scrape(&ports[0]);
    assert_eq!(all["inconsistencies_total"], 2.0);
    assert_eq!(all[r#"queue_length{db="0",queue="sound",type="list"}"#], 1.0);
    assert!(node.log().contains("keys=spoiled"), "{}", node.log());

    for line in ["WATCH spoiled", "MULTI", "DEL spoiled"] {
        client.run(line).text();
    }
    assert_eq!(client.run("EXEC").items()[0].integer(), 1);
    assert_eq!(client.run("RPUSH spoiled a").integer(), 1);
}
