//! Workers that wait on lists through one node, and are fed through another.

use testkit::{Protocol, Value, ValueExt};

use crate::support::three_nodes;

#[track_caller]
fn texts(reply: &Value) -> Vec<&str> {
    reply.items().iter().map(ValueExt::text).collect()
}

#[test]
fn waiters_on_different_nodes_are_served_in_the_order_they_came() {
    let cluster = three_nodes();
    let workers = [2, 0, 1, 1, 2, 0].map(|node| cluster.block(node, "BRPOP other jobs 0"));
    let mut producer = cluster.client(0);
    assert_eq!(producer.run("LPUSH jobs 1 2 3 4 5 6 7").integer(), 7);
    for (job, mut worker) in (1..).zip(workers) {
        assert_eq!(texts(&worker.receive()), ["jobs", &job.to_string()]);
    }
    assert_eq!(texts(&producer.run("LRANGE jobs 0 -1")), ["7"]);
}

#[test]
fn a_waiter_that_hung_up_takes_nothing() {
    let cluster = three_nodes();
    for node in 0..3 {
        drop(["BLPOP jobs 0", "BRPOPLPUSH jobs active 0"].map(|pop| cluster.block(node, pop)));
        cluster.wait_for_blocked_clients(node, 0);
        let mut client = cluster.client(node);
        client.run("RPUSH jobs a");
        assert_eq!(client.run("LPOP jobs").text(), "a");
    }
}

#[test]
fn one_push_passes_down_a_chain_of_moves() {
    let cluster = three_nodes();
    let mut last = cluster.block(0, "BLPOP c 0");
    let movers =
        [cluster.block(1, "BLMOVE b c LEFT RIGHT 0"), cluster.block(2, "BRPOPLPUSH a b 0")];
    let mut producer = cluster.client(1);
    producer.run("RPUSH a job");
    assert_eq!(producer.run("EXISTS a b c").integer(), 0);
    for mut mover in movers {
        assert_eq!(mover.receive().text(), "job");
    }
    assert_eq!(texts(&last.receive()), ["c", "job"]);
}

#[test]
fn a_move_that_fails_leaves_the_element_to_the_next_waiter() {
    let cluster = three_nodes();
    let mut client = cluster.client(0);
    client.run("XADD stream * f v");
    let mut mover = cluster.block(1, "BRPOPLPUSH jobs stream 0");
    let mut worker = cluster.block(2, "BLPOP jobs 0");
    client.run("RPUSH jobs a");
    assert!(mover.receive().error().starts_with("WRONGTYPE"));
    assert_eq!(texts(&worker.receive()), ["jobs", "a"]);
}

#[test]
fn a_waiter_waits_on_while_its_key_holds_another_type() {
    let cluster = three_nodes();
    let mut worker = cluster.block(1, "BLPOP jobs 0");
    let mut client = cluster.client(2);
    for command in ["XADD jobs * f v", "DEL jobs", "RPUSH jobs a"] {
        client.run(command);
    }
    assert_eq!(texts(&worker.receive()), ["jobs", "a"]);
}

#[test]
fn a_fraction_of_a_second_times_out_with_a_null() {
    let cluster = three_nodes();
    for node in 0..3 {
        for (protocol, null) in
            [(Protocol::Resp2, Value::NullArray), (Protocol::Resp3, Value::Null)]
        {
            let mut client = cluster.client(node).speaking(protocol);
            for pop in ["BLPOP a 0.0001", "BLMOVE a b LEFT LEFT 0.02", "BLMPOP .01 1 a LEFT"] {
                assert_eq!(client.run(pop), null, "{pop}");
            }
        }
    }
}
