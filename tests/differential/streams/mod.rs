//! Stream and consumer-group commands.
//!
//! The two servers never see the same clock, so idle times are either next to nothing or many
//! minutes, and ids come from the clock on one key only.

mod commands;
mod view;

use commands::GENERATORS;

use crate::case::{Command, Family, Step, words};
use crate::dice::Dice;
use crate::keys::KEYS;

/// The only key on which ids are generated.
const CLOCKED_KEY: &str = "clocked";
/// An id that the clock is behind.
const FUTURE_ID: &str = "99999999999999-5";
const GROUPS: &[&str] = &["billing", "audit", "b\0", ""];
const REFERENCES: &[&str] = &["KEEPREF", "DELREF", "ACKED", "acked"];
const VOCABULARY: &[&str] = &[
    "$",
    "+",
    "-",
    ">",
    "*",
    "=",
    "(",
    "(5",
    "5-*",
    "0-0",
    "5-",
    "1-2-3",
    " 7",
    "007-01",
    "18446744073709551616",
    "18446744073709551615-18446744073709551614",
    "ACKED",
    "CLAIM",
    "COUNT",
    "DELREF",
    "ENTRIESREAD",
    "FORCE",
    "FULL",
    "GROUP",
    "IDLE",
    "IDMP",
    "IDS",
    "JUSTID",
    "LIMIT",
    "MAXLEN",
    "MINID",
    "MKSTREAM",
    "NOACK",
    "NOMKSTREAM",
    "RETRYCOUNT",
    "STREAMS",
];

#[derive(Default)]
pub struct Streams {
    /// A case leaves some commands out, or the destructive ones would keep every stream small.
    weights: Vec<u32>,
    main_key: &'static str,
    /// The ids given to `XADD` so far, in order.
    ids: Vec<(usize, usize)>,
}

impl Family for Streams {
    fn step(&mut self, dice: &mut Dice) -> Step {
        if self.weights.is_empty() {
            let weight = |&(weight, _)| if weight < 10 && dice.one_in(4) { 0 } else { weight };
            self.weights = GENERATORS.iter().map(weight).collect();
            self.main_key = dice.favour(&[KEYS[0], CLOCKED_KEY]);
        }
        if dice.one_in(80) {
            return self.burst(dice);
        }
        if dice.one_in(100) {
            return self.approximate_trim(dice);
        }
        loop {
            let (_, generator) = GENERATORS[dice.weighted(self.weights.iter().copied())];
            let mut command = words(&generator(self, dice));
            while dice.one_in(7) {
                dice.garble(&mut command, VOCABULARY);
            }
            if is_repeatable(&command) && !claims_after_history(&command) {
                return Step { view: view::without_clock, ..Step::exact(command) };
            }
        }
    }
}

/// Whether a command, garbled or not, ends the same way however fast it runs.
fn is_repeatable(command: &Command) -> bool {
    let word = |index: usize| command.get(index).map_or("", String::as_str);
    let within =
        |index, range: std::ops::Range<i64>| word(index).parse().is_ok_and(|n| range.contains(&n));
    let brief = |index| within(index, 1..1_000_000);
    let options_are_safe = (0..command.len()).all(|index| match word(index) {
        "CLAIM" | "IDLE" => !brief(index + 1),
        "IDMP-DURATION" => !within(index + 1, 1..100),
        "BLOCK" => word(index + 1) == "1" || !within(index + 1, 0..i64::MAX),
        "*" if word(0) == "XADD" => word(1) == CLOCKED_KEY,
        _ => true,
    });
    options_are_safe
        && match word(0) {
            "XCLAIM" | "XAUTOCLAIM" => !brief(4),
            "XSETID" => word(1) != CLOCKED_KEY,
            _ => true,
        }
}

/// Once Redis has read one stream's history, it forgets `CLAIM` for the streams that follow.
fn claims_after_history(command: &Command) -> bool {
    let has = |words: &[String], wanted| words.iter().any(|word| word == wanted);
    let start = command.iter().position(|word| word == "STREAMS").map_or(0, |index| index + 1);
    let ids = &command[(start + command.len()) / 2..];
    let history = ids.iter().position(|id| id != ">").unwrap_or(ids.len());
    has(command, "CLAIM") && has(&ids[history..], ">")
}

