//! Every node as a sentinel, on its client port and on a port of its own.

use testkit::{Client, Cluster, Port, Protocol, Signal, ValueExt, wait_for, wait_until};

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
fn asking_for_the_master_does_not_change_how_other_clients_are_refused() {
    let mut cluster = Cluster::new(BINARY, 3);
    cluster.nodes[0].flags.extend(["--request-timeout=100ms", "--outage-errors"].map(String::from));
    cluster.nodes[0].start();
    let (mut asker, mut client) = (cluster.client(0), cluster.client(0));
    assert!(asker.run("SENTINEL GET-MASTER-ADDR-BY-NAME mymaster").is_null());
    assert_eq!(asker.run("SENTINEL MASTERS").items().len(), 1);
    for _ in 0..2 {
        assert!(client.run("SET a 1").error().starts_with("CLUSTERDOWN"));
    }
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

/// Also returns the sentinel ports, once each knows of all the nodes.
fn with_sentinel_ports(size: usize) -> (Cluster, Vec<Port>) {
    let mut cluster = Cluster::new(BINARY, size);
    let ports = cluster.add_sentinel_ports();
    cluster.start_all();
    for port in &ports {
        let mut sentinel = Client::connect(port.address());
        wait_until("the sentinel knows all the nodes", || {
            sentinel.info("sentinel")["master0"].ends_with(&format!("sentinels={size}"))
        });
    }
    (cluster, ports)
}

#[test]
fn the_sentinel_port_is_a_sentinel_and_nothing_else() {
    let (cluster, ports) = with_sentinel_ports(1);
    let mut sentinel = Client::connect(ports[0].address());
    assert_eq!(sentinel.info("server")["redis_mode"], "sentinel");
    assert_eq!(sentinel.run("ROLE").to_string(), r#"["sentinel", ["mymaster"]]"#);
    for command in ["GET k", "PUBLISH news x", "MULTI", "MONITOR", "ACL LIST"] {
        assert!(sentinel.run(command).error().starts_with("ERR unknown command"), "{command}");
    }
    assert_eq!(sentinel.run("CLIENT TRACKING ON OPTIN").text(), "OK");
    assert_eq!(sentinel.run("PSUBSCRIBE *").items()[2].integer(), 1);
    assert_eq!(cluster.client(0).run("PUBLISH news x").integer(), 0);
    assert_eq!(sentinel.run("PING").to_string(), r#"["pong", ""]"#);
}

#[test]
fn every_survivor_announces_the_same_new_master_when_the_old_one_dies_or_freezes() {
    for signal in [Signal::KILL, Signal::STOP] {
        let (mut cluster, ports) = with_sentinel_ports(3);
        let named = |port: &Port| {
            let reply = Client::connect(port.address()).run("SENTINEL MASTER mymaster");
            reply.field("port").text().to_owned()
        };
        let old = named(&ports[0]);
        assert!(ports.iter().all(|port| named(port) == old));
        let master =
            cluster.nodes.iter().position(|it| it.address().port().to_string() == old).unwrap();
        let survivors = [1, 2].map(|offset| &ports[(master + offset) % 3]);
        let mut by_name = Client::connect(survivors[0].address());
        let mut by_pattern = Client::connect(survivors[1].address()).speaking(Protocol::Resp3);
        by_name.run("SUBSCRIBE +switch-master");
        by_pattern.run("PSUBSCRIBE *");

        cluster.nodes[master].process().signal(signal);
        for (subscriber, port) in [by_name, by_pattern].iter_mut().zip(survivors) {
            let event = subscriber.receive().items().last().unwrap().text().to_owned();
            assert!(event.starts_with(&format!("mymaster 127.0.0.1 {old} 127.0.0.1 ")), "{event}");
            assert_ne!(named(port), old);
        }
        let new = wait_for("they agree", || {
            Some(named(survivors[0])).filter(|it| *it == named(survivors[1]))
        });
        let mut client = Client::connect(format!("127.0.0.1:{new}").parse().unwrap());
        assert_eq!(client.run("SET k v").text(), "OK");
    }
}

#[test]
fn the_sentinel_port_takes_the_same_password() {
    let mut cluster = Cluster::new(BINARY, 1);
    let ports = cluster.add_sentinel_ports();
    cluster.nodes[0].password = Some("secret".into());
    cluster.start_all();
    let mut sentinel = Client::connect(ports[0].address());
    assert!(sentinel.run("SENTINEL MASTERS").error().starts_with("NOAUTH"));
    assert_eq!(sentinel.run("AUTH secret").text(), "OK");
    assert_eq!(sentinel.run("SENTINEL MASTERS").items().len(), 1);
}
