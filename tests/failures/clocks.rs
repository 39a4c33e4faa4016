//! One wrong clock, or a brief jump of all, expires nothing early and freezes nothing.

use std::time::SystemTime;

use testkit::{Client, FaultyCluster, ValueExt, wait_until};

use crate::support::{patient_cluster, printed};

const YEAR_SECONDS: i64 = 365 * 86_400;
const DAY_MS: u64 = 86_400_000;

fn next_id_time(client: &mut Client) -> u64 {
    client.run("XADD jobs * n 1").text().split_once('-').unwrap().0.parse().unwrap()
}

fn assert_time_is_sane(client: &mut Client) {
    let first = next_id_time(client);
    let now = real_time();
    assert!(first.abs_diff(now) < DAY_MS, "{first} is far from {now}");
    wait_until("time goes on", || next_id_time(client) > first);

    assert!((DAY_MS as i64..=2 * DAY_MS as i64).contains(&client.run("PTTL jobs").integer()));
    let claim = format!("XAUTOCLAIM jobs workers thief {DAY_MS} 0");
    assert_eq!(client.run(&claim).items()[1].items(), []);
    let idle = client.run("XPENDING jobs workers - + 1").items()[0].items()[2].integer();
    assert!((1..DAY_MS as i64).contains(&idle), "idle for {idle} ms");
}

#[test]
fn a_clock_that_is_a_year_off_changes_nothing() {
    for shift in [YEAR_SECONDS, -YEAR_SECONDS] {
        let mut cluster = patient_cluster(&[]);
        let (wrong, others) = (cluster.leader(), cluster.followers());
        let mut client = cluster.client(wrong);
        client.run("XGROUP CREATE jobs workers $ MKSTREAM");
        next_id_time(&mut client);
        client.run(&format!("PEXPIRE jobs {}", 2 * DAY_MS));
        client.run("XREADGROUP GROUP workers w STREAMS jobs >");

        // It leads, then follows, and then leads with only one other clock to go by.
        cluster.machines[wrong].shift_clock(shift);
        assert_time_is_sane(&mut client);
        printed(cluster.operate(&["transfer-leader", &cluster.nodes[others[0]].advertise]));
        assert_time_is_sane(&mut client);
        cluster.nodes[others[1]].kill();
        printed(cluster.operate(&["transfer-leader", &cluster.nodes[wrong].advertise]));
        assert_time_is_sane(&mut client);
    }
}

fn shift_all_clocks(cluster: &FaultyCluster, seconds: i64) {
    cluster.machines.iter().for_each(|machine| machine.shift_clock(seconds));
}

fn real_time() -> u64 {
    SystemTime::UNIX_EPOCH.elapsed().unwrap().as_millis() as u64
}

#[test]
fn a_brief_jump_of_all_clocks_changes_nothing() {
    let cluster = patient_cluster(&[]);
    let mut client = cluster.client(0);
    client.run("XGROUP CREATE jobs workers $ MKSTREAM");
    next_id_time(&mut client);
    client.run(&format!("PEXPIRE jobs {}", 2 * DAY_MS));
    client.run("XREADGROUP GROUP workers w STREAMS jobs >");
    for shift in [YEAR_SECONDS, 0, -YEAR_SECONDS, 0] {
        shift_all_clocks(&cluster, shift);
        assert_time_is_sane(&mut client);
    }
}

#[test]
fn after_a_lasting_jump_time_follows_the_clocks_back() {
    let mut cluster = patient_cluster(&[]);
    let mut client = cluster.client(0);
    client.run("XGROUP CREATE jobs workers $ MKSTREAM");
    client.run("MQ.POLICY jobs workers ACKWAIT 15000");
    let keys: Vec<_> =
        (0..1000).map(|n| ["SET", &format!("k{n}"), "v", "EX", "3600"].map(String::from)).collect();
    client.pipeline(&keys);
    shift_all_clocks(&cluster, YEAR_SECONDS);
    wait_until("the jump is believed", || client.run("EXISTS k0").integer() == 0);
    let ahead = next_id_time(&mut client);
    assert!(ahead > real_time() + 300 * DAY_MS);
    client.run("XREADGROUP GROUP workers dead STREAMS jobs >");

    shift_all_clocks(&cluster, 0);
    let set = format!("SET probe v PXAT {}", real_time() + DAY_MS);
    wait_until("a near deadline is in the future again", || {
        client.run(&set);
        client.run("EXISTS probe").integer() == 1
    });
    // The next leader must have followed too.
    let leader = cluster.leader();
    cluster.nodes[leader].restart();
    let mut client = cluster.client(cluster.leader());
    assert_eq!(client.run("DBSIZE").integer(), 2);
    let again = client.run("XREADGROUP GROUP workers w BLOCK 0 STREAMS jobs >");
    assert_eq!(again.items()[0].items()[1].items()[0].items()[0].text(), format!("{ahead}-0"));
    assert!(next_id_time(&mut client) >= ahead);
    assert!((1..=DAY_MS as i64).contains(&client.run("PTTL probe").integer()));
}

/// The clocks jump so that the stored reads are old, which they would otherwise be after half a minute.
#[test]
fn a_consumer_that_is_blocked_on_any_node_is_live_until_its_connection_ends() {
    let cluster = patient_cluster(&[]);
    let mut client = cluster.client(0);
    client.run("XGROUP CREATE jobs workers 0 MKSTREAM");
    client.run("XGROUP CREATECONSUMER jobs workers gone");
    let blocked = cluster.block(1, "XREADGROUP GROUP workers idle BLOCK 0 STREAMS jobs >");
    let wait_for_live = |count| {
        wait_until(&format!("{count} consumers are live"), || {
            let json = cluster.operate(&["queues", "--json"]).stdout;
            let found: serde_json::Value = serde_json::from_slice(&json).unwrap_or_default();
            found["queues"][0]["groups"][0]["live_consumers"] == count
        })
    };
    wait_for_live(2);
    cluster.machines.iter().for_each(|machine| machine.shift_clock(45));
    wait_for_live(1);
    assert!(cluster.client(2).run("MQ.QUEUES").to_string().contains("\"live_consumers\", 1"));
    drop(blocked);
    wait_for_live(0);
}
