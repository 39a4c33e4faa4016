//! Commands on strings.

use testkit::Value;

use crate::case::{Command, Family, Step, words};
use crate::dice::Dice;
use crate::keys::KEYS;

const VOCABULARY: &[&str] =
    &["NX", "XX", "KEEPTTL", "PERSIST", "IFEQ", "IFNE", "EXAT", "ENX", "LBOUND", "LEN", "IDX"];
const VALUES: &[&str] = &["1", "", "abcabc", "bacb", "-7", "0.1", "007", "9223372036854775807"];
pub const INTEGERS: &[&str] =
    &["1", "0", "-3", "100", "9223372036854775807", "-9223372036854775808"];
/// Redis adds in the `long double` of its processor, and raftmq in that of x86-64.
pub const FLOATS: &[&str] = match cfg!(target_arch = "x86_64") {
    true => &["0.1", "-2.5", "1e3", "1000.1", "3e-17", "-1e25", "0x.8p1", "1e4932", "inf", "1e"],
    false => &["0.25", "-2.5", "1e3", "inf", "1e"],
};
/// Each is long past or far away, as is any other number that a mistake puts in its place.
pub const DEADLINES: &[&str] = &["EXAT 9000000000", "PXAT 9000000000499", "EXAT 1", "PXAT 0"];
/// The digest is that of `1`.
const COMPARISONS: &[&str] =
    &["IFEQ 1", "ifne 1", "IFEQ ", "IFDEQ 65CD25028f98f158", "IFDNE 65cd25028f98f158"];

const WEIGHTS: [u32; 14] = [10, 5, 2, 2, 2, 3, 2, 3, 3, 4, 4, 8, 3, 2];

pub struct Strings;

impl Family for Strings {
    fn step(&mut self, dice: &mut Dice) -> Step {
        let (key, other, value) = (dice.favour(KEYS), dice.pick(KEYS), value(dice));
        let mut command = words(&match dice.weighted(WEIGHTS.into_iter()) {
            0 => format!(
                "SET {key} {value}{}{}{}{}{}",
                dice.maybe(4, COMPARISONS),
                dice.maybe(4, &["NX", "xx"]),
                dice.maybe(3, DEADLINES),
                dice.maybe(4, &["GET"]),
                dice.maybe(6, &["KEEPTTL"]),
            ),
            1 => format!("{} {key}", dice.favour(&["GET", "STRLEN", "DIGEST", "GETDEL"])),
            2 => format!("MGET {key} {other}"),
            3 => format!("{} {key} {value} {other} 1", dice.pick(&["MSET", "MSETNX"])),
            4 => format!(
                "MSETEX 2 {key} {value} {other} 1{}{}",
                dice.maybe(2, &["NX", "XX"]),
                dice.maybe(2, &["KEEPTTL", DEADLINES[0]])
            ),
            5 => format!("GETEX {key}{}{}", dice.maybe(2, DEADLINES), dice.maybe(3, &["PERSIST"])),
            6 => format!("DELEX {key}{}", dice.maybe(1, COMPARISONS)),
            7 => format!("{} {key} {value}", dice.pick(&["APPEND", "APPEND", "SETNX", "GETSET"])),
            8 => range(dice, key, &value),
            9 => match dice.one_in(2) {
                true => format!("{} {key}", dice.pick(&["INCR", "DECR"])),
                false => {
                    format!("{} {key} {}", dice.pick(&["INCRBY", "DECRBY"]), dice.pick(INTEGERS))
                }
            },
            10 => format!("INCRBYFLOAT {key} {}", dice.pick(FLOATS)),
            11 => increx(dice, key),
            12 => return lcs(dice, key, other),
            _ => return relative_deadline(dice, key),
        });
        // Redis replies twice to a SET with GET and a bad digest, and counts a key that MSETEX
        // stored with a past deadline until its next tick.
        let is_fragile = command[0] == "MSETEX" && command.iter().any(|word| word == "EXAT")
            || command.iter().any(|word| word.starts_with("IFD"));
        if !is_fragile && dice.one_in(6) {
            let is_msetex = command[0] == "MSETEX";
            dice.garble(&mut command, if is_msetex { &VOCABULARY[..6] } else { VOCABULARY });
        }
        let commands = vec![command, words(&format!("PEXPIRETIME {key}"))];
        Step { commands, view: |_, replies| replies }
    }
}

/// Now and then one that is too long for a header, or for a chunk.
fn value(dice: &mut Dice) -> String {
    match dice.one_in(12) {
        true => "abcdefg".repeat(dice.pick(&[585, 586, 2400])),
        false => dice.favour(VALUES).to_owned(),
    }
}

fn range(dice: &mut Dice, key: &str, value: &str) -> String {
    let [a, b] = [(); 2].map(|()| dice.pick(&[0, 1, 4, -1, -3, -100, 4095, 16383, 16384, 40000]));
    match dice.pick(&["SETRANGE", "GETRANGE", "SUBSTR"]) {
        "SETRANGE" => format!("SETRANGE {key} {a} {value}"),
        name => format!("{name} {key} {a} {b}"),
    }
}

fn increx(dice: &mut Dice, key: &str) -> String {
    let (by, numbers) = dice.pick(&[("BYINT", INTEGERS), ("BYFLOAT", FLOATS)]);
    let mut line = format!("INCREX {key}");
    for (option, times) in [("LBOUND", 3), (by, 1), ("UBOUND", 3)] {
        if dice.one_in(times) {
            line += &format!(" {option} {}", dice.pick(numbers));
        }
    }
    line + &dice.maybe(2, &["SATURATE"])
        + &dice.maybe(2, DEADLINES)
        + &dice.maybe(4, &["ENX", "PERSIST"])
}

/// It sets its own strings, since raftmq refuses long ones sooner than Redis does.
fn lcs(dice: &mut Dice, key: &str, other: &str) -> Step {
    let [a, b] = [(); 2].map(|()| {
        (0..dice.number(0..=20)).map(|_| dice.pick(&['a', 'b', 'c'])).collect::<String>()
    });
    let mut command = words(&format!(
        "LCS {key} {other}{}{}",
        dice.maybe(2, &["IDX", "IDX WITHMATCHLEN", "LEN"]),
        dice.maybe(3, &["MINMATCHLEN 2", "MINMATCHLEN -1"])
    ));
    if dice.one_in(6) {
        command.push(dice.pick(VOCABULARY).to_owned());
    }
    let commands = vec![words(&format!("MSET {key} {a} {other} {b}")), command];
    Step { commands, view: |_, replies| replies }
}

/// The deadline does not stay, since the two clocks differ.
fn relative_deadline(dice: &mut Dice, key: &str) -> Step {
    let time = dice.favour(&["9000000", "0", "-1", "x", "9223372036854775807"]);
    let line = match dice.pick(&["SETEX", "PSETEX", "SET", "GETEX", "INCREX"]) {
        "SET" => format!("SET {key} 1 {} {time}", dice.pick(&["EX", "PX"])),
        name if name.ends_with("SETEX") => format!("{name} {key} {time} 1"),
        name => format!("{name} {key} {} {time}", dice.pick(&["EX", "PX"])),
    };
    let lines = [line, format!("PTTL {key}"), format!("PERSIST {key}")];
    let view = |_: &[Command], mut replies: Vec<Value>| {
        if let Some(Value::Integer(left @ 2..)) = replies.get_mut(1) {
            *left = left.ilog(16).into();
        }
        replies
    };
    Step { commands: lines.iter().map(|line| words(line)).collect(), view }
}
