//! One wrong clock expires nothing early and freezes nothing.

use std::time::SystemTime;

use testkit::{Client, ValueExt, wait_until};

use crate::support::{patient_cluster, printed};

const YEAR_SECONDS: i64 = 365 * 86_400;
const DAY_MS: u64 = 86_400_000;

fn next_id_time(client: &mut Client) -> u64 {
    client.run("XADD jobs * n 1").text().split_once('-').unwrap().0.parse().unwrap()
}

fn assert_time_is_sane(client: &mut Client) {
    let first = next_id_time(client);
    let now = SystemTime::UNIX_EPOCH.elapsed().unwrap().as_millis() as u64;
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
