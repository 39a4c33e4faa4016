//! What monitoring tools ask for: `INFO`'s counts, `LATENCY`, `ACL LOG`, and their users' rules.

use std::collections::BTreeSet;

use testkit::{Client, Redis, ValueExt, wait_until};

use crate::oracle::compare;
use crate::support::{one_node, one_node_with, three_nodes};

/// The counts of commands and errors, without the times.
fn counts(client: &mut Client) -> Vec<String> {
    let fields = client.info("commandstats").into_iter().chain(client.info("errorstats"));
    let without_times = |(name, text): (String, String)| {
        let parts = Vec::from_iter(text.split(',').filter(|part| !part.starts_with("usec")));
        format!("{name}:{}", parts.join(","))
    };
    fields.filter(|(name, _)| name != "cmdstat_info").map(without_times).collect()
}

#[test]
fn commands_and_errors_are_counted_as_by_redis() {
    let (cluster, redis) = (one_node(), Redis::start());
    let (mut ours, mut theirs) = (cluster.client(0), redis.client());
    let script = "CONFIG RESETSTAT
        SET k v
        GET k
        GET k
        GET
        LPUSH k a
        NOSUCH
        MULTI
        INCR discarded
        DISCARD
        MULTI
        DECR executed
        SELECT 99
        EXEC
        CLIENT GETNAME
        MODULE LIST x
        ACL SETUSER default -llen
        LLEN k";
    compare(&mut ours, &mut theirs, script);
    assert_eq!(counts(&mut ours), counts(&mut theirs));
}

#[test]
fn latency_has_the_slow_commands_and_a_histogram_of_all() {
    let cluster = one_node_with(&["--slowlog-threshold=0s"]);
    let mut client = cluster.client(0);
    client.pipeline(&[["INCR", "n"]; 3]);
    let histogram = client.run("LATENCY HISTOGRAM incr nosuch");
    assert_eq!((histogram.items().len(), histogram.field("incr").field("calls").integer()), (2, 3));
    assert_eq!(client.run("LATENCY LATEST").items()[0].items()[0].text(), "command");
    assert_eq!(client.run("LATENCY RESET").integer(), 1);
    assert_eq!(client.run("LATENCY HISTORY command").items(), []);
}

#[test]
fn any_node_lists_the_refusals_of_all_and_counts_its_peers() {
    let mut cluster = three_nodes();
    let [mut admin, mut worker, mut stranger] = [0, 1, 2].map(|node| cluster.client(node));
    admin.run("ACL SETUSER worker on >secret ~jobs +get");
    worker.run("AUTH worker secret");
    worker.pipeline(&[["GET", "other"], ["GET", "other"], ["DEL", "jobs"]]);
    stranger.run("AUTH worker wrong");
    // A name that is no user's may be a password in the wrong place.
    stranger.run("AUTH secret worker");

    let log = admin.run("ACL LOG");
    let entries = log.items().iter().map(|entry| {
        let [reason, object, user] =
            ["reason", "object", "username"].map(|it| entry.field(it).text());
        format!("{} {reason} {object} {user}", entry.field("count").integer())
    });
    assert_eq!(
        Vec::from_iter(entries),
        [
            "1 auth auth (redacted)",
            "1 auth auth worker",
            "1 command del worker",
            "2 key other worker"
        ]
    );
    admin.run("ACL LOG RESET");
    assert_eq!(stranger.run("ACL LOG").items(), []);

    wait_until("it has two peers", || admin.info("replication")["connected_slaves"] == "2");
    cluster.nodes[2].kill();
    wait_until("it has one", || admin.info("replication")["connected_slaves"] == "1");
}

#[test]
fn rules_may_name_every_command_of_redis_and_the_missing_ones_are_known() {
    let (cluster, redis) = (one_node(), Redis::start());
    let (mut ours, mut theirs) = (cluster.client(0), redis.client());
    let names = |client: &mut Client| {
        let names = client.run("COMMAND LIST");
        BTreeSet::from_iter(names.items().iter().map(|name| name.text().to_lowercase()))
    };
    let (present, all) = (names(&mut ours), names(&mut theirs));
    assert_eq!(
        Vec::from_iter(all.difference(&present).map(String::as_str)),
        Vec::from_iter(commands::table::missing_commands())
    );
    for name in all {
        assert_eq!(ours.run(&format!("ACL SETUSER u reset +{name} -{name}")).text(), "OK");
    }
    let script = "ACL SETUSER u reset on +memory +latency +cluster|info -debug +debug|sleep
        ACL LIST
        ACL SETUSER u +cluster|nosuch";
    compare(&mut ours, &mut theirs, script);
}
