//! Unchanged clients of Redis Cluster.

use std::path::Path;
use std::process::Command;

use testkit::{Process, Scratch, Shards, output_of, tool, wait_until};

use crate::BINARY;

#[test]
fn the_tools_of_redis_take_it_for_a_redis_cluster() {
    let shards = Shards::start(BINARY, 3, 2);
    let address = shards.clusters[0].nodes[0].address();
    let run = |program: &str, line: &str| {
        let mut command = Command::new(tool(program));
        output_of(command.args(["-p", &address.port().to_string()]).args(line.split(' ')))
    };
    assert_eq!(run("bin/redis-cli", "-c INCR a").trim(), "1");
    let checked = run("bin/redis-cli", &format!("--cluster check {address}"));
    assert!(
        checked.contains("All nodes agree") && checked.contains("All 16384 slots covered"),
        "{checked}"
    );
    let measured = run("bin/redis-benchmark", "--cluster -n 300 -c 6 -q -t lpush,rpop");
    assert!(
        measured.contains("Cluster has 3 master nodes") && measured.contains("RPOP"),
        "{measured}"
    );
}

#[test]
fn the_example_spreads_one_stream_over_all_shards() {
    let shards = Shards::start(BINARY, 3, 1);
    let mut python = Command::new(tool("venv/bin/python"));
    python.arg(Path::new(env!("CARGO_MANIFEST_DIR")).join("../../examples/partitioned_stream.py"));
    let output =
        output_of(python.arg(format!("--url=redis://{}", shards.clusters[0].nodes[0].address())));
    assert_eq!(
        output,
        "billed 200 orders from 3 shards\n40 of 40 customers' orders came in order\n"
    );
}

/// Each program works until the file `stop` exists, and then checks what it has done.
#[test]
fn libraries_work_on_while_slots_move() {
    let (shards, scratch) = (Shards::start(BINARY, 3, 1), Scratch::new("clients"));
    let sources = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../tests/frameworks");
    let mut python = Command::new(tool("venv/bin/python"));
    python.arg(sources.join("python/cluster_client.py")).env_remove("PYTHONDONTWRITEBYTECODE");
    let node = |function| {
        let mut command = Command::new("node");
        command
            .arg(sources.join("node/cluster-clients.js"))
            .arg(function)
            .env("NODE_PATH", tool("node/node_modules"));
        command
    };
    let start = |(index, mut command): (usize, Command)| {
        command.current_dir(scratch.path()).env("PORTS", shards.ports());
        Process::spawn(&mut command, &scratch.join(format!("{index}.log")))
    };
    let commands = [python, node("ioredis"), node("nodeRedis"), node("bullmq")];
    let mut programs = Vec::from_iter(commands.into_iter().enumerate().map(start));
    for program in &mut programs {
        wait_until("it is at work", || {
            program.assert_running();
            program.output().contains("working")
        });
    }
    // These have two of the queues of each client, and that of BullMQ.
    let keys =
        ["python-0", "python-1", "ioredis-0", "ioredis-1", "node-redis-0", "node-redis-1", "jobs"];
    let slots = keys.map(|key| shards.slot(key).to_string()).join(",");
    for shard in [1, 2, 3, 1, 2, 3] {
        shards.run(&format!("move --slots {slots} --to shard-{shard}"));
    }
    std::fs::write(scratch.join("stop"), "").unwrap();
    for program in &mut programs {
        assert!(
            program.wait().success() && program.output().contains("passed"),
            "{}",
            program.output()
        );
    }
}
