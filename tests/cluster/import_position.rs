//! `MQ.IMPORT` across nodes. The golden scripts have its finer points.

use testkit::{Client, Value, ValueExt, wait_until};

use crate::support::{one_node, three_nodes};

fn claim(client: &mut Client, hold_ms: u64) -> i64 {
    client.run(&format!("MQ.IMPORT CLAIM importer {hold_ms}")).field("token").integer()
}

fn batch(client: &mut Client, token: i64, number: u64, command: &str) -> Value {
    for line in ["MULTI", &format!("MQ.IMPORT ADVANCE {token} {number} at-{number}"), command] {
        client.run(line);
    }
    client.run("EXEC")
}

#[test]
fn the_position_and_the_hold_outlast_a_failover_and_a_hold_that_is_not_renewed_lapses() {
    let mut cluster = three_nodes();
    let (leader, others) = (cluster.leader(), cluster.followers());
    let mut client = cluster.client(others[0]);
    assert_eq!(client.info("import")["import_hold"], "none");
    let token = claim(&mut client, 600_000);
    batch(&mut client, token, 1, "MSETEX 2 extended v dropped v PXAT 5");

    cluster.nodes[leader].kill();
    let leader = cluster.leader();
    let resent = batch(&mut client, token, 1, "SET twice v");
    assert!(resent.error().starts_with("EXECABORT") && resent.error().contains("IMPORTFENCED"));
    assert_eq!(client.run("EXISTS extended dropped twice").integer(), 0);
    assert_eq!(batch(&mut client, token, 2, "PERSIST extended").items()[1].integer(), 1);
    assert_eq!(client.run("MQ.IMPORT STATUS").field("position").text(), "at-2");
    assert_eq!(client.run("DBSIZE").integer(), 2);
    assert_eq!(client.info("import")["import_hold"], "on");

    claim(&mut client, 50);
    wait_until("the import is stale", || client.info("import")["import_stale"] == "1");
    assert_eq!(client.info("import")["import_hold"], "lapsed");
    assert_eq!(client.run("DBSIZE").integer(), 1);
    wait_until("it is logged", || cluster.nodes[leader].log().contains("hold has lapsed"));
}

#[test]
fn only_an_administrator_may_import_and_a_batch_is_void_once_that_right_is_gone() {
    let cluster = one_node();
    let (mut admin, mut user) = (cluster.client(0), cluster.client(0));
    admin.run("ACL SETUSER app on nopass ~* +@read +@write +@transaction +@stream");
    assert_eq!(user.run("AUTH app any").text(), "OK");
    for line in ["MQ.IMPORT STATUS", "MQ.IMPORT CLAIM me 1000", "MQ.IMPORT CLEAR"] {
        assert!(user.run(line).error().starts_with("NOPERM"), "{line}");
    }

    admin.run("ACL SETUSER app +@admin");
    let token = claim(&mut user, 600_000);
    for line in ["MULTI", &format!("MQ.IMPORT ADVANCE {token} 1 here"), "SET k v"] {
        user.run(line);
    }
    admin.run("ACL SETUSER app -@admin");
    assert!(user.run("EXEC").error().starts_with("EXECABORT"));
    assert_eq!(admin.run("DBSIZE").integer(), 0);
}
