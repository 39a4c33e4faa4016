//! Set commands.

use testkit::Value;

use crate::case::{Command, Family, Step, sorted, words};
use crate::dice::Dice;
use crate::keys::KEYS;

/// Only `SADD` and `SREM` change this key, and it stays small, so its order is known.
const ORDERED_KEY: &str = "ordered";
const INTEGERS: &[&str] = &["0", "9", "10", "-3", "70000", "-9223372036854775808"];
const TEXTS: &[&str] = &["a", "b", "", "a\0", "ü", "01", "9223372036854775808"];
const VOCABULARY: &[&str] = &["-9223372036854775808", "COUNT", "LIMIT", "MATCH", "NOVALUES"];

pub struct Sets;

impl Family for Sets {
    fn step(&mut self, dice: &mut Dice) -> Step {
        let (commands, view): (_, fn(&[Command], _) -> _) =
            match dice.weighted([40, 8, 2, 3, 3, 3].into_iter()) {
                0 => (vec![garbled(&line(dice), dice)], in_any_order),
                1 => return ordered(dice),
                2 => return burst(dice),
                3 => (vec![scan(dice)], in_any_order),
                4 => (vec![random_members(dice)], shape),
                _ => (pop(dice), shape),
            };
        Step { commands, view }
    }
}

fn line(dice: &mut Dice) -> String {
    let (key, member) = (key(dice), member(dice));
    let (keys, members) = (some(dice, self::key), some(dice, self::member).join(" "));
    let (count, keys) = (keys.len(), keys.join(" "));
    let operation = dice.pick(&["UNION", "INTER", "DIFF"]);
    match dice.weighted([12, 4, 3, 1, 2, 2, 2, 4, 3, 2, 2].into_iter()) {
        0 => format!("SADD {key} {members}"),
        1 => format!("SREM {key} {members}"),
        2 => format!("SMOVE {key} {} {member}", self::key(dice)),
        3 => format!("SCARD {key}"),
        4 => format!("SISMEMBER {key} {member}"),
        5 => format!("SMISMEMBER {key} {members}"),
        6 => format!("SMEMBERS {key}"),
        7 => format!("S{operation} {keys}"),
        8 => format!("S{operation}STORE {key} {keys}"),
        9 => format!("SINTERCARD {count} {keys}{}", dice.maybe(2, &["LIMIT 0", "LIMIT 2"])),
        _ => {
            let keys = dice.pick(&[format!("{key} ranked"), format!("ranked {key}")]);
            format!("Z{operation} 2 {keys} WITHSCORES")
        }
    }
}

fn ordered(dice: &mut Dice) -> Step {
    let member = |dice: &mut Dice| {
        let choices = if dice.one_in(10) { TEXTS } else { INTEGERS };
        dice.pick(choices).to_owned()
    };
    let (name, members) = (dice.favour(&["SADD", "SREM"]), some(dice, member).join(" "));
    let listing = dice.pick(&["SMEMBERS {}", "SSCAN {} 0 COUNT 1", "SRANDMEMBER {} 99"]);
    let lines = [format!("{name} {ORDERED_KEY} {members}"), listing.replace("{}", ORDERED_KEY)];
    Step { commands: lines.iter().map(|line| words(line)).collect(), ..Step::exact(Vec::new()) }
}

/// Enough members to outgrow a header, or to shrink again.
fn burst(dice: &mut Dice) -> Step {
    let members: String = (0..500).map(|_| format!(" m{}", dice.number(0..=900))).collect();
    Step::exact(words(&format!("{} {}{members}", dice.favour(&["SADD", "SREM"]), key(dice))))
}

fn scan(dice: &mut Dice) -> Command {
    let options = dice.maybe(2, &["MATCH a*", "MATCH m1?", "COUNT 0", "NOVALUES", "TYPE set"]);
    let cursor = dice.favour(&["0", "0", "first"]);
    words(&format!("SSCAN {} {cursor} COUNT 10000{options}", key(dice)))
}

fn random_members(dice: &mut Dice) -> Command {
    let count = dice.maybe(1, &["0", "3", "-3", "500", "-20", "x", "1 2", "-9223372036854775808"]);
    words(&format!("SRANDMEMBER {}{}", key(dice), if dice.one_in(5) { "" } else { &count }))
}

/// The two sides pop different members, so the key then goes.
fn pop(dice: &mut Dice) -> Vec<Command> {
    let (key, count) = (key(dice), dice.maybe(2, &["0", "1", "3", "300", "-1", "x", "1 2"]));
    let lines = [format!("SPOP {key}{count}"), format!("SCARD {key}"), format!("DEL {key}")];
    lines.iter().map(|line| words(line)).collect()
}

fn garbled(line: &str, dice: &mut Dice) -> Command {
    let mut command = words(line);
    while dice.one_in(7) {
        dice.garble(&mut command, VOCABULARY);
    }
    command
}

fn key(dice: &mut Dice) -> String {
    let own = dice.pick(&["queues", "workers"]);
    if dice.one_in(3) { dice.pick(KEYS) } else { own }.to_owned()
}

fn member(dice: &mut Dice) -> String {
    match dice.number(0..=9) {
        0 => format!("m{}", dice.number(0..=400)),
        // On both sides of the length at which a member is stored differently.
        1 => "x".repeat(dice.pick(&[94, 95, 200])) + dice.pick(TEXTS),
        2..=5 => dice.pick(INTEGERS).to_owned(),
        _ => dice.pick(TEXTS).to_owned(),
    }
}

fn some(dice: &mut Dice, generate: impl Fn(&mut Dice) -> String) -> Vec<String> {
    (0..dice.number(1..=3)).map(|_| generate(dice)).collect()
}

fn in_any_order(commands: &[Command], replies: Vec<Value>) -> Vec<Value> {
    match commands[0][0].as_str() {
        "SMEMBERS" | "SUNION" | "SINTER" | "SDIFF" | "SSCAN" => {
            replies.into_iter().map(sorted).collect()
        }
        _ => crate::sorted_sets::with_unsigned_zeros(commands, replies),
    }
}

/// Everything but the members themselves.
fn shape(_: &[Command], replies: Vec<Value>) -> Vec<Value> {
    let blank = |value| match value {
        Value::Bulk(_) => Value::Bulk(Vec::new()),
        Value::Array(items) => Value::Array(shape(&[], items)),
        Value::Set(items) => Value::Set(shape(&[], items)),
        other => other,
    };
    replies.into_iter().map(blank).collect()
}
