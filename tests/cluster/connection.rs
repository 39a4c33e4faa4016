//! The commands about a connection or a node, with real Redis as the judge.

use std::collections::BTreeSet;

use testkit::{Client, Cluster, Protocol, Redis, Value, ValueExt, wait_for};

use crate::oracle::{compare, compare_in_both_protocols};
use crate::support::{BINARY, one_node, one_node_with, three_nodes};

#[test]
fn connection_commands_reply_as_redis_does() {
    compare_in_both_protocols(
        r#"
        PING
        ping "héllo\x00\xff"
        PING a b
        ECHO ""
        ECHO
        nosuch
        NoSuch a "b\r\nc"
        AUTH secret
        AUTH default anything
        AUTH DEFAULT anything
        AUTH a b c
        CLIENT
        CLIENT nosuch
        CLIENT GETNAME
        CLIENT SETNAME worker-1
        CLIENT SETNAME "two words"
        CLIENT SETNAME é
        CLIENT GETNAME
        CLIENT SETNAME ""
        CLIENT GETNAME
        CLIENT SETINFO lib-name tests
        CLIENT SETINFO Lib-Ver "1 2"
        CLIENT SETINFO colour red
        CLIENT ID extra
        SELECT 16
        SELECT -1
        SELECT 01
        SELECT 99999999999
        SELECT 15
        XADD s 1-1 f v
        SELECT 0
        EXISTS s
        SELECT 15
        INFO nosuch
        TIME extra
        HELLO
        HELLO 1
        HELLO three
        HELLO 4 AUTH
        HELLO 3 AUTH default
        HELLO 3 AUTH someone anything
        HELLO 3 SETNAME
        HELLO 3 SETNAME "two words"
        HELLO 3 nosuch
        CLIENT GETNAME
        HELLO 2 SETNAME first AUTH default anything SETNAME second
        CLIENT GETNAME
        HELLO 3
        RESET extra
        RESET
        CLIENT GETNAME
        EXISTS s
        FLUSHALL
        QUIT now
        "#,
    );
}

#[test]
fn command_replies_as_redis_does() {
    compare_in_both_protocols(
        r#"
        COMMAND nosuch
        COMMAND COUNT extra
        COMMAND INFO nosuch ping|nosuch
        COMMAND DOCS nosuch
        COMMAND LIST extra
        COMMAND LIST FILTERBY colour red
        COMMAND LIST FILTERBY MODULE nosuch
        COMMAND LIST FILTERBY ACLCAT nosuch
        COMMAND LIST FILTERBY PATTERN X[k-m]?N
        COMMAND LIST FILTERBY PATTERN *|createc*
        COMMAND GETKEYS
        COMMAND GETKEYS nosuch
        COMMAND GETKEYS ping a b c
        COMMAND GETKEYS del
        COMMAND GETKEYS del a b
        COMMAND GETKEYS xadd s * f v
        COMMAND GETKEYS xgroup
        COMMAND GETKEYS xgroup nosuch
        COMMAND GETKEYS xgroup create s g $
        COMMAND GETKEYS xread count 1 streams a b 0 0
        COMMAND GETKEYS xread count 1 streams a
        COMMAND GETKEYS xread count 1 nosuch a 0
        COMMAND GETKEYS xreadgroup group streams streams streams a 0
        "#,
    );
}

#[test]
fn every_row_has_the_arity_flags_keys_and_categories_that_redis_gives_it() {
    /// They describe things that raftmq does not have.
    const LEFT_OUT: &[&str] = &[
        "noscript",
        "loading",
        "stale",
        "allow_busy",
        "skip_slowlog",
        "skip_monitor",
        "no_mandatory_keys",
    ];
    let (cluster, redis) = (one_node(), Redis::start());
    let mut clients = [cluster.client(0), redis.client()].map(|it| it.speaking(Protocol::Resp3));
    let names = clients[0].run("COMMAND LIST");
    assert!(names.items().iter().any(|name| name.text() == "xgroup|create"));

    // Redis has SENTINEL only when it is one, and the MQ commands are raftmq's own.
    let is_ours = |name: &str| name.starts_with("sentinel") || name.starts_with("mq.");
    for name in names.items().iter().filter(|name| !is_ours(name.text())) {
        let [ours, theirs] = clients.each_mut().map(|client| {
            let reply = client.call(&["COMMAND", "INFO", name.text()]);
            let mut row = reply.items()[0].items().to_vec();
            if let Value::Set(flags) = &mut row[2] {
                flags.retain(|flag| !LEFT_OUT.contains(&flag.text()));
                // These take no more disk, so a full one does not stop them.
                let is_harmless =
                    ["subscribe", "lmove", "rpoplpush"].iter().any(|it| name.text().ends_with(it));
                flags.retain(|flag| !(is_harmless && flag.text() == "denyoom"));
            }
            let search =
                |spec: &Value| ["begin_search", "find_keys"].map(|it| spec.field(it).clone());
            let searches = row[8].items().iter().flat_map(search).collect();
            let policies = row[7]
                .items()
                .iter()
                .filter(|tip| tip.text().contains("_policy:"))
                .cloned()
                .collect();
            row.splice(7.., [Value::Array(policies), Value::Array(searches)]);
            Value::Array(row).to_string()
        });
        assert_eq!(ours, theirs);
    }
    let count = clients[0].run("COMMAND COUNT").integer() as usize;
    assert_eq!(clients[0].run("COMMAND").items().len(), count);
    assert!(matches!(clients[0].run("COMMAND DOCS"), Value::Map(docs) if docs.len() == count));
}

