//! Every node as a sentinel.

use testkit::{Cluster, ValueExt, wait_until};

use crate::support::{BINARY, one_node_with, three_nodes};

#[test]
fn a_node_names_itself_while_it_has_a_leader() {
    let mut cluster = three_nodes();
    let mut client = cluster.client(0);
    let ports: Vec<String> =
        cluster.nodes.iter().map(|node| node.address().port().to_string()).collect();
    let ask = "SENTINEL GET-MASTER-ADDR-BY-NAME mymaster";
    assert_eq!(client.run(ask).to_string(), format!(r#"["127.0.0.1", "{}"]"#, ports[0]));
    assert_eq!(client.run("ROLE").items()[0].text(), "master");
    assert_eq!(client.run("SENTINEL MASTERS").items()[0].field("flags").text(), "master");
    assert_eq!(client.run("SENTINEL REPLICAS mymaster").items(), []);

    let others = client.run("SENTINEL SENTINELS mymaster");
    let mut others: Vec<&str> =
        others.items().iter().map(|other| other.field("port").text()).collect();
    others.sort_by_key(|port| ports.iter().position(|it| it == port));
    assert_eq!(others, ports[1..]);

    cluster.nodes[1].kill();
    cluster.nodes[2].kill();
    wait_until("it names no one", || client.run(ask).is_null());
    assert!(client.run("SENTINEL MASTER mymaster").field("flags").text().contains("s_down"));
}

#[test]
fn a_sentinel_without_a_leader_closes_the_clients_that_it_refuses() {
    let mut cluster = Cluster::new(BINARY, 3);
    cluster.nodes[0].flags.extend(["--request-timeout=1s", "--outage-errors"].map(String::from));
    cluster.nodes[0].start();
    let mut asker = cluster.client(0);
    assert!(asker.run("SENTINEL GET-MASTER-ADDR-BY-NAME mymaster").is_null());

    let pipelines = ["SET a 1\r\nGET a\r\n", "MULTI\r\nSET a 1\r\nEXEC\r\n", "SUBSCRIBE a\r\n"];
    let clients = pipelines.map(|pipeline| {
        let mut client = cluster.client(0);
        client.send_raw(pipeline.as_bytes());
        client
    });
    for (mut client, pipeline) in clients.into_iter().zip(pipelines) {
        let replies = client.receive_until_closed();
        assert_eq!(replies.len(), pipeline.lines().count(), "{replies:?}");
        assert!(replies.last().unwrap().error().starts_with("CLUSTERDOWN"), "{replies:?}");
    }
    assert_eq!(asker.run("PING").text(), "PONG");
}

#[test]
fn the_name_and_the_address_can_be_set() {
    let cluster = one_node_with(&["--sentinel-name=orders", "--client-advertise=[::1]:16379"]);
    let mut client = cluster.client(0);
    assert_eq!(
        client.run("SENTINEL GET-MASTER-ADDR-BY-NAME orders").to_string(),
        r#"["::1", "16379"]"#
    );
    assert!(client.run("SENTINEL GET-MASTER-ADDR-BY-NAME mymaster").is_null());
    assert_eq!(client.run("SENTINEL MASTER mymaster").error(), "ERR No such master with that name");
}
