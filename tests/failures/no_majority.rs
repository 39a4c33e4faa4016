//! A node without a majority closes its clients, or with `--outage-errors` says so, truthfully.

use testkit::{FaultyCluster, Value, ValueExt, wait_until};

use crate::support::{BINARY, OUTAGE_ERRORS, SHORT_TIMEOUT, eventually, raft_field};

#[test]
fn a_deposed_leader_shows_nothing_stale_and_its_refusals_hold() {
    let cluster = FaultyCluster::start(BINARY, 3, &[SHORT_TIMEOUT, OUTAGE_ERRORS]);
    let (old, others) = (cluster.leader(), cluster.followers());
    let (mut stranded, mut served) = (cluster.client(old), cluster.client(others[0]));
    eventually(&mut stranded, "XGROUP CREATE orders workers $ MKSTREAM");
    cluster.network.isolate(&[old]);

    // It cannot know yet that it is alone, so each of these finds it still in office.
    let probes = [
        "XLEN orders",
        "XACK orders workers 1-1",
        "XINFO CONSUMERS orders workers",
        "XADD maybe * n 1",
    ];
    let mut probes = probes.map(|line| {
        let mut client = cluster.client(old);
        client.begin(line);
        client
    });
    let errors = probes.each_mut().map(|client| client.receive().error().to_owned());
    assert!(errors[0].starts_with("CLUSTERDOWN "), "{errors:?}");
    assert!(errors.iter().all(|it| it.starts_with("TIMEOUT ") || it.starts_with("CLUSTERDOWN ")));

    wait_until("it stops taking writes", || raft_field(&cluster, old, "raft_ready") == "0");
    assert!(stranded.run("XADD refused * n 1").error().starts_with("CLUSTERDOWN "));
    eventually(&mut served, "XGROUP CREATECONSUMER orders workers w");

    cluster.network.heal();
    eventually(&mut stranded, "DEL nothing");
    assert_eq!(eventually(&mut stranded, "EXISTS refused").integer(), 0);
    assert_eq!(
        eventually(&mut stranded, "XINFO GROUPS orders").items()[0].field("consumers").integer(),
        1
    );
}

#[test]
fn a_write_whose_answer_is_lost_gets_timeout_and_may_have_executed() {
    let cluster = FaultyCluster::start(BINARY, 3, &[SHORT_TIMEOUT, OUTAGE_ERRORS]);
    let (leader, deaf) = (cluster.leader(), cluster.followers()[0]);
    cluster.network.cut_one_way(leader, deaf);
    assert!(cluster.client(deaf).run("XADD orders * n 1").error().starts_with("TIMEOUT "));
    wait_until("it has executed", || {
        eventually(&mut cluster.client(leader), "XLEN orders").integer() == 1
    });
}

#[test]
fn a_node_that_is_cut_off_closes_its_blocked_and_subscribed_clients() {
    for cut_off_leader in [false, true] {
        let cluster = FaultyCluster::start(BINARY, 3, &[SHORT_TIMEOUT, OUTAGE_ERRORS]);
        let node = if cut_off_leader { cluster.leader() } else { cluster.followers()[0] };
        let mut idle = cluster.client(node);
        eventually(&mut idle, "XGROUP CREATE jobs workers $ MKSTREAM");
        let blocked =
            ["XREADGROUP GROUP workers w BLOCK 0 STREAMS jobs >", "XREAD BLOCK 0 STREAMS jobs $"];
        let blocked = blocked.map(|line| cluster.block(node, line));
        let mut subscriber = cluster.client(node);
        eventually(&mut subscriber, "SUBSCRIBE news");

        cluster.network.isolate(&[node]);
        for mut client in blocked.into_iter().chain([subscriber]) {
            assert_eq!(client.receive_until_closed(), []);
        }
        assert_eq!(idle.run("PING").text(), "PONG");
    }
}

#[test]
fn by_default_a_client_gets_the_replies_that_are_known_and_is_then_closed() {
    let mut cluster = FaultyCluster::new(BINARY, 3, &[SHORT_TIMEOUT]);
    cluster.nodes[0].start();
    let pipelines = [
        ("PING\r\nXADD orders * n 1\r\nPING\r\n", "[+PONG]"),
        ("PING\r\nGET a\r\n", "[+PONG]"),
        ("MULTI\r\nSET a 1\r\nEXEC\r\n", "[+OK, +QUEUED]"),
        ("WATCH a\r\n", "[]"),
        ("SUBSCRIBE a\r\n", "[]"),
        ("AUTH ada secret\r\n", "[]"),
        ("HELLO 3 AUTH ada secret\r\n", "[]"),
        ("ACL SETUSER ada on\r\n", "[]"),
    ];
    let clients = pipelines.map(|(pipeline, _)| {
        let mut client = cluster.client(0);
        client.send_raw(pipeline.as_bytes());
        client
    });
    for (mut client, (pipeline, known)) in clients.into_iter().zip(pipelines) {
        assert_eq!(Value::Array(client.receive_until_closed()).to_string(), known, "{pipeline}");
    }
    let log = cluster.nodes[0].log();
    assert_eq!(log.matches("closing connections that the cluster does not answer").count(), 1);
}
