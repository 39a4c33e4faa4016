//! `MONITOR`, `SLOWLOG` and `CONFIG`.

use testkit::{Cluster, ValueExt};

use crate::oracle::compare_in_both_protocols;
use crate::support::{BINARY, three_nodes};

#[test]
fn settings_and_mistakes_reply_as_in_redis() {
    compare_in_both_protocols(
        r#"CONFIG GET MAXMEMORY maxmemory nothing
           CONFIG GET maxmemory-policy
           CONFIG GET data*es
           CONFIG SET notify-keyspace-events KEA
           CONFIG GET notify*
           CONFIG SET notify-keyspace-events Eg$lshzxetdnoca
           CONFIG GET notify*
           CONFIG SET notify-keyspace-events cotexzhsl$gK
           CONFIG GET notify*
           CONFIG SET notify-keyspace-events Q
           CONFIG SET notify-keyspace-events A notify-keyspace-events K
           CONFIG SET notify-keyspace-events A x
           CONFIG SET nothing 1
           CONFIG SET databases 3
           CONFIG SET maxmemory-policy noeviction notify-keyspace-events ""
           CONFIG GET notify*
           SLOWLOG GET -2
           SLOWLOG GET 1 2
           SLOWLOG RESET"#,
    );
}

#[test]
fn a_monitor_sees_the_commands_of_every_node_but_no_password() {
    let cluster = three_nodes();
    let mut clients = [0, 1, 2].map(|node| cluster.client(node));
    let mut monitor = cluster.client(0);
    assert_eq!(monitor.run("MONITOR").text(), "OK");

    let commands: [(&[&str], &str); 3] = [
        (&["RPUSH", "it's", "a\"\r\né"], r#""RPUSH" "it's" "a\"\r\n\xc3\xa9""#),
        (&["AUTH", "default", "secret"], r#""AUTH" "(redacted)" "(redacted)""#),
        (&["LLEN", "jobs"], r#""LLEN" "jobs""#),
    ];
    for (client, (command, shown)) in clients.iter_mut().zip(commands) {
        client.call(command);
        let (line, from) = (monitor.receive(), client.stream().local_addr().unwrap());
        assert_eq!(line.text().split_once(' ').unwrap().1, format!("[0 {from}] {shown}"));
    }
}

#[test]
fn the_slow_log_joins_all_nodes_and_leaves_out_time_spent_blocked() {
    let mut cluster = Cluster::new(BINARY, 3);
    cluster.nodes.iter_mut().for_each(|node| node.flags.push("--slowlog-threshold=0s".into()));
    cluster.start_all();
    let mut clients = [0, 1, 2].map(|node| cluster.client(node));
    clients[1].call(&["RPUSH", "jobs", &"x".repeat(130)]);
    clients[2].run("LLEN jobs");
    clients[2].run("XREAD BLOCK 50 STREAMS none $");

    let entries = clients[0].run("SLOWLOG GET");
    let commands: Vec<String> =
        entries.items().iter().map(|entry| entry.items()[3].to_string()).collect();
    let push = format!(r#"["RPUSH", "jobs", "{}... (2 more bytes)"]"#, "x".repeat(128));
    assert_eq!(commands, [r#"["LLEN", "jobs"]"#, &push]);
    clients[0].run("SLOWLOG RESET");
    assert_eq!(clients[1].run("SLOWLOG LEN").integer(), 0);
}
