//! Commands on keys of any type, and on databases.

use testkit::{Value, ValueExt};

use crate::case::{Command, Family, Step, sorted, words};
use crate::dice::Dice;

/// All families use these names, so that they run into each other's keys.
pub const KEYS: &[&str] = &["orders", "ключ", "", "nul\0key"];

const WEIGHTS: [u32; 15] = [2, 3, 3, 3, 2, 1, 4, 4, 2, 1, 5, 8, 3, 3, 1];

pub struct Keys;

impl Family for Keys {
    fn step(&mut self, dice: &mut Dice) -> Step {
        let (key, other) = (dice.pick(KEYS), dice.pick(KEYS));
        let db = dice.favour(&["0", "1", "15", "16"]);
        let mut step = Step::exact(words(&match dice.weighted(WEIGHTS.into_iter()) {
            0 => format!("{} {key}{}", dice.pick(&["DEL", "UNLINK"]), dice.maybe(3, KEYS)),
            1 => format!("{} {key} {other}", dice.pick(&["EXISTS", "TOUCH"])),
            2 => format!("TYPE {key}"),
            3 => "DBSIZE".to_owned(),
            4 => format!("SELECT {db}"),
            5 => {
                dice.pick(&["FLUSHDB", "FLUSHALL"]).to_owned() + &dice.maybe(2, &["ASYNC", "sync"])
            }
            6 => format!("{} {key} {other}", dice.pick(&["RENAME", "RENAMENX"])),
            7 => format!(
                "COPY {key} {other}{}{}",
                dice.maybe(2, &["DB 0", "DB 1"]),
                dice.maybe(2, &["REPLACE"])
            ),
            8 => format!("MOVE {key} {db}"),
            9 => format!("SWAPDB {} {db}", dice.pick(&["0", "1"])),
            10 => format!("{} {key}", dice.pick(&["EXPIRETIME", "PEXPIRETIME", "PERSIST"])),
            11 => return expire(dice, key),
            12 => return listing(dice),
            13 => return inspect(dice, key),
            _ => return random_key(),
        }));
        if dice.one_in(6) {
            dice.garble(&mut step.commands[0], &["ASYNC", "SYNC", "DB", "REPLACE"]);
        }
        step
    }
}

/// Every deadline is either past or far away, and one that is relative does not stay.
fn expire(dice: &mut Dice, key: &str) -> Step {
    let options = dice.maybe(2, &["NX", "xx", "GT", "LT", "soon"]) + &dice.maybe(6, &["XX", "GT"]);
    let lines = if dice.one_in(3) {
        let command = dice.favour(&[
            "EXPIRE 9000000",
            "PEXPIRE 9000000000",
            "EXPIRE 0",
            "PEXPIRE -5",
            "EXPIRE x",
            "EXPIRE 9223372036854775807",
        ]);
        let (name, time) = command.split_once(' ').unwrap_or_default();
        vec![
            format!("{name} {key} {time}{options}"),
            format!("TTL {key}"),
            format!("PTTL {key}"),
            format!("PERSIST {key}"),
        ]
    } else {
        let seconds = dice.favour(&["9000000000", "9000000001", "8000000000", "1", "-1"]);
        let (name, fraction) =
            dice.pick(&[("EXPIREAT", ""), ("PEXPIREAT", "499"), ("PEXPIREAT", "500")]);
        vec![format!("{name} {key} {seconds}{fraction}{options}")]
    };
    let view = |_: &[Command], replies: Vec<Value>| {
        let roughly = |reply| match reply {
            Value::Integer(left @ 2..) => Value::Integer(left.ilog(16).into()),
            other => other,
        };
        replies.into_iter().map(roughly).collect()
    };
    Step { commands: lines.iter().map(|line| words(line)).collect(), view }
}

/// The keys come in no particular order.
fn listing(dice: &mut Dice) -> Step {
    let pattern = dice.pick(&["*", "", "o*s", "[^o]*", "nul?key", "*\\"]);
    let line = match dice.one_in(2) {
        true => format!("KEYS {pattern}"),
        false => format!(
            "SCAN 0 COUNT 100 MATCH {pattern}{}",
            dice.maybe(2, &["TYPE list", "TYPE zset", "TYPE"])
        ),
    };
    Step {
        view: |_, replies| replies.into_iter().map(sorted).collect(),
        ..Step::exact(words(&line))
    }
}

fn random_key() -> Step {
    let view = |_: &[Command], replies: Vec<Value>| vec![Value::Boolean(replies[0].is_null())];
    Step { view, ..Step::exact(words("RANDOMKEY")) }
}

/// Sizes and encodings differ, so only the kind of each reply is compared, and errors' texts.
fn inspect(dice: &mut Dice, key: &str) -> Step {
    let line = match dice.pick(&["USAGE", "USAGE", "ENCODING", "REFCOUNT", "FREQ"]) {
        "USAGE" => {
            let options = ["SAMPLES 0", "samples 9", "SAMPLES -1", "SAMPLES x", "SAMPLES", "x"];
            format!("MEMORY USAGE {key}{}", dice.maybe(2, &options))
        }
        name => format!("OBJECT {name} {key}"),
    };
    let view = |_: &[Command], replies: Vec<Value>| {
        let blank = |reply| match reply {
            Value::Integer(1..) => Value::Integer(1),
            Value::Bulk(_) => Value::Bulk(Default::default()),
            other => other,
        };
        replies.into_iter().map(blank).collect()
    };
    Step { commands: vec![words(&line)], view }
}
