//! The node's room for the large replies and requests of all its clients.

use std::thread;

use testkit::{Value, ValueExt, wait_until};

use crate::support::one_node_with;

/// More than a pair of sockets holds.
const LARGE: usize = 16 << 20;

#[test]
fn clients_that_want_more_than_there_is_room_for_take_turns() {
    let cluster = one_node_with(&["--client-buffers=1MiB"]);
    let body = "x".repeat(2 << 20);
    thread::scope(|scope| {
        for number in 0..6 {
            let (mut client, body, key) = (cluster.client(0), &body, format!("k{number}"));
            scope.spawn(move || {
                let round =
                    [vec!["RPUSH", &key, body], vec!["LINDEX", &key, "0"], vec!["LPOP", &key]];
                let replies = client.pipeline(&[round.clone(), round].concat());
                assert_eq!(replies.iter().filter(|it| **it == Value::Integer(1)).count(), 2);
                assert!([1, 2, 4, 5].iter().all(|place| replies[*place].text() == body));
                assert!(client.call(&["SET", &key, body]).text() == "OK");
                assert!(client.call(&["GET", &key]).text() == body);
            });
        }
    });
}

#[test]
fn a_client_that_sits_on_the_room_gives_way_and_delays_only_large_replies() {
    let cluster = one_node_with(&["--client-buffers=1MiB"]);
    let [mut stalled, mut waiting, mut small] = [(); 3].map(|()| cluster.client(0));
    small.call(&["SET", "large", &"x".repeat(LARGE)]);
    stalled.begin("GET large");
    stalled.stream().peek(&mut [0]).unwrap();

    waiting.begin("GET large");
    assert_eq!(small.run("STRLEN large").integer() as usize, LARGE);
    assert_eq!(waiting.receive().text().len(), LARGE);
    wait_until("the log says why", || cluster.nodes[0].log().contains("others are waiting"));
    assert_eq!(stalled.receive_until_closed(), []);
}
