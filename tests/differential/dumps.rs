//! `DUMP` and `RESTORE`. The two servers' payloads differ, so a step has each restore its own. At the
//! end of a case, each restores the other's.

use testkit::{Client, Value, ValueExt};

use crate::case::{Family, Step, words};
use crate::dice::Dice;
use crate::keys::KEYS;

/// A missing key gives a payload that is refused.
const COPY: &str = "local payload = redis.call('DUMP', KEYS[1]) or 'no payload' \
                    return redis.pcall('RESTORE', KEYS[2], ARGV[1], payload, unpack(ARGV, 2))";
/// No family uses this database.
const SPARE: &str = "SELECT 7";

pub struct Dumps;

impl Family for Dumps {
    fn step(&mut self, dice: &mut Dice) -> Step {
        let (key, other) = (dice.pick(KEYS), dice.pick(KEYS));
        let ttl = dice.favour(&["0", "9000000000000 ABSTTL", "1 absttl", "-1", "x"]);
        let options = dice.favour(&[" REPLACE", "", " replace REPLACE"]).to_owned()
            + &dice.maybe(6, &["IDLETIME 5", "IDLETIME -1", "FREQ 255", "FREQ 256", "FREQ"])
            + &dice.maybe(6, &["IDLETIME x", "FREQ 0", "KEEPTTL"]);
        let arguments = words(&format!("2 {key} {other} {ttl}{options}"));
        Step::exact([vec!["EVAL".to_owned(), COPY.to_owned()], arguments].concat())
    }
}

/// Restores each key of `from` on `to`. Returns what the first that differs is like on each.
pub fn find_bad_copy(from: &mut Client, to: &mut Client) -> Option<[Value; 2]> {
    to.run(SPARE);
    for db in [0, 1, 15] {
        from.run(&format!("SELECT {db}"));
        let keys = from.run("KEYS *");
        let keys = Vec::from_iter(keys.items().iter().map(ValueExt::bytes));
        let payloads = from.pipeline(&Vec::from_iter(keys.iter().map(|key| [b"DUMP", *key])));
        let restores = keys.iter().zip(&payloads);
        let restores = restores.map(|(key, it)| [b"RESTORE", *key, b"0", it.bytes(), b"REPLACE"]);
        let replies = to.pipeline(&Vec::from_iter(restores));
        let copies = contents(to, &keys).into_iter().zip(replies);
        let copies =
            copies.map(|(copy, reply)| if let Value::Error(_) = reply { reply } else { copy });
        let mut pairs = contents(from, &keys).into_iter().zip(copies);
        if let Some(pair) = pairs.find(|(original, copy)| original != copy) {
            return Some(pair.into());
        }
    }
    None
}

fn contents(client: &mut Client, keys: &[&[u8]]) -> Vec<Value> {
    let kinds = client.pipeline(&Vec::from_iter(keys.iter().map(|key| [b"TYPE", *key])));
    let reads = keys.iter().zip(&kinds).map(|(key, kind)| {
        let line = match kind.text() {
            "list" => "LRANGE key 0 -1",
            "set" => "SMEMBERS key",
            "zset" => "ZRANGE key 0 -1 WITHSCORES",
            "hash" => "HGETALL key",
            "stream" => "XINFO STREAM key FULL COUNT 0",
            _ => "GET key",
        };
        Vec::from_iter(
            line.split(' ').map(|word| if word == "key" { key } else { word.as_bytes() }),
        )
    });
    let replies = client.pipeline(&Vec::from_iter(reads));
    let reduce = |((key, kind), reply): ((&&[u8], &Value), Value)| match kind.text() {
        "set" => sorted(reply.items().to_vec()),
        "zset" => Value::Array(reply.items().iter().map(without_negative_zero).collect()),
        "hash" => with_deadlines(client, key, reply.items()),
        "stream" => comparable(&reply),
        _ => reply,
    };
    keys.iter().zip(&kinds).zip(replies).map(reduce).collect()
}

fn sorted(mut items: Vec<Value>) -> Value {
    items.sort();
    Value::Array(items)
}

/// A large sorted set in Redis keeps the sign of a zero, and raftmq does not.
fn without_negative_zero(word: &Value) -> Value {
    if word.bytes() == b"-0" { Value::Bulk("0".into()) } else { word.clone() }
}

fn with_deadlines(client: &mut Client, key: &[u8], fields: &[Value]) -> Value {
    let count = (fields.len() / 2).to_string();
    let start = [b"HPEXPIRETIME", key, b"FIELDS", count.as_bytes()];
    let names = fields.iter().step_by(2).map(ValueExt::bytes);
    let deadlines = client.call(&Vec::from_iter(start.into_iter().chain(names)));
    let triples = fields.chunks(2).zip(deadlines.items().chunks(1));
    sorted(triples.map(|(pair, deadline)| Value::Array([pair, deadline].concat())).collect())
}

/// Leaves out how a stream is stored, and the lag, which follows from the rest.
fn comparable(value: &Value) -> Value {
    let Value::Array(items) = value else { return value.clone() };
    let is_left_out = |name: &Value| matches!(name, Value::Bulk(name) if name.starts_with(b"radix-tree") || name == b"lag");
    let kept = items.chunks(2).filter(|pair| !is_left_out(&pair[0]));
    Value::Array(kept.flatten().map(comparable).collect())
}
