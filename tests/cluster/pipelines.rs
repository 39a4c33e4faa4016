//! Many commands at once, and large ones.

use std::io::ErrorKind;
use std::net::Shutdown;

use resp::Request;
use testkit::{Cluster, Value, ValueExt};

use crate::support::{BINARY, entries, one_node, three_nodes};

#[test]
fn replies_keep_their_order_whoever_makes_them() {
    let cluster = three_nodes();
    let mut client = cluster.client(cluster.followers()[0]);
    client.send_raw(
        b"XADD s 1-1 f v\r\nPING\r\nXLEN s\r\nnosuch\r\nXADD s 1-1 f v\r\nSELECT 1\r\nXLEN s\r\n\
          XLEN\r\nXREAD STREAMS s 0\r\nHELLO 9\r\nECHO hi\r\nQUIT\r\nXADD s 2-2 f v\r\n",
    );
    let replies: Vec<_> = client.receive_until_closed().iter().map(Value::to_string).collect();
    assert_eq!(
        replies,
        [
            "\"1-1\"",
            "+PONG",
            "1",
            "-ERR unknown command 'nosuch'",
            "-ERR The ID specified in XADD is equal or smaller than the target stream top item",
            "+OK",
            "0",
            "-ERR wrong number of arguments for 'xlen' command",
            "(nil array)",
            "-NOPROTO unsupported protocol version",
            "\"hi\"",
            "+OK",
        ]
    );
    assert!(!cluster.client(0).info("keyspace").contains_key("db1"));
}

#[test]
fn a_client_may_write_a_huge_pipeline_before_it_reads() {
    let cluster = one_node();
    // Far more, in both directions, than the sockets' buffers hold.
    let payload = "x".repeat(10_000);
    let ids: Vec<_> = (1..=5000).map(|number| format!("{number}-0")).collect();
    let commands: Vec<_> = ids
        .iter()
        .flat_map(|id| [vec!["XADD", "s", id, "f", &payload], vec!["XRANGE", "s", id, id]])
        .collect();
    let replies = cluster.client(0).pipeline(&commands);
    for (id, pair) in ids.iter().zip(replies.chunks(2)) {
        assert_eq!(pair[0].text(), id);
        assert_eq!(pair[1].items()[0].items()[1].field("f").text(), payload);
    }
}

#[test]
fn a_client_that_never_reads_is_closed_rather_than_buffered_without_limit() {
    let cluster = one_node();
    let mut client = cluster.client(0);
    let megabyte = Request::new(&["ECHO", &"x".repeat(1 << 20)]);
    let error = (0..400).try_for_each(|_| client.try_send_raw(megabyte.frame())).unwrap_err();
    assert!(matches!(error.kind(), ErrorKind::ConnectionReset | ErrorKind::BrokenPipe), "{error}");
    assert_eq!(cluster.client(0).run("PING").text(), "PONG");
}

#[test]
fn a_client_that_closes_its_sending_half_gets_every_reply() {
    let cluster = one_node();
    let mut client = cluster.client(0);
    client.send(&["ECHO", &"x".repeat(32 << 20)]);
    client.send_raw(&b"XADD s * f v\r\n".repeat(10_000));
    client.stream().shutdown(Shutdown::Write).unwrap();
    assert_eq!(client.receive_until_closed().len(), 10_001);
}

#[test]
fn a_command_may_arrive_a_byte_at_a_time_and_hold_any_bytes() {
    let cluster = one_node();
    let mut client = cluster.client(0);
    let (key, value) = ("注文 \r\n".as_bytes(), &b"\x00\xff\r\n$-1"[..]);
    for byte in Request::new(&[b"XADD", key, b"1-1", b"f", value]).frame() {
        client.send_raw(&[*byte]);
    }
    assert_eq!(client.receive().text(), "1-1");
    let range = client.call(&[b"XRANGE", key, b"-", b"+"]);
    assert_eq!(range.items()[0].items()[1].field("f").bytes(), value);
}

#[test]
fn a_message_of_64_mib_goes_in_at_one_follower_and_out_at_another() {
    let mut cluster = Cluster::new(BINARY, 3);
    for node in &mut cluster.nodes {
        // An unoptimized build on a busy machine can take longer than the default.
        node.flags.push("--request-timeout=50s".into());
    }
    cluster.start_all();
    let followers = cluster.followers();
    let mut message = vec![0; 64 << 20];
    fastrand::fill(&mut message);

    let mut producer = cluster.client(followers[0]);
    producer.run("XGROUP CREATE s g $ MKSTREAM");
    assert_eq!(producer.call(&[&b"XADD"[..], b"s", b"1-1", b"f", &message]).text(), "1-1");
    for read in ["XREAD STREAMS s 0", "XREADGROUP GROUP g c STREAMS s >"] {
        let reply = cluster.client(followers[1]).run(read);
        assert!(entries(&reply).items()[0].items()[1].field("f").bytes() == message, "{read}");
    }
}
