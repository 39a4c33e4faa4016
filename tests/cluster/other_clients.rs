//! `CLIENT LIST`, `KILL` and `UNBLOCK` across nodes; `CLIENT REPLY`; `WAIT`.

use testkit::{Client, Redis, ValueExt};

use crate::oracle::compare_in_both_protocols;
use crate::support::{one_node, three_nodes};

fn id_of(client: &mut Client) -> i64 {
    client.run("CLIENT ID").integer()
}

#[test]
fn mistakes_get_the_errors_that_redis_gives() {
    compare_in_both_protocols(
        "CLIENT LIST x
         CLIENT LIST TYPE x
         CLIENT LIST TYPE master
         CLIENT LIST ID x
         CLIENT LIST ID 0
         CLIENT KILL nowhere:1
         CLIENT KILL ID 0
         CLIENT KILL ID 999999
         CLIENT KILL USER x
         CLIENT KILL MAXAGE x
         CLIENT KILL MAXAGE 0
         CLIENT KILL SKIPME x
         CLIENT KILL ID 1 ADDR
         CLIENT UNBLOCK x
         CLIENT UNBLOCK 999999
         CLIENT UNBLOCK x y
         CLIENT UNBLOCK 1 ERROR x
         CLIENT REPLY x
         WAIT x 0
         WAIT 0 -1
         WAIT 5 9223372036854775807
         WAIT -1 0
         WAITAOF 2 0 0
         WAITAOF 0 -1 0
         WAITAOF 0 0 x",
    );
}

#[test]
fn any_node_lists_the_clients_of_all_that_answer() {
    let mut cluster = three_nodes();
    let mut clients = [0, 1, 2].map(|node| cluster.client(node));
    for (node, client) in clients.iter_mut().enumerate() {
        client.run(&format!("CLIENT SETNAME worker{node}"));
    }
    clients[1].run("SUBSCRIBE news");
    clients[2].begin("BLPOP jobs 0");
    cluster.wait_for_blocked_clients(2, 1);

    let list = clients[0].run("CLIENT LIST");
    for (name, flags, command) in
        [("worker0", "N", "client|list"), ("worker1", "P", "subscribe"), ("worker2", "b", "blpop")]
    {
        let line =
            list.text().lines().find(|line| line.contains(&format!(" name={name} "))).unwrap();
        assert!(
            line.contains(&format!(" flags={flags} "))
                && line.contains(&format!(" cmd={command} ")),
            "{line}"
        );
    }
    assert_eq!(clients[0].run("CLIENT LIST TYPE pubsub").text().lines().count(), 1);

    cluster.nodes[2].kill();
    let list = clients[0].run("CLIENT LIST");
    assert!(list.text().contains("worker1") && !list.text().contains("worker2"));
}

#[test]
fn a_client_of_another_node_can_be_killed_and_so_can_the_caller() {
    let cluster = three_nodes();
    let [mut killer, mut victim] = [0, 1].map(|node| cluster.client(node));
    let (own, other) = (id_of(&mut killer), id_of(&mut victim));
    assert_eq!(killer.run(&format!("CLIENT KILL ID {other}")).integer(), 1);
    assert_eq!(victim.receive_until_closed(), []);

    assert_eq!(killer.run(&format!("CLIENT KILL ID {own}")).integer(), 0);
    killer.begin(&format!("CLIENT KILL ID {own} SKIPME no"));
    assert_eq!(killer.receive_until_closed()[0].integer(), 1);
}

#[test]
fn a_client_of_another_node_can_be_unblocked_and_then_takes_nothing() {
    let cluster = three_nodes();
    let [mut operator, mut client] = [0, 1].map(|node| cluster.client(node));
    let unblock = format!("CLIENT UNBLOCK {}", id_of(&mut client));
    for line in ["BLPOP jobs 0", "XREAD BLOCK 0 STREAMS events $", "WAIT 9 0"] {
        for mode in ["TIMEOUT", "ERROR"] {
            client.begin(line);
            cluster.wait_for_blocked_clients(1, 1);
            assert_eq!(operator.run(&format!("{unblock} {mode}")).integer(), 1);
            let reply = client.receive();
            match mode {
                "ERROR" => assert!(reply.error().starts_with("UNBLOCKED")),
                _ => assert!(reply.is_null() || reply.integer() == 2),
            }
        }
    }
    assert_eq!(operator.run(&unblock).integer(), 0);
    operator.run("RPUSH jobs a");
    assert_eq!(operator.run("LLEN jobs").integer(), 1);
}

#[test]
fn replies_can_be_skipped_or_turned_off_as_in_redis() {
    let script = "CLIENT REPLY SKIP\nRPUSH a 1\nRPUSH a 2\nCLIENT REPLY OFF\nRPUSH a 3\nNOSUCH\nPING\n\
                  CLIENT REPLY SKIP\nLLEN a\nLLEN a\nSUBSCRIBE x\nUNSUBSCRIBE\nCLIENT REPLY ON\n\
                  CLIENT REPLY SKIP\nCLIENT REPLY ON\nCLIENT REPLY SKIP\nWAIT 5 20\nLLEN a\nCLIENT REPLY OFF\nRESET\nQUIT\n";
    let (cluster, redis) = (one_node(), Redis::start());
    let [ours, theirs] = [cluster.client(0), redis.client()].map(|mut client| {
        client.send_raw(script.as_bytes());
        client.receive_until_closed()
    });
    assert_eq!(ours, theirs);
}

#[test]
fn wait_counts_the_nodes_that_really_have_the_write() {
    let mut cluster = three_nodes();
    let others = cluster.followers();
    let mut client = cluster.client(others[0]);
    client.run("RPUSH jobs a");
    assert_eq!(client.run("WAITAOF 1 2 0").to_string(), "[1, 2]");

    cluster.nodes[others[1]].kill();
    client.run("RPUSH jobs b");
    assert_eq!([client.run("WAIT 1 0").integer(), client.run("WAIT 2 50").integer()], [1, 1]);
    client.begin("WAIT 2 0");
    cluster.nodes[others[1]].start();
    assert_eq!(client.receive().integer(), 2);
}

#[test]
fn a_waiter_that_has_been_killed_takes_nothing() {
    let cluster = three_nodes();
    let (mut operator, follower) = (cluster.client(cluster.leader()), cluster.followers()[0]);
    for pushed in 1..=60 {
        let mut waiter = cluster.client(follower);
        let id = id_of(&mut waiter);
        waiter.begin("BLPOP jobs 0");
        cluster.wait_for_blocked_clients(follower, 1);
        operator
            .pipeline(&[&["CLIENT", "KILL", "ID", &id.to_string()][..], &["RPUSH", "jobs", "a"]]);
        assert_eq!(operator.run("LPOP jobs").to_string(), r#""a""#, "round {pushed}");
    }
}
