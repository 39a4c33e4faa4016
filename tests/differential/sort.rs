//! `SORT` and `SORT_RO`, over keys of their own and the strings and hashes that those point to.

use crate::case::{Family, Step, words};
use crate::dice::Dice;

const SOURCES: &[&str] = &["sort:list", "sort:set", "sort:zset", "sort:none", "weight:1"];
const NUMBERS: &[&str] = &["1", "2", "3", "10", "-4", "2.0", "1e1", "-0", "0", "inf", "0x10"];
const TEXTS: &[&str] = &["a", "B", "", "ü", "nan", "1e999"];
const LOOKUPS: &[&str] = &["weight:*", "job:*->rank", "job:*", "weight:*->", "*->*"];
const MISTAKES: &[&str] = &["BY", "GET", "STORE", "LIMIT 1", "LIMIT a 1", "LIMIT 0 1.5", "UP"];
#[rustfmt::skip]
const LIMITS: &[&str] = &[
    "LIMIT 0 2", "LIMIT 1 -1", "LIMIT -1 3", "LIMIT 2 0", "LIMIT 3 -7", "LIMIT 40 1",
    "LIMIT 1 9223372036854775807",
];

pub struct Sort;

impl Family for Sort {
    fn step(&mut self, dice: &mut Dice) -> Step {
        // The other families empty databases often, so each step brings some data of its own.
        let mut lines: Vec<_> = (0..dice.number(0..=6)).map(|_| change(dice)).collect();
        lines.push(sort(dice));
        lines.push("LRANGE sort:out 0 -1".to_owned());
        Step { commands: lines.iter().map(|line| words(line)).collect(), ..Step::exact(Vec::new()) }
    }
}

fn change(dice: &mut Dice) -> String {
    let [a, b, c] = [(); 3].map(|()| {
        let choices = if dice.one_in(25) { TEXTS } else { NUMBERS };
        dice.pick(choices)
    });
    match dice.number(0..=7) {
        0 => format!("RPUSH sort:list {a} {b} {c}"),
        1 => format!("SADD sort:set {a} {b} {c}"),
        2 => format!("ZADD sort:zset 3 {a} 2 {b} 1 {c}"),
        3 | 4 => format!("SET weight:{a} {b}"),
        5 | 6 => format!("HSET job:{a} rank {b}"),
        _ => format!("DEL {}", dice.pick(SOURCES)),
    }
}

fn sort(dice: &mut Dice) -> String {
    let (name, key) = (dice.favour(&["SORT", "SORT_RO"]), dice.pick(SOURCES));
    let lookup = dice.pick(LOOKUPS);
    let get =
        dice.maybe(3, &["GET #", "GET nothing"]) + &dice.maybe(3, &[&format!("GET {lookup}")]);
    let order = match dice.number(0..=5) {
        0 | 1 => get,
        2 => format!(" ALPHA{get}"),
        3 => format!(" BY {lookup}{get}"),
        4 => format!(" BY nothing{}{get}", dice.maybe(4, &["BY weight:*", "ALPHA"])),
        // Equal texts come in no particular order, so only they are shown.
        _ => format!(" BY {lookup} ALPHA GET {lookup}"),
    };
    let options = [
        dice.maybe(2, &["DESC", "asc", "DESC ASC"]),
        dice.maybe(2, LIMITS),
        dice.maybe(3, &["STORE sort:out"]),
        dice.maybe(10, MISTAKES),
    ];
    format!("{name} {key}{order}{}", options.concat())
}
