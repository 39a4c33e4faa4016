//! `CLIENT TRACKING`, across nodes and failovers.

use testkit::{Client, Cluster, Protocol, Value, ValueExt, wait_until};

use crate::oracle::compare_in_both_protocols;
use crate::support::{one_node, started_with, three_nodes};

fn tracking(cluster: &Cluster, node: usize, options: &str) -> Client {
    let mut client = cluster.client(node).speaking(Protocol::Resp3);
    assert_eq!(client.run(&format!("CLIENT TRACKING ON {options}")).text(), "OK");
    client
}

/// The keys that the next message names, or `nil` for all.
#[track_caller]
fn invalidated(client: &mut Client) -> String {
    let message = client.receive();
    assert!(message.to_string().contains("invalidate"), "{message}");
    match message.items().last().unwrap() {
        Value::Array(keys) => Vec::from_iter(keys.iter().map(ValueExt::text)).join(" "),
        _ => "nil".into(),
    }
}

#[test]
fn options_are_taken_and_refused_as_by_redis() {
    compare_in_both_protocols(
        "CLIENT TRACKINGINFO
        CLIENT GETREDIR
        CLIENT CACHING YES
        CLIENT TRACKING MAYBE
        CLIENT TRACKING ON PREFIX a
        CLIENT TRACKING ON OPTIN OPTOUT
        CLIENT TRACKING ON BCAST OPTIN
        CLIENT TRACKING ON REDIRECT 999999
        CLIENT TRACKING ON BCAST PREFIX ab PREFIX a
        CLIENT TRACKING on bcast prefix b prefix a noloop
        CLIENT TRACKING ON BCAST PREFIX ab
        CLIENT TRACKING ON
        CLIENT TRACKINGINFO
        CLIENT TRACKING OFF
        CLIENT TRACKING ON OPTIN
        CLIENT TRACKING ON OPTOUT
        CLIENT CACHING NO
        CLIENT CACHING YES
        CLIENT TRACKINGINFO
        CLIENT GETREDIR
        CLIENT NO-EVICT on
        CLIENT NO-TOUCH maybe
        RESET
        CLIENT GETREDIR",
    );
}

#[test]
fn a_reader_is_told_once_of_a_change_through_any_node() {
    let cluster = three_nodes();
    for node in 0..3 {
        let (mut reader, mut writer) =
            (tracking(&cluster, node, ""), cluster.client((node + 1) % 3));
        writer.run("SET plain 1");
        reader.run("MGET plain expiring last");
        reader.call(&["EVAL", "return redis.call('GET', 'scripted')", "0"]);
        reader.pipeline(&[
            vec!["MULTI"],
            vec!["INCR", "written"],
            vec!["GET", "queued"],
            vec!["EXEC"],
        ]);
        for key in ["unread", "written", "plain", "plain", "scripted", "queued", "last"] {
            writer.run(&format!("INCR {key}"));
        }
        assert_eq!(
            [(); 4].map(|()| invalidated(&mut reader)),
            ["plain", "scripted", "queued", "last"]
        );

        writer.run("SET expiring 1 PX 100000");
        assert_eq!(invalidated(&mut reader), "expiring");
        writer.run("FLUSHALL");
        assert_eq!(invalidated(&mut reader), "nil");
    }
}

#[test]
fn a_broadcast_has_the_expiries_and_the_changes_of_others_under_its_prefix() {
    let cluster = three_nodes();
    let mut reader = tracking(&cluster, cluster.followers()[0], "BCAST PREFIX job: NOLOOP");
    reader.run("SET job:own 1");
    let mut writer = cluster.client(cluster.leader());
    writer.run("SET other 1");
    writer.run("SET job:1 1 PX 200");
    assert_eq!([(); 2].map(|()| invalidated(&mut reader)), ["job:1", "job:1"]);
}

#[test]
fn only_the_command_after_caching_yes_is_tracked() {
    let cluster = three_nodes();
    let mut reader = tracking(&cluster, 0, "OPTIN");
    reader.pipeline(&[
        vec!["GET", "before"],
        vec!["CLIENT", "CACHING", "YES"],
        vec!["GET", "chosen"],
        vec!["GET", "after"],
    ]);
    cluster.client(1).run("MSET before 1 after 1 chosen 1");
    assert_eq!(invalidated(&mut reader), "chosen");
}

#[test]
fn a_read_is_tracked_although_it_fails_or_follows_another_command() {
    let cluster = one_node();
    for (options, commands) in [
        ("OPTIN", "CLIENT CACHING YES, CLIENT ID, GET k"),
        ("OPTIN", "MULTI, CLIENT CACHING YES, GET k, EXEC"),
        ("OPTOUT", "CLIENT CACHING NO, NOSUCH, GET k"),
        ("", "CLIENT TRACKING OFF, MULTI, CLIENT TRACKING ON, GET k, EXEC"),
        ("", "LLEN k"),
    ] {
        let mut reader = tracking(&cluster, 0, options);
        commands.split(", ").for_each(|command| _ = reader.run(command));
        cluster.client(0).run("INCR k");
        assert_eq!(invalidated(&mut reader), "k", "{commands}");
    }
}

#[test]
fn invalidations_reach_a_client_of_another_node_also_after_a_failover() {
    let mut cluster = three_nodes();
    let (leader, followers) = (cluster.leader(), cluster.followers());
    let mut target = cluster.client(followers[0]);
    let id = target.run("CLIENT ID").integer();
    target.run("SUBSCRIBE __redis__:invalidate");
    let mut reader = tracking(&cluster, followers[1], &format!("REDIRECT {id}"));
    reader.run("MGET before after broken");
    cluster.client(leader).run("SET before 1");
    assert_eq!(invalidated(&mut target), "before");

    cluster.nodes[leader].kill();
    let mut writer = cluster.client(followers[0]);
    writer.run("SET after 1");
    assert_eq!(invalidated(&mut target), "after");

    assert_eq!(writer.run(&format!("CLIENT KILL ID {id}")).integer(), 1);
    target.receive_until_closed();
    writer.run("SET broken 1");
    assert_eq!(reader.receive().items()[0].text(), "tracking-redir-broken");
}

#[test]
fn a_node_that_cannot_know_of_changes_closes_its_tracking_clients() {
    let mut cluster = started_with(3, &["--request-timeout=2s"]);
    let mut reader = tracking(&cluster, 0, "");
    reader.run("GET k");
    cluster.nodes[1..].iter_mut().for_each(|node| node.kill());
    reader.receive_until_closed();
    let mut observer = cluster.client(0);
    wait_until("its keys are forgotten", || observer.info("stats")["tracking_total_keys"] == "0");
}
