//! A read asks for its memory as it goes, and stops soon if there is none.

use std::cell::Cell;

use store::{Allowance, Error};

use crate::node::Node;

const PIECES: usize = 2000;
const PIECE_BYTES: usize = 1000;

#[test]
fn each_large_read_asks_before_it_has_taken_much_and_a_small_one_never_asks() {
    let mut node = Node::new();
    for number in 0..PIECES {
        let piece = format!("{number:0PIECE_BYTES$}");
        for start in ["APPEND text", "RPUSH list", "SADD set", "ZADD ranked 1", "XADD stream * f"] {
            node.run(&format!("{start} {piece}"));
        }
        node.run(&format!("HSET hash {number} {piece}"));
        node.run(&format!("SET {piece} 1"));
    }
    node.run(&format!("SET short {}", "x".repeat(3000)));
    node.run("EVAL_RO return(#redis.call('LRANGE','list',0,-1)) 0");
    let mut read = |line: &str, limit: usize| {
        let asked = Cell::new(0);
        let grow_to = |bytes| {
            asked.set(bytes);
            bytes <= limit
        };
        let words = Vec::from_iter(line.split(' ').map(str::as_bytes));
        (node.read_within(&Allowance::new(0, &grow_to), &words), asked.get())
    };
    for line in [
        "KEYS *",
        "SCAN 0 COUNT 9999",
        "LRANGE list 0 -1",
        "SORT_RO list ALPHA LIMIT 0 1",
        "SMEMBERS set",
        "SUNION set set",
        "SRANDMEMBER set -2000",
        "SSCAN set 0 COUNT 9999",
        "ZRANGE ranked 0 -1",
        "ZINTER 2 ranked set",
        "ZRANDMEMBER ranked 2000",
        "HGETALL hash",
        "HRANDFIELD hash 2000 WITHVALUES",
        "HRANDFIELD hash -2000 WITHVALUES",
        "XRANGE stream - +",
        "XREAD STREAMS stream 0",
        "XINFO STREAM stream FULL COUNT 0",
        "DUMP text",
        "DUMP list",
        "DUMP set",
        "DUMP ranked",
        "DUMP hash",
        "DUMP stream",
        "EVAL_RO return(#redis.call('LRANGE','list',0,-1)) 0",
    ] {
        let (outcome, asked) = read(line, 0);
        assert!(
            matches!(outcome, Err(Error::NoMemory { .. })) && asked < 1 << 20,
            "{line}: {asked}"
        );
        let (outcome, asked) = read(line, usize::MAX);
        assert!(asked >= outcome.unwrap().max(PIECES * PIECE_BYTES), "{line}: {asked}");
    }
    for line in ["GET text", "MGET text", "GETRANGE text 0 -1", "LCS short short LEN"] {
        assert!(matches!(read(line, 1 << 20).0, Err(Error::NoMemory { .. })), "{line}");
    }
    for line in ["GET short", "LRANGE list 0 99", "XRANGE stream - + COUNT 100", "SCAN 0"] {
        assert!(matches!(read(line, 0), (Ok(_), 0)), "{line}");
    }
}

#[test]
fn too_many_keys_to_combine_or_wait_on_are_refused() {
    let (mut node, count) = (Node::new(), commands::limits::MAX_OPEN_KEYS + 1);
    let (keys, ids) = (" k".repeat(count), " 0".repeat(count));
    for line in [
        format!("SUNION{keys}"),
        format!("SINTERCARD {count}{keys}"),
        format!("ZDIFFSTORE out {count}{keys}"),
        format!("BLPOP{keys} 0"),
        format!("BZMPOP 0 {count}{keys} MIN"),
        format!("XREAD STREAMS{keys}{ids}"),
    ] {
        assert!(node.run(&line).to_string().contains("at most 100000 keys"), "{line:.20}");
    }
    assert_eq!(node.run(&format!("SUNION{}", &keys[2..])).to_string(), "[]");
}
