//! Sorted sets through several nodes.

use std::collections::BTreeSet;

use testkit::ValueExt;

use crate::support::three_nodes;

#[test]
fn waiters_on_every_node_take_the_lowest_scores_in_the_order_they_came() {
    let cluster = three_nodes();
    let waiters = [2, 0, 1, 0].map(|node| cluster.block(node, "BZPOPMIN other jobs 0"));
    let mut producer = cluster.client(1);
    assert_eq!(producer.run("ZADD jobs 5 e 4 d 3 c 2 b 1 a").integer(), 5);
    for (mut waiter, member) in waiters.into_iter().zip(["a", "b", "c", "d"]) {
        assert_eq!(waiter.receive().items()[1].text(), member);
    }
    assert_eq!(producer.run("ZRANGE jobs 0 -1").to_string(), r#"["e"]"#);
}

#[test]
fn a_waiter_for_a_list_hides_nobody_and_goes_on_waiting() {
    let cluster = three_nodes();
    let mut for_list = cluster.block(0, "BLPOP jobs 0");
    let mut for_set = cluster.block(1, "BZMPOP 0 1 jobs MAX COUNT 5");
    let mut producer = cluster.client(2);
    producer.run("ZADD jobs 1 a 2 b");
    assert_eq!(for_set.receive().to_string(), r#"["jobs", [["b", "2"], ["a", "1"]]]"#);
    producer.run("RPUSH jobs c");
    assert_eq!(for_list.receive().to_string(), r#"["jobs", "c"]"#);
}

#[test]
fn a_scan_goes_on_from_any_node_while_the_set_changes() {
    let cluster = three_nodes();
    let mut clients = [0, 1, 2].map(|node| cluster.client(node));
    let pairs: String = (0..300).map(|n| format!(" {n} stays-{n} -{n}.5 leaves-{n}")).collect();
    clients[0].run(&format!("ZADD z{pairs}"));

    let (mut cursor, mut seen) = ("0".to_owned(), Vec::new());
    for turn in 0.. {
        let client = &mut clients[turn % 3];
        let page = client.run(&format!("ZSCAN z {cursor} MATCH stays-* COUNT 50"));
        seen.extend(page.items()[1].items().iter().step_by(2).map(|it| it.text().to_owned()));
        cursor = page.items()[0].text().to_owned();
        if cursor == "0" {
            assert!(turn >= 3, "the scan took only {turn} turns");
            break;
        }
        client.run("ZPOPMIN z 10");
    }
    assert_eq!(seen.len(), 300);
    assert_eq!(BTreeSet::from_iter(seen).len(), 300);
}
