//! Payloads that no server would make.

use fastrand::Rng;
use resp::Value;

use crate::node::{Node, items};

/// Restores a body of version 14 with a checksum of zero, which matches anything.
fn restore(node: &mut Node, body: &[u8]) -> String {
    let payload = [body, &[14, 0], &[0; 8]].concat();
    node.execute(&[b"RESTORE", b"k", b"0", &payload, b"REPLACE"]).reply.unwrap().to_string()
}

#[test]
fn a_value_that_is_empty_or_repeats_itself_is_refused_and_the_old_one_stays() {
    let mut node = Node::new();
    node.run("SET k old");
    let score = 1f64.to_le_bytes();
    let bodies: [&[u8]; 8] = [
        b"",
        b"\x63\x01a",
        b"\x01\x00",
        b"\x04\x00",
        b"\x01\x02\x01a",
        b"\x02\x02\x01a\x01a",
        b"\x04\x02\x01a\x01b\x01a\x01c",
        &[b"\x05\x02\x01a", &score[..], b"\x01a", &score].concat(),
    ];
    for body in bodies {
        assert_eq!(restore(&mut node, body), "-ERR Bad data format", "{}", body.escape_ascii());
    }
    assert_eq!(node.run("GET k").to_string(), "\"old\"");
}

/// A string of this many times 264 letters, and one more, in about a hundredth of the space.
fn compressed(copies: u32) -> Vec<u8> {
    let (size, length) = ((2 + 3 * copies).to_be_bytes(), (1 + 264 * copies).to_be_bytes());
    let copies = [0xe0, 0xff, 0].repeat(copies as usize);
    [&[0xc3, 0x80][..], &size, &[0x80], &length, &[0, b'x'], &copies].concat()
}

#[test]
fn a_small_payload_cannot_unpack_to_more_than_the_limits() {
    let mut node = Node::new();
    let mut refusal =
        |start: &[u8], copies| restore(&mut node, &[start, &compressed(copies)].concat());
    assert!(refusal(&[0], 600_000).contains("would exceed 144 MiB"));
    assert!(refusal(&[0], 260_000).contains("string exceeds maximum allowed size"));
    assert!(refusal(&[1, 1], 260_000).contains("of over 64 MiB"));
    assert_eq!(refusal(&[1, 1], 1000), "+OK");
}

#[test]
fn a_handle_from_another_cluster_is_never_given_again() {
    let (mut source, mut target) = (Node::new(), Node::new());
    for _ in 0..3 {
        source.run("MQ.SCHEDULE k AT 2000000 from source");
    }
    let Value::Bulk(payload) = source.run("DUMP k") else { panic!("no payload") };
    assert_eq!(restore(&mut target, &payload[..payload.len() - 10]), "+OK");
    target.run("MQ.SCHEDULE k AT 2000000 from target");
    let scheduled = target.run("MQ.SCHEDULED k");
    let senders = items(&scheduled).iter().map(|it| items(&items(it)[1])[1].to_string());
    assert_eq!(senders.collect::<String>(), r#""source""source""source""target""#);
}

#[test]
fn bytes_after_the_value_are_ignored_unless_they_are_our_own() {
    let mut node = Node::new();
    node.run("XADD stream 1 f a");
    let Value::Bulk(payload) = node.run("DUMP stream") else { panic!("no payload") };
    let mut with =
        |rest: &[u8]| restore(&mut node, &[&payload[..payload.len() - 10], rest].concat());
    assert_eq!(with(b"other"), "+OK");
    assert_eq!(with(b"raftmq\0other"), "-ERR Bad data format");
}

#[test]
fn whatever_a_mangled_payload_makes_can_be_used_and_dumped_again() {
    let (mut node, mut rng) = (Node::new(), Rng::with_seed(1));
    for line in [
        "MQ.RULE k ACKWAIT 10 ORDERBY f CONSUMERTTL 20",
        "XADD stream 1 f a",
        "XADD stream 2 f a g b",
        "XADD stream IDMP producer id * f b",
        "XGROUP CREATE stream g 0",
        "XREADGROUP GROUP g ann STREAMS stream >",
        "XNACK stream g FAIL IDS 1 2",
        "HSETEX hash PX 5000 FIELDS 2 a 1 b 2",
        "ZADD ranked 1 a 2 b",
        "XGROUP CREATE queue g 0 MKSTREAM",
        "MQ.POLICY queue g ACKWAIT 5 MAXDELIVER 2 DEADLETTER dead",
        "MQ.RETENTION queue ACKED MAXAGE 9",
        "XADD queue 1 f a",
        "XREADGROUP GROUP g ann STREAMS queue >",
        "MQ.NACK queue g 1 FATAL",
        "MQ.REPLAY dead queue g",
        "MQ.SCHEDULE queue IN 0 f b",
    ] {
        assert!(!matches!(node.run(line), Value::Error(_)), "{line}");
    }
    let payloads = ["stream", "stream", "queue", "queue", "hash", "ranked"]
        .map(|key| node.run(&format!("DUMP {key}")));
    let mut restored = 0;
    for round in 0..4500 {
        let Value::Bulk(payload) = &payloads[round % payloads.len()] else { panic!("no payload") };
        let mut body = payload[..payload.len() - 10].to_vec();
        let (index, bytes) = (rng.usize(..body.len()), [0, 1, 0x7f, 0xff, rng.u8(..)]);
        body[index] = rng.choice(bytes).unwrap();
        let mut replies = vec![restore(&mut node, &body)];
        if replies[0] == "+OK" {
            restored += 1;
            node.now.0 += 7;
            node.sweep(100);
            let uses = [
                "XINFO STREAM k FULL",
                "XREADGROUP GROUP g bob STREAMS k >",
                "HGETALL k",
                "DUMP k",
            ];
            replies.extend(uses.map(|line| node.run(line).to_string()));
        }
        let is_sound = !replies.iter().any(|reply| reply.contains("inconsistent"));
        assert!(is_sound, "{}: {replies:?}", body.escape_ascii());
    }
    assert!(restored > 500, "{restored}");
}
