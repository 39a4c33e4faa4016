//! What operators and clients see of all shards, and of each node.

use testkit::{Cluster, Port, Shards, ValueExt, http_get, output_of, wait_until};

use crate::BINARY;

#[test]
fn status_and_queues_cover_all_shards() {
    let shards = Shards::start(BINARY, 2, 1);
    let mut client = shards.router();
    ["RPUSH b 1", "RPUSH a 1 2 3", "RPUSH c 1 2"].into_iter().for_each(|line| _ = client.run(line));
    let ask_first = |line: &str| {
        output_of(shards.raftmq(line).env("RAFTMQ_PEERS", &shards.clusters[0].nodes[0].advertise))
    };
    assert_eq!(ask_first("status").matches("leader").count(), 2);
    for way in [String::new(), format!(" --url redis://{}", shards.clusters[0].nodes[0].address())]
    {
        let found = ask_first(&format!("queues --json --limit 2{way}"));
        let found: serde_json::Value = serde_json::from_str(&found).unwrap();
        assert_eq!([0, 1].map(|index| &found["queues"][index]["name"]), ["a", "c"]);
        assert_eq!(found["omitted_queues"], 1);
    }
}

#[test]
fn a_sum_over_all_nodes_counts_each_client_once() {
    let shards = Shards::start(BINARY, 1, 3);
    let mut subscriber = shards.client(0);
    for line in [
        "CLIENT SETNAME listener",
        "AUTH nobody wrong",
        "SUBSCRIBE news",
        "PSUBSCRIBE n*",
        "SSUBSCRIBE local",
    ] {
        subscriber.run(line);
    }
    for (line, sign) in [
        ("PUBSUB NUMSUB news", "1"),
        ("PUBSUB SHARDNUMSUB local", "1"),
        ("PUBSUB NUMPAT", "1"),
        ("PUBSUB CHANNELS", "news"),
        ("CLIENT LIST", "listener"),
        ("ACL LOG", "auth"),
    ] {
        let shows = [0, 1, 2]
            .map(|node| shards.clusters[0].client(node).run(line).to_string().contains(sign));
        assert_eq!(shows, [true, false, false], "{line}");
    }
}

#[test]
fn the_metrics_name_their_shard_and_show_one_that_is_down() {
    let (mut clusters, port) =
        (vec![Cluster::new(BINARY, 1), Cluster::new(BINARY, 1)], Port::reserve());
    clusters[0].nodes[0].flags.push(format!("--http-listen={}", port.address()));
    let mut shards = Shards::start_these(clusters);
    shards.client(0).run("RPUSH b 1 2").integer();
    shards.run("move --slots 0-9 --to shard-2");
    let scrape = || http_get(port.address(), "/metrics").unwrap().body;
    let (page, up) = (scrape(), r#"raftmq_shard_peer_nodes_up{shard="shard-1",peer="shard-2"}"#);
    assert!(
        page.lines().all(|line| line.starts_with('#') || line.contains(r#"{shard="shard-1""#)),
        "{page}"
    );
    for series in [r#"raftmq_shard_slots{shard="shard-1"} 8182"#, r#"queue="b",type="list"} 2"#] {
        assert!(page.contains(series), "{page}");
    }
    let documents = [
        include_str!("../../docs/monitoring.md"),
        include_str!("../../deploy/monitoring/alerts.yaml"),
    ];
    let named = |text: &'static str| {
        text.split(|it: char| !it.is_ascii_lowercase() && it != '_')
            .filter(|it| it.starts_with("raftmq_shard_"))
    };
    documents
        .into_iter()
        .flat_map(named)
        .for_each(|name| assert!(page.contains(&format!("{name}{{")), "{name}"));
    wait_until("the other is up", || scrape().contains(&format!("{up} 1")));
    shards.clusters[1].kill_all();
    wait_until("the other is down", || scrape().contains(&format!("{up} 0")));
}