impl Streams {
    fn key(&self, dice: &mut Dice) -> &'static str {
        match dice.number(0..=15) {
            0 => CLOCKED_KEY,
            1 | 2 => dice.pick(KEYS),
            _ => self.main_key,
        }
    }

    fn key_and_group(&self, dice: &mut Dice) -> String {
        format!("{} {}", self.key(dice), dice.favour(GROUPS))
    }

    fn new_id(&mut self, dice: &mut Dice) -> String {
        let (ms, seq) = self.ids.last().copied().unwrap_or((1, 0));
        let (ms, seq) = if dice.one_in(2) { (ms, seq + 1) } else { (ms + dice.number(1..=3), 0) };
        self.ids.push((ms, seq));
        if dice.one_in(3) { format!("{ms}-*") } else { format!("{ms}-{seq}") }
    }

    /// An index into the ids used so far, most often a recent one.
    fn index(&self, dice: &mut Dice) -> usize {
        let reach = dice.pick(&[4, 12, self.ids.len()]);
        self.ids.len().saturating_sub(dice.number(0..=reach))
    }

    fn id_at(&self, index: usize) -> String {
        let beyond = (self.ids.last().map_or(0, |(ms, _)| ms + 1), 0);
        let (ms, seq) = self.ids.get(index).copied().unwrap_or(beyond);
        if seq == 0 && ms % 2 == 0 { ms.to_string() } else { format!("{ms}-{seq}") }
    }

    fn id(&self, dice: &mut Dice) -> String {
        if dice.one_in(40) { FUTURE_ID.to_owned() } else { self.id_at(self.index(dice)) }
    }

    fn id_or(&self, dice: &mut Dice, special: &[&str]) -> String {
        if dice.one_in(3) { self.id(dice) } else { dice.favour(special).to_owned() }
    }

    fn bound(&self, dice: &mut Dice, extreme: &str) -> String {
        if dice.one_in(6) { format!("({}", self.id(dice)) } else { self.id_or(dice, &[extreme]) }
    }

    /// Ids in any order, or a long stretch with gaps.
    fn id_list(&self, dice: &mut Dice) -> Vec<String> {
        if dice.one_in(5) {
            let stretch = (self.index(dice)..).step_by(dice.number(1..=3));
            return stretch.take(dice.number(1..=60)).map(|index| self.id_at(index)).collect();
        }
        (0..dice.number(1..=4)).map(|_| self.id(dice)).collect()
    }

    fn counted_ids(&self, dice: &mut Dice) -> String {
        let ids = self.id_list(dice);
        format!("IDS {} {}", ids.len(), ids.join(" "))
    }

    /// `MAXLEN` or `MINID`, and the value that goes with it.
    fn threshold(&self, dice: &mut Dice) -> (&'static str, String) {
        if dice.one_in(2) {
            return ("MINID", self.id(dice));
        }
        ("MAXLEN", dice.pick(&[0, 1, 3, 8, 20, 60, 150]).to_string())
    }

    fn exact_trim(&self, dice: &mut Dice) -> String {
        let (kind, value) = self.threshold(dice);
        format!("{kind}{} {value}{}", dice.maybe(4, &["="]), dice.maybe(2, REFERENCES))
    }

    /// Enough entries to fill several chunks and several pages of a pending list.
    fn burst(&mut self, dice: &mut Dice) -> Step {
        let (key, padding) = (self.key(dice), dice.pick(&[1, 1, 150]));
        let commands = (0..dice.number(20..=300))
            .map(|number| words(&format!("XADD {key} {} n {number:0padding$}", self.new_id(dice))));
        Step { commands: commands.collect(), ..Step::exact(Command::new()) }
    }

    /// How much `~` removes is each server's choice, so an exact trim follows it.
    fn approximate_trim(&self, dice: &mut Dice) -> Step {
        let (key, (kind, value)) = (self.key(dice), self.threshold(dice));
        let limit = dice.maybe(2, &["LIMIT 0", "LIMIT 5", "LIMIT 120"]);
        let references = dice.maybe(2, REFERENCES);
        let commands = vec![
            words(&format!("XTRIM {key} {kind} ~ {value}{limit}{references}")),
            words(&format!("XTRIM {key} {kind} {value}{references}")),
        ];
        Step { commands, view: view::total_trimmed }
    }
}
