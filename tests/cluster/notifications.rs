//! Keyspace notifications across the cluster. The differential test checks each command's events.

use testkit::{Client, Cluster, ValueExt};

use crate::support::three_nodes;

fn listen(cluster: &Cluster, node: usize, channel: &str) -> Client {
    let mut client = cluster.client(node);
    assert_eq!(client.call(&["SUBSCRIBE", channel]).items()[2].integer(), 1);
    client
}

fn next_payload(client: &mut Client) -> String {
    client.receive().items()[2].text().to_owned()
}

#[test]
fn a_setting_made_on_one_node_announces_expiry_on_another_and_outlasts_a_restart() {
    let mut cluster = three_nodes();
    assert_eq!(cluster.client(0).run("CONFIG SET notify-keyspace-events Ex").text(), "OK");
    let expire = |cluster: &Cluster, key: &str| {
        let mut listener = listen(cluster, 1, "__keyevent@0__:expired");
        cluster.client(2).pipeline(&[["SADD", key, "x"], ["PEXPIRE", key, "20"]]);
        assert_eq!(next_payload(&mut listener), key);
    };
    expire(&cluster, "before");

    cluster.kill_all();
    cluster.start_all();
    expire(&cluster, "after");
}

#[test]
fn blocked_commands_announce_what_they_do_when_they_do_it() {
    let cluster = three_nodes();
    let mut client = cluster.client(0);
    client.run("CONFIG SET notify-keyspace-events KA");
    let mut listener = listen(&cluster, 1, "__keyspace@0__:jobs");

    let _popper = cluster.block(2, "BLPOP jobs 0");
    client.run("RPUSH jobs x");
    assert_eq!([(); 3].map(|()| next_payload(&mut listener)), ["rpush", "lpop", "del"]);

    client.run("XGROUP CREATE jobs workers $ MKSTREAM");
    let _reader = cluster.block(1, "XREADGROUP GROUP workers w BLOCK 0 STREAMS jobs >");
    let events = [(); 2].map(|()| next_payload(&mut listener));
    assert_eq!(events, ["xgroup-create", "xgroup-createconsumer"]);
}
