//! List commands.

use crate::case::{Command, Family, Step, words};
use crate::dice::Dice;
use crate::keys::KEYS;

/// No other family makes these, so lists get to grow on them.
const OWN_KEYS: &[&str] = &["waiting", "active"];
const ELEMENTS: &[&str] = &["a", "b", "c", "7", "-7", "", "nul\0", "работа"];
const ENDS: &[&str] = &["LEFT", "RIGHT", "left", "Right"];
/// Spellings of the shortest timeout.
const BRIEF: &[&str] = &["0.001", "1e-3", ".0002", "+0.001", "0x1p-10"];
const VOCABULARY: &[&str] = &[
    "-9223372036854775808",
    "-9223372036854775807",
    "-0.5",
    "1e30",
    "inf",
    "-inf",
    "nan",
    "0x",
    " 1",
    "AFTER",
    "BEFORE",
    "COUNT",
    "LEFT",
    "MAXLEN",
    "RANK",
    "RIGHT",
];

pub struct Lists;

impl Family for Lists {
    fn step(&mut self, dice: &mut Dice) -> Step {
        loop {
            let mut command = words(&line(dice));
            while dice.one_in(7) {
                dice.garble(&mut command, VOCABULARY);
            }
            if !may_block_long(&command) && !sets_huge_index(&command) {
                return Step::exact(command);
            }
        }
    }
}

fn line(dice: &mut Dice) -> String {
    let [key, other] = [(); 2].map(|()| key(dice));
    let [element, pivot] = [(); 2].map(|()| element(dice));
    let [start, stop] = [(); 2].map(|()| index(dice));
    let [from, to] = [(); 2].map(|()| dice.pick(ENDS));
    let (side, timeout) = (dice.pick(&["L", "R"]), dice.favour(BRIEF));
    match dice.weighted([10, 2, 4, 2, 2, 2, 2, 2, 1, 1, 1, 3, 6, 5, 3, 4, 4, 2].into_iter()) {
        0 => format!("{side}PUSH {key} {}", elements(dice)),
        1 => format!("{side}PUSHX {key} {}", elements(dice)),
        2 => format!("{side}POP {key}{}", dice.maybe(2, &["0", "1", "3", "150"])),
        3 => format!("B{side}POP {key}{} {timeout}", dice.maybe(2, &[other])),
        4 => format!("LMPOP {}", multi_pop(dice)),
        5 => format!("BLMPOP {timeout} {}", multi_pop(dice)),
        6 => format!("LMOVE {key} {other} {from} {to}"),
        7 => format!("BLMOVE {key} {other} {from} {to} {timeout}"),
        8 => format!("RPOPLPUSH {key} {other}"),
        9 => format!("BRPOPLPUSH {key} {other} {timeout}"),
        10 => format!("LLEN {key}"),
        11 => format!("LINDEX {key} {start}"),
        12 => format!("LRANGE {key} {}", dice.pick(&["0 -1", &format!("{start} {stop}")])),
        13 => format!("LPOS {key} {element}{}", search_options(dice)),
        14 => format!("LSET {key} {start} {element}"),
        15 => format!("LINSERT {key} {} {pivot} {element}", dice.pick(&["BEFORE", "after"])),
        16 => format!("LREM {key} {start} {element}"),
        _ => format!("LTRIM {key} {start} {}", dice.pick(&["-1", "-2", &stop])),
    }
}

fn key(dice: &mut Dice) -> &'static str {
    if dice.one_in(6) { dice.pick(KEYS) } else { dice.favour(OWN_KEYS) }
}

/// Some fill half a chunk, and some need one to themselves.
fn element(dice: &mut Dice) -> String {
    let copies = if dice.one_in(12) { dice.pick(&[900, 2100]) } else { 1 };
    dice.pick(ELEMENTS).repeat(copies)
}

fn elements(dice: &mut Dice) -> String {
    let most = if dice.one_in(10) { 300 } else { 4 };
    (0..dice.number(1..=most)).map(|_| element(dice)).collect::<Vec<_>>().join(" ")
}

fn index(dice: &mut Dice) -> String {
    let most = dice.pick(&[2, 8, 200]);
    (dice.number(0..=2 * most) as i64 - most as i64).to_string()
}

fn multi_pop(dice: &mut Dice) -> String {
    let keys: Vec<_> = (0..dice.number(1..=3)).map(|_| key(dice)).collect();
    let count = dice.maybe(2, &["COUNT 1", "count 3", "COUNT 150"]);
    format!("{} {} {}{count}", keys.len(), keys.join(" "), dice.pick(ENDS))
}

fn search_options(dice: &mut Dice) -> String {
    let option = |_| match dice.number(0..=2) {
        0 => format!(" RANK {}", index(dice)),
        1 => format!(" COUNT {}", dice.number(0..=3)),
        _ => format!(" MAXLEN {}", dice.pick(&[0, 1, 5, 140])),
    };
    let options: Vec<_> = (0..4).map(option).collect();
    options[..dice.number(0..=4)].concat()
}

/// Garbling can put any number where the timeout goes.
fn may_block_long(command: &Command) -> bool {
    let timeout = match command[0].as_str() {
        "BLMPOP" => command.get(1),
        name if name.starts_with('B') => command.last(),
        _ => None,
    };
    let is_valid = |word: &&String| word.parse().is_ok_and(|it: f64| (0.0..1e17).contains(&it));
    timeout.filter(is_valid).is_some_and(|word| !BRIEF.contains(&word.as_str()))
}

/// Redis can wrap such an index around, and replace an element instead of refusing.
fn sets_huge_index(command: &Command) -> bool {
    let index = command.get(2).and_then(|index| index.parse::<i64>().ok());
    command[0] == "LSET" && index.is_some_and(|index| i32::try_from(index).is_err())
}
