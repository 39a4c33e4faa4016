//! Readers that block on one node, and are fed from another.

use testkit::{Cluster, Protocol, Value, ValueExt};

use crate::support::{entries, ids, one_node, one_node_with, three_nodes};

const READ: &str = "XREAD BLOCK 0 STREAMS s $";
const GROUP_READ: &str = "XREADGROUP GROUP g c COUNT 1 BLOCK 0 STREAMS s >";

fn three_nodes_with_a_group() -> Cluster {
    let cluster = three_nodes();
    assert_eq!(cluster.client(0).run("XGROUP CREATE s g $ MKSTREAM").text(), "OK");
    cluster
}

#[test]
fn an_entry_wakes_the_readers_on_every_node() {
    let cluster = three_nodes();
    let readers = [0, 1, 2].map(|node| cluster.block(node, READ));
    cluster.client(1).run("XADD s 1-1 f v");
    for (node, mut reader) in readers.into_iter().enumerate() {
        assert_eq!(ids(entries(&reader.receive())), ["1-1"]);
        cluster.wait_for_blocked_clients(node, 0);
    }
}

#[test]
fn group_readers_are_served_in_the_order_they_came() {
    let cluster = three_nodes_with_a_group();
    let readers = [2, 0, 1, 1, 2, 0].map(|node| cluster.block(node, GROUP_READ));
    let mut producer = cluster.client(0);
    for number in 1..=readers.len() {
        producer.run(&format!("XADD s {number}-0 f v"));
    }
    for (number, mut reader) in (1..).zip(readers) {
        assert_eq!(ids(entries(&reader.receive())), [format!("{number}-0")]);
    }
}

#[test]
fn a_reader_that_gets_nothing_times_out_with_a_null() {
    let cluster = three_nodes_with_a_group();
    for node in 0..3 {
        for (protocol, null) in
            [(Protocol::Resp2, Value::NullArray), (Protocol::Resp3, Value::Null)]
        {
            let mut client = cluster.client(node).speaking(protocol);
            assert_eq!(client.run("XREAD BLOCK 20 STREAMS s $"), null);
            assert_eq!(client.run("XREADGROUP GROUP g c BLOCK 20 STREAMS s >"), null);
        }
    }
}

#[test]
fn time_spent_blocked_does_not_count_towards_the_request_timeout() {
    let cluster = one_node_with(&["--request-timeout=1s"]);
    let mut client = cluster.client(0);
    client.run("XGROUP CREATE s g $ MKSTREAM");
    client.begin("XREADGROUP GROUP g c BLOCK 2000 STREAMS s >");
    assert_eq!(cluster.client(0).run("XREAD BLOCK 2000 STREAMS s $"), Value::NullArray);
    assert_eq!(client.receive(), Value::NullArray);
}

#[test]
fn a_reader_that_hung_up_takes_nothing() {
    let cluster = three_nodes_with_a_group();
    for node in 0..3 {
        drop([cluster.block(node, GROUP_READ), cluster.block(node, READ)]);
        cluster.wait_for_blocked_clients(node, 0);
        let mut client = cluster.client(node);
        let id = client.run("XADD s * f v");
        assert_eq!(ids(entries(&client.run("XREADGROUP GROUP g d STREAMS s >"))), [id.text()]);
    }
}

#[test]
fn a_group_reader_gets_an_error_when_its_group_or_stream_goes() {
    let cluster = three_nodes();
    let mut client = cluster.client(0);
    for removal in ["XGROUP DESTROY s g", "DEL s", "FLUSHDB", "FLUSHALL"] {
        assert_eq!(client.run("XGROUP CREATE s g $ MKSTREAM").text(), "OK");
        let readers = [0, 1, 2].map(|node| cluster.block(node, GROUP_READ));
        client.run(removal);
        for mut reader in readers {
            assert!(reader.receive().error().starts_with("NOGROUP"), "{removal}");
        }
    }
}

#[test]
fn a_plain_reader_waits_on_through_the_deletion_of_its_stream() {
    let cluster = three_nodes_with_a_group();
    let mut reader = cluster.block(1, READ);
    let mut client = cluster.client(2);
    assert_eq!(client.run("DEL s").integer(), 1);
    client.run("XADD s 5-0 f v");
    assert_eq!(ids(entries(&reader.receive())), ["5-0"]);
}

#[test]
fn a_plain_reader_waits_on_while_its_key_is_of_another_type() {
    let cluster = one_node();
    let mut reader = cluster.block(0, "XREAD BLOCK 0 STREAMS s t $ $");
    cluster.client(0).run("SET s text");
    cluster.client(0).run("XADD t 5-0 f v");
    assert_eq!(ids(entries(&reader.receive())), ["5-0"]);
}

#[test]
fn a_blocked_command_holds_back_the_commands_after_it_but_not_those_before() {
    let cluster = three_nodes_with_a_group();
    for (node, read) in [(0, GROUP_READ), (1, READ), (2, READ)] {
        let mut client = cluster.client(node);
        client
            .send_raw(format!("PING\r\nEXISTS after\r\n{read}\r\nXADD after * f v\r\n").as_bytes());
        assert_eq!(client.receive().text(), "PONG");
        assert_eq!(client.receive().integer(), 0);
        cluster.wait_for_blocked_clients(node, 1);
        client.begin("DEL after");

        let mut other = cluster.client(0);
        assert_eq!(other.run("EXISTS after").integer(), 0);
        let id = other.run("XADD s * f v");
        assert_eq!(ids(entries(&client.receive())), [id.text()]);
        client.receive().text();
        assert_eq!(client.receive().integer(), 1);
    }
}

#[test]
fn readers_on_other_nodes_wait_on_when_the_leader_is_killed() {
    let mut cluster = three_nodes_with_a_group();
    let (leader, followers) = (cluster.leader(), cluster.followers());
    let readers = [READ, GROUP_READ].map(|command| cluster.block(followers[0], command));
    cluster.nodes[leader].kill();
    cluster.leader();
    let id = cluster.client(followers[1]).run("XADD s * f v");
    for mut reader in readers {
        assert_eq!(ids(entries(&reader.receive())), [id.text()]);
    }
}

#[test]
fn a_node_told_to_stop_closes_its_blocked_and_idle_clients() {
    let mut cluster = one_node();
    let mut idle = cluster.client(0);
    idle.run("XGROUP CREATE s g $ MKSTREAM");
    let clients = [idle, cluster.block(0, READ), cluster.block(0, GROUP_READ)];
    assert!(cluster.nodes[0].terminate().success());
    for mut client in clients {
        assert_eq!(client.receive_until_closed(), []);
    }
    assert!(!cluster.nodes[0].log().contains("WARN"), "{}", cluster.nodes[0].log());
}