#[test]
fn a_password_guards_the_node_as_it_guards_redis() {
    let mut cluster = Cluster::new(BINARY, 1);
    cluster.nodes[0].password = Some("sesame".into());
    cluster.start_all();
    let redis = Redis::start_with(&["--requirepass", "sesame"]);
    compare(
        &mut Client::connect(cluster.nodes[0].address()),
        &mut redis.client(),
        r#"
        PING
        ECHO a
        INFO
        COMMAND DOCS
        XADD s 1-1 f v
        XADD
        nosuch
        HELLO 3
        HELLO 3 AUTH default wrong
        HELLO 3 AUTH default sesame nosuch
        AUTH sesam
        AUTH sesamesesame
        AUTH ""
        AUTH someone sesame
        XLEN s
        AUTH sesame
        AUTH wrong
        XLEN s
        RESET
        XLEN s
        HELLO 3 AUTH default sesame
        XADD s 1-1 f v
        RESET
        *11
        "#,
    );
    assert!(!cluster.nodes[0].log().contains("sesame"));
}

#[test]
fn client_info_describes_the_connection() {
    let cluster = one_node();
    let mut client = cluster.client(0).speaking(Protocol::Resp3);
    for command in ["CLIENT SETNAME ada", "CLIENT SETINFO LIB-VER 1.2", "SELECT 7"] {
        assert_eq!(client.run(command).text(), "OK");
    }
    let id = format!("id={}", client.run("CLIENT ID").integer());
    let address = format!("addr={}", client.stream().local_addr().unwrap());
    let info = client.run("CLIENT INFO");
    for field in [&id, &address, "name=ada", "lib-name=", "lib-ver=1.2", "db=7", "resp=3"] {
        assert!(info.text().split_whitespace().any(|it| it == field), "no {field} in {info}");
    }
}

#[test]
fn every_node_poses_as_one_master_and_gives_out_different_client_ids() {
    let cluster = three_nodes();
    let mut client = cluster.client(0);
    client.pipeline(&[&["SELECT", "3"][..], &["XADD", "s", "*", "f", "v"]]);
    let mut ids = BTreeSet::new();
    for node in [0, 1, 2, 0, 1, 2] {
        let mut client = cluster.client(node);
        assert!(ids.insert(client.run("CLIENT ID").integer()));
        // A read brings the node up to date, which INFO does not wait for.
        client.run("DBSIZE");
        let info = client.info("everything");
        assert_eq!([&info["role"], &info["redis_version"]], ["master", "8.8.0"]);
        assert_eq!(info["db3"], "keys=1,expires=0,avg_ttl=0");
        assert_eq!(info["raft_leader"], cluster.nodes[cluster.leader()].advertise);
    }
    let text = client.run("INFO KEYSPACE nosuch cluster");
    let expected =
        "# Cluster\r\ncluster_enabled:0\r\n\r\n# Keyspace\r\ndb3:keys=1,expires=0,avg_ttl=0\r\n";
    assert_eq!(text.text(), expected);
}

#[test]
fn a_client_past_the_limit_is_refused_until_another_leaves() {
    let cluster = one_node_with(&["--max-clients=8"]);
    let admitted = || {
        let mut client = cluster.client(0);
        matches!(client.try_run("PING"), Ok(Value::Simple(_))).then_some(client)
    };
    let mut clients: Vec<_> = (0..8).map(|_| wait_for("there is room", admitted)).collect();
    let refusal = cluster.client(0).receive_until_closed();
    assert_eq!(refusal[0].error(), "ERR max number of clients reached");
    assert_eq!(clients[0].info("clients")["connected_clients"], "8");

    clients.pop();
    wait_for("there is room again", admitted);
}
