//! Setting shards up, growing and shrinking.

use commands::sharding::slot_of;
use testkit::{
    Client, Cluster, Port, Process, Scratch, Shards, ValueExt, finish, moved_to, output_of,
    raftmq_command, wait_until,
};

use crate::BINARY;

fn slot_counts(shards: &Shards) -> Vec<u64> {
    let status: serde_json::Value = serde_json::from_str(&shards.run("status --json")).unwrap();
    status["shards"]
        .as_array()
        .unwrap()
        .iter()
        .map(|it| it["slot_count"].as_u64().unwrap())
        .collect()
}

#[test]
fn a_cluster_with_data_becomes_the_first_shard_and_then_grows_and_shrinks() {
    const KEYS: usize = 300;
    let mut first = Cluster::start(BINARY, 1);
    let mut client = first.client(0);
    assert_eq!(
        client.run("CLUSTER INFO").error(),
        "ERR This instance has cluster support disabled"
    );
    client.pipeline(&Vec::from_iter(
        (0..KEYS).map(|n| ["RPUSH".into(), format!("q{n}"), n.to_string()]),
    ));
    for line in [
        "ACL SETUSER ada on",
        "XGROUP CREATE s g 0 MKSTREAM",
        "MQ.POLICY s g ACKWAIT 9000 MAXDELIVER 1 DEADLETTER dead",
        "SELECT 1",
        "SET k v",
    ] {
        client.run(line).text();
    }
    first.kill_all();
    let mut shards = Shards::default();
    shards.push(first);
    shards.clusters[0].start_all();
    shards.assert_refuses("balance", "run raftmq shards init");
    shards.assert_refuses("init", "database 1 has keys");
    shards.client(0).pipeline(&[["SELECT", "1"], ["DEL", "k"]]);
    shards.assert_refuses("init", "use a key such as {s}:dead");
    shards.client(0).run("DEL s");
    shards.run("init");
    shards.run("init");

    let assert_all_there = |shards: &Shards| {
        let mut client = shards.router();
        (0..KEYS).for_each(|n| {
            assert_eq!(client.run(&format!("LRANGE q{n} 0 -1")).to_string(), format!(r#"["{n}"]"#))
        });
    };
    shards.push(Cluster::new(BINARY, 1));
    shards.seed_with(1, 0);
    shards.clusters[1].start_all();
    shards.run("add shard-2");
    assert!(!shards.client(1).run("ACL GETUSER ada").is_null());
    assert_eq!(slot_counts(&shards), [16384, 0]);
    shards.run("balance");
    assert_eq!(slot_counts(&shards), [8192, 8192]);
    assert_all_there(&shards);

    shards.assert_refuses("move --slots 1 --to shard-9", "there are shard-1, shard-2");
    shards.run("remove shard-1");
    shards.assert_refuses("remove shard-2", "shard-2 is the last shard");
    shards.clusters[0].kill_all();
    assert_all_there(&shards);
    assert_eq!(shards.client(1).run("DBSIZE").integer(), KEYS as i64);
    assert_eq!(shards.client(1).run("ACL DELUSER ada").integer(), 1);
    assert_eq!(slot_counts(&shards), [16384]);

    let node = &mut shards.clusters[0].nodes[0];
    node.flags.clear();
    let (succeeded, output) = finish(&mut node.command());
    assert!(!succeeded && output.contains("it needs --shard shard-1"), "{output}");
}

#[test]
fn balancing_leaves_a_very_large_slot_where_it_is() {
    let shards = Shards::start(BINARY, 2, 1);
    shards.run("move --slots 8192-8201 --to shard-1");
    let key = (0..)
        .map(|it| format!("k{it}"))
        .find(|it| (8192..=8201).contains(&slot_of(it.as_bytes())))
        .unwrap();
    // Its size is estimated from its first elements.
    let elements = [vec!["x".repeat(1 << 20); 5], vec!["x".into(); 300]].concat();
    shards.client(0).call(&[vec!["RPUSH".into(), key.clone()], elements].concat()).integer();
    let output = shards.run("balance");
    assert!(output.contains(&format!("Slots {} are very large", shards.slot(&key))), "{output}");
    assert_eq!(shards.client(0).run(&format!("LLEN {key}")).integer(), 305);
    assert_eq!(slot_counts(&shards), [8192, 8192]);
}

#[test]
fn dev_runs_shards_on_consecutive_ports() {
    let (scratch, ports) =
        (Scratch::new("dev"), Port::reserve_at_offsets([0, 1, 1000, 1001, 2000, 2001]));
    let mut command = raftmq_command(BINARY);
    command.current_dir(scratch.path()).args([
        "dev",
        "--nodes=1",
        "--port",
        &ports[0].number().to_string(),
    ]);
    let mut dev = Process::spawn(command.arg("--shards=2"), &scratch.join("output"));
    wait_until("it is ready", || {
        dev.assert_running();
        dev.output().contains("redis-cli -c")
    });
    assert_eq!(
        moved_to(&Client::connect(ports[0].address()).run("GET a")),
        Some(ports[1].address())
    );
    let status = output_of(raftmq_command(BINARY).args([
        "shards",
        "status",
        "--peers",
        &ports[2].address().to_string(),
    ]));
    let words = Vec::from_iter(
        status.lines().map(|line| Vec::from_iter(line.split_whitespace()).join(" ")),
    );
    assert_eq!(
        words[1..],
        ["shard-1 up 1/1 0 8192 - 0-8191", "shard-2 up 1/1 0 8192 - 8192-16383"]
    );
}
