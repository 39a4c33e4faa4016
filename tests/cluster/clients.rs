//! Unchanged redis-cli, and the redis-py programs under `examples/`.

use std::path::Path;
use std::process::Command;

use testkit::{Node, Process, Scratch, ValueExt, tool, wait_until};

use crate::support::{output_of, three_nodes};

fn redis_cli(node: &Node, arguments: &str) -> String {
    let mut command = Command::new(tool("bin/redis-cli"));
    command.args(["-p", &node.address().port().to_string()]).env_remove("REDISCLI_AUTH");
    output_of(command.args(arguments.split(' ')))
}

fn example(script: &str, node: &Node) -> Command {
    let mut command = Command::new(tool("venv/bin/python"));
    command.arg(Path::new(env!("CARGO_MANIFEST_DIR")).join("../../examples").join(script));
    command.args(["--url", &format!("redis://{}", node.address())]);
    command
}

#[test]
fn redis_cli_works_through_any_node_in_both_protocols() {
    let cluster = three_nodes();
    let [first, second, third] = &cluster.nodes[..] else { unreachable!() };
    assert_eq!(redis_cli(first, "-n 2 XADD orders 1-1 item book"), "1-1\n");
    assert_eq!(redis_cli(second, "-n 2 XRANGE orders - +"), "1-1\nitem\nbook\n");
    assert_eq!(
        redis_cli(third, "-n 2 -3 --json XREAD STREAMS orders 0"),
        "{\"orders\":[[\"1-1\",[\"item\",\"book\"]]]}\n"
    );
    assert!(redis_cli(third, "-3 INFO raft").starts_with("# Raft\r\nraft_cluster:"));
}

#[test]
fn the_example_consumers_ship_every_order_once() {
    let (cluster, scratch) = (three_nodes(), Scratch::new("examples"));
    let mut consumers = [(1, "ada"), (2, "bob")].map(|(node, name)| {
        let mut command = example("consumer.py", &cluster.nodes[node]);
        let consumer = Process::spawn(command.arg(name), &scratch.join(name));
        cluster.wait_for_blocked_clients(node, 1);
        consumer
    });
    output_of(example("producer.py", &cluster.nodes[0]).args(["--count", "200"]));

    let mut client = cluster.client(0);
    wait_until("every order is acknowledged", || {
        consumers.iter_mut().for_each(Process::assert_running);
        let groups = client.run("XINFO GROUPS orders");
        ["lag", "pending"].map(|name| groups.items()[0].field(name).integer()) == [0, 0]
    });
    let outputs = consumers.map(|consumer| consumer.output());
    assert!(outputs.iter().all(|output| !output.is_empty()));
    let number = |line: &str| line.rsplit(' ').next().unwrap().parse().unwrap();
    let mut shipped: Vec<u32> = outputs.concat().lines().map(number).collect();
    shipped.sort_unstable();
    assert_eq!(shipped, Vec::from_iter(1..=200));
}

#[test]
fn the_example_consumer_takes_over_from_one_that_died() {
    let (cluster, scratch) = (three_nodes(), Scratch::new("examples"));
    let mut client = cluster.client(0);
    client.run("XADD orders * number 7");
    client.run("XGROUP CREATE orders shipping 0");
    client.run("XREADGROUP GROUP shipping dead STREAMS orders >");

    let mut command = example("consumer.py", &cluster.nodes[1]);
    let mut heir =
        Process::spawn(command.args(["ada", "--claim-after", "0"]), &scratch.join("ada"));
    wait_until("the order is acknowledged", || {
        heir.assert_running();
        client.run("XPENDING orders shipping").items()[0].integer() == 0
    });
    assert_eq!(heir.output(), "ada shipped order 7\n");
}

#[test]
fn the_example_of_reliable_processing_bills_every_order_in_the_end() {
    let cluster = three_nodes();
    let output = output_of(&mut example("reliable.py", &cluster.nodes[1]));
    // The order depends on the machine's speed.
    let mut lines: Vec<&str> = output.lines().collect();
    lines.sort_unstable();
    assert_eq!(
        lines,
        [
            "billed the book",
            "billed the piano",
            "billed the reminder",
            "crashed on the book",
            "crashed on the piano",
            "crashed on the piano",
            "crashed on the piano",
            "gave up on the piano after 3 tries",
            "replayed 1",
        ]
    );
}

#[test]
fn the_order_pipeline_prints_what_the_manual_shows() {
    let cluster = three_nodes();
    let output = output_of(&mut example("order_pipeline.py", &cluster.nodes[1]));
    assert_eq!(output.lines().count(), 4, "{output}");
    assert!(include_str!("../../docs/reliable-processing.md").contains(&output), "{output}");
}

#[test]
fn the_examples_of_the_other_ways_to_queue_do_what_they_say() {
    let cluster = three_nodes();
    for (script, expected) in [
        ("work_queue.py", "recovered resize cat.png\ndid resize cat.png\ndid resize dog.png\n"),
        ("delay_queue.py", "ran first\nran second\nran third\n"),
        (
            "broadcast.py",
            "reached 3 subscribers\nlisten: cache:42\nget_message: cache:42\nrun_in_thread: cache:42\n",
        ),
    ] {
        assert_eq!(output_of(&mut example(script, &cluster.nodes[1])), expected);
    }
}
