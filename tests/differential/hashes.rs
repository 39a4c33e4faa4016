//! Commands on hashes.

use testkit::Value;

use crate::case::{Command, Family, Step, sorted, words};
use crate::dice::Dice;
use crate::keys::KEYS;
use crate::strings::{DEADLINES, FLOATS, INTEGERS};

const VOCABULARY: &[&str] = &["FIELDS", "NX", "GT", "FNX", "KEEPTTL", "PERSIST", "EXAT", "2"];
const FIELDS: &[&str] = &["state", "tries", "", "nul\0field", "f7"];
const VALUES: &[&str] = &["1", "", "done", "-7", "0.5", "9223372036854775807"];

const WEIGHTS: [u32; 13] = [10, 1, 2, 5, 4, 4, 5, 7, 5, 4, 6, 2, 2];

pub struct Hashes;

impl Family for Hashes {
    fn step(&mut self, dice: &mut Dice) -> Step {
        let (key, field, value) = (dice.favour(KEYS), dice.pick(FIELDS), dice.pick(VALUES));
        let other = dice.pick(FIELDS);
        let fields = format!("FIELDS 2 {field} {other}");
        let mut command = words(&match dice.weighted(WEIGHTS.into_iter()) {
            0 => format!("{} {key} {field} {value} {other} 1", dice.favour(&["HSET", "HMSET"])),
            1 => return grow(dice, key),
            2 => format!("HSETNX {key} {field} {value}"),
            3 => match dice.pick(&["HGET", "HEXISTS", "HSTRLEN", "HMGET", "HLEN"]) {
                "HLEN" => format!("HLEN {key}"),
                "HMGET" => format!("HMGET {key} {field} {other}"),
                name => format!("{name} {key} {field}"),
            },
            4 => format!("HDEL {key} {field} {other}"),
            5 => match dice.one_in(2) {
                true => format!("HINCRBY {key} {field} {}", dice.pick(INTEGERS)),
                false => format!("HINCRBYFLOAT {key} {field} {}", dice.pick(FLOATS)),
            },
            6 => return listing(dice, key),
            7 => format!(
                "{} {key} {}{} {fields}",
                dice.pick(&["HEXPIREAT", "HPEXPIREAT"]),
                dice.pick(&["9000000000", "8000000000", "9000000000001", "8000000000000", "0"]),
                dice.maybe(2, &["NX", "xx", "GT", "LT", "NX XX"])
            ),
            8 => format!("{} {key} {fields}", dice.pick(&["HPERSIST", "HEXPIRETIME", "HGETDEL"])),
            9 => format!(
                "HGETEX {key}{} {fields}{}",
                dice.maybe(2, DEADLINES),
                dice.maybe(3, &["PERSIST"])
            ),
            10 => format!(
                "HSETEX {key}{}{} FIELDS 2 {field} {value} {other} 1{}",
                dice.maybe(2, &["FNX", "fxx"]),
                dice.maybe(2, DEADLINES),
                dice.maybe(4, &["KEEPTTL"])
            ),
            11 => return sample(dice, key),
            _ => return relative_deadline(dice, key, field),
        });
        if dice.one_in(5) {
            dice.garble(&mut command, VOCABULARY);
        }
        let commands = vec![command, words(&format!("HPEXPIRETIME {key} {fields}"))];
        Step { commands, view: |_, replies| replies }
    }
}

/// Makes the hash large, by the number of its fields or by the size of one.
fn grow(dice: &mut Dice, key: &str) -> Step {
    let pairs = match dice.one_in(2) {
        true => (0..140).map(|number| format!(" f{number} {number}")).collect(),
        false => format!(" {} {}", dice.pick(FIELDS), "x".repeat(5000)),
    };
    Step::exact(words(&format!("HSET {key}{pairs}")))
}

/// Order is not compared: Redis moves a field that is given a deadline.
fn listing(dice: &mut Dice, key: &str) -> Step {
    let line = match dice.pick(&["HGETALL", "HKEYS", "HVALS", "HSCAN", "HRANDFIELD"]) {
        "HSCAN" => format!(
            "HSCAN {key} 0 COUNT 9999{}{}",
            dice.maybe(2, &["MATCH *t*", "MATCH f1?", "TYPE hash"]),
            dice.maybe(2, &["NOVALUES"])
        ),
        "HRANDFIELD" => format!("HRANDFIELD {key} 9999{}", dice.maybe(2, &["WITHVALUES"])),
        name => format!("{name} {key}"),
    };
    Step {
        view: |_, replies| replies.into_iter().map(sorted).collect(),
        ..Step::exact(words(&line))
    }
}

/// Only the shape of the reply is compared.
fn sample(dice: &mut Dice, key: &str) -> Step {
    let count = dice.maybe(1, &["0", "2", "-3", "x", "-9223372036854775808"]);
    let count =
        if dice.one_in(4) { String::new() } else { count + &dice.maybe(2, &["WITHVALUES"]) };
    fn shape(reply: Value) -> Value {
        match reply {
            Value::Array(items) => Value::Array(items.into_iter().map(shape).collect()),
            Value::Bulk(_) => Value::Bulk(Vec::new()),
            other => other,
        }
    }
    let command = words(&format!("HRANDFIELD {key}{count}"));
    Step { view: |_, replies| replies.into_iter().map(shape).collect(), ..Step::exact(command) }
}

/// The deadline does not stay, since the two clocks differ.
fn relative_deadline(dice: &mut Dice, key: &str, field: &str) -> Step {
    let time = dice.favour(&["9000000", "0", "-1", "x", "70368744177663"]);
    let (fields, unit) = (format!("FIELDS 1 {field}"), dice.pick(&["EX", "PX"]));
    let line = match dice.pick(&["HEXPIRE", "HPEXPIRE", "HGETEX", "HSETEX"]) {
        "HGETEX" => format!("HGETEX {key} {unit} {time} {fields}"),
        "HSETEX" => format!("HSETEX {key} {unit} {time} {fields} 1"),
        name => format!("{name} {key} {time} {fields}"),
    };
    let ttl = dice.pick(&["HTTL", "HPTTL"]);
    let lines = [line, format!("{ttl} {key} {fields}"), format!("HPERSIST {key} {fields}")];
    let view = |_: &[Command], mut replies: Vec<Value>| {
        if let Some(Value::Array(times)) = replies.get_mut(1)
            && let [Value::Integer(left @ 2..)] = times.as_mut_slice()
        {
            *left = left.ilog(16).into();
        }
        replies
    };
    Step { commands: lines.iter().map(|line| words(line)).collect(), view }
}
