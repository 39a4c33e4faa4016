//! What holds for all shards: published messages, users, functions and rules.

use testkit::{Shards, Value, ValueExt, finish, wait_until};

use crate::BINARY;

const LIBRARY: &str = "#!lua name=lib\nredis.register_function('one', function() return 1 end)";

#[test]
fn a_message_reaches_the_subscribers_of_every_shard_once_and_in_order() {
    let shards = Shards::start(BINARY, 3, 1);
    let mut subscribers = [0, 1, 2].map(|index| shards.client(index));
    subscribers.iter_mut().for_each(|client| _ = client.run("SUBSCRIBE news"));
    for from in 0..3 {
        let messages = Vec::from_iter(
            (0..100).map(|n| ["PUBLISH".into(), "news".into(), format!("{from}.{n}")]),
        );
        shards.client(from).pipeline(&messages);
        for client in &mut subscribers {
            messages
                .iter()
                .for_each(|[_, _, text]| assert_eq!(client.receive().items()[2].text(), text));
        }
    }
    subscribers
        .iter_mut()
        .for_each(|client| assert_eq!(client.run("PING").items()[0].text(), "pong"));
}

#[test]
fn settings_hold_on_all_shards_when_the_reply_comes() {
    let shards = Shards::start(BINARY, 2, 1);
    let [mut first, mut second] = [0, 1].map(|index| shards.client(index));
    assert_eq!(first.run("ACL SETUSER ada on >secret ~* +@all").text(), "OK");
    assert_eq!(shards.client(1).run("AUTH ada secret").text(), "OK");
    assert_eq!(second.call(&["FUNCTION", "LOAD", LIBRARY]).text(), "lib");
    assert_eq!(first.run("FCALL one 0").integer(), 1);
    first.run("MQ.RULE a QUOTA 1").text();
    assert_eq!(second.run("RPUSH a x").integer(), 1);
    assert!(matches!(second.run("RPUSH a x"), Value::Error(_)));
    second.run("ACL DELUSER ada");
    assert!(first.run("ACL GETUSER ada").is_null());
    // Clients send these to every master, and expect each to succeed.
    for command in [&["FUNCTION", "DELETE", "lib"], &["FUNCTION", "LOAD", LIBRARY]] {
        assert_eq!(first.call(command).text(), second.call(command).text());
    }
    let dump = first.run("FUNCTION DUMP");
    first.run("FUNCTION FLUSH").text();
    for client in [&mut first, &mut second] {
        assert_eq!(client.call(&[&b"FUNCTION"[..], b"RESTORE", dump.bytes()]).text(), "OK");
    }
    shards.run("status");
}

#[test]
fn a_shard_that_is_down_is_named_and_gets_the_change_later() {
    let mut shards = Shards::start(BINARY, 2, 1);
    shards.clusters[1].kill_all();
    assert!(shards.client(0).run("ACL SETUSER ada on").error().contains("has not reached shard-2"));
    shards.clusters[1].start_all();
    wait_until("it has the user", || !shards.client(1).run("ACL GETUSER ada").is_null());
}

#[test]
fn a_shard_that_was_down_gets_changes_in_their_order_whichever_shards_they_were_made_in() {
    let mut shards = Shards::start(BINARY, 3, 1);
    shards.clusters[2].kill_all();
    shards.client(1).run("ACL SETUSER bob on").error();
    shards.client(0).run("ACL DELUSER bob").error();
    // The later change now arrives before the shard that made the earlier one can send it.
    shards.clusters[1].kill_all();
    shards.clusters[2].start_all();
    shards.client(0).run("MQ.RULE marker QUOTA 1").error();
    wait_until("it has had all", || !shards.client(2).run("MQ.RULE marker").items().is_empty());
    shards.clusters[1].start_all();
    wait_until("all have been sent", || {
        shards.client(1).run("MQ.RULE marker QUOTA 2") == Value::Simple("OK".into())
    });
    assert!(shards.client(2).run("ACL GETUSER bob").is_null());
}

#[test]
fn settings_that_differ_are_reported_and_can_be_copied() {
    let mut shards = Shards::start(BINARY, 2, 1);
    // Each takes a change while the other is down, so they make the two in opposite orders.
    for (up, down) in [(0, 1), (1, 0)] {
        shards.clusters[down].kill_all();
        shards.clusters[up].start_all();
        shards.client(up).run(&format!("MQ.RULE a QUOTA {}", up + 1)).error();
    }
    shards.clusters[0].start_all();
    wait_until("it is reported", || {
        finish(&mut shards.command("status")).1.contains("copy-settings")
    });
    shards.run("copy-settings --from shard-2");
    shards.run("status");
    assert_eq!(shards.client(0).run("MQ.RULE a"), shards.client(1).run("MQ.RULE a"));
}
