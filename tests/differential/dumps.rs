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
        for key in from.run("KEYS *").items().iter().map(ValueExt::bytes) {
            let payload = from.call(&[b"DUMP", key]);
            let restored = to.call(&[b"RESTORE", key, b"0", payload.bytes(), b"REPLACE"]);
            let copy =
                if matches!(restored, Value::Error(_)) { restored } else { contents(to, key) };
            let original = contents(from, key);
            if copy != original {
                return Some([original, copy]);
            }
        }
    }
    None
}

fn contents(client: &mut Client, key: &[u8]) -> Value {
    let kind = client.call(&[b"TYPE", key]);
    let mut ask = |before: &str, after: &[&[u8]]| {
        let before = before.split(' ').map(str::as_bytes);
        client.call(&Vec::from_iter(before.chain([key]).chain(after.iter().copied())))
    };
    let sorted = |mut items: Vec<Value>| {
        items.sort();
        Value::Array(items)
    };
    match kind.text() {
        "string" => ask("GET", &[]),
        "list" => ask("LRANGE", &[b"0", b"-1"]),
        "set" => sorted(ask("SMEMBERS", &[]).items().to_vec()),
        "zset" => {
            // A large set in Redis keeps the sign of a zero, and raftmq does not.
            let unsigned = |it: &Value| {
                Value::Bulk(if it.bytes() == b"-0" { b"0" } else { it.bytes() }.into())
            };
            Value::Array(
                ask("ZRANGE", &[b"0", b"-1", b"WITHSCORES"]).items().iter().map(unsigned).collect(),
            )
        }
        "hash" => {
            let fields = ask("HGETALL", &[]);
            let with_deadline = |pair: &[Value]| {
                let deadline = ask("HPEXPIRETIME", &[b"FIELDS", b"1", pair[0].bytes()]);
                Value::Array([pair, &[deadline]].concat())
            };
            sorted(fields.items().chunks(2).map(with_deadline).collect())
        }
        _ => comparable(&ask("XINFO STREAM", &[b"FULL", b"COUNT", b"0"])),
    }
}

/// Leaves out how a stream is stored, and the lag, which follows from the rest.
fn comparable(value: &Value) -> Value {
    let Value::Array(items) = value else { return value.clone() };
    let is_left_out = |name: &Value| matches!(name, Value::Bulk(name) if name.starts_with(b"radix-tree") || name == b"lag");
    let kept = items.chunks(2).filter(|pair| !is_left_out(&pair[0]));
    Value::Array(kept.flatten().map(comparable).collect())
}
