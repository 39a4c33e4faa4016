//! One generator for each stream command. Each returns a valid command as a line of words.

use super::{CLOCKED_KEY, FUTURE_ID, GROUPS, REFERENCES, Streams};
use crate::dice::Dice;

const CONSUMERS: &[&str] = &["ann", "bob", "ann\0", "çé", ""];
const MIN_IDLE: &[&str] = &["0", "0", "1000000", "9000000"];

type Generator = fn(&mut Streams, &mut Dice) -> String;

/// Each with how often it is used.
pub const GENERATORS: &[(u32, Generator)] = &[
    (16, Streams::xadd),
    (5, Streams::xrange),
    (3, Streams::xread),
    (3, Streams::xtrim),
    (6, Streams::delete),
    (2, Streams::configure),
    (4, Streams::create_group),
    (4, Streams::xgroup),
    (14, Streams::xreadgroup),
    (6, Streams::xack),
    (4, Streams::xnack),
    (6, Streams::xclaim),
    (4, Streams::xautoclaim),
    (7, Streams::xpending),
    (12, Streams::xinfo),
];

impl Streams {
    fn xadd(&mut self, dice: &mut Dice) -> String {
        let key = self.key(dice);
        let mut options = dice.maybe(10, &["NOMKSTREAM"]);
        if dice.one_in(15) {
            options += &format!(" {}", self.exact_trim(dice));
        }
        let id = match key {
            CLOCKED_KEY if dice.one_in(30) => FUTURE_ID.to_owned(),
            CLOCKED_KEY => {
                let idmp =
                    ["IDMPAUTO p", "IDMPAUTO q", "IDMP p 1", "IDMP p 2", "IDMP p 3", "IDMP q 1"];
                options += &dice.maybe(2, &idmp);
                "*".to_owned()
            }
            _ if dice.one_in(15) => self.id_at(self.index(dice)),
            _ => self.new_id(dice),
        };
        let fields = match dice.number(0..=30) {
            0 => format!("large {}", "x".repeat(dice.number(4000..=5000))),
            1..10 => dice.pick(&["a 1 b 2", "b 2 a 1", "a 2 b 1", "a 1 a 1", " \r\n"]).to_owned(),
            _ => format!("n {}", dice.number(0..=99_999)),
        };
        format!("XADD {key}{options} {id} {fields}")
    }

    fn xrange(&mut self, dice: &mut Dice) -> String {
        let (key, start, end) = (self.key(dice), self.bound(dice, "-"), self.bound(dice, "+"));
        match dice.number(0..=4) {
            0 => format!("XLEN {key}"),
            1 | 2 => format!("XRANGE {key} {start} {end}{}", count(dice)),
            _ => format!("XREVRANGE {key} {end} {start}{}", count(dice)),
        }
    }

    /// The end of `XREAD` or `XREADGROUP`.
    fn sources(&self, dice: &mut Dice, special_ids: &[&str]) -> String {
        let streams = 0..dice.favour(&[1, 2, 3]);
        let keys: Vec<_> = streams.clone().map(|_| self.key(dice)).collect();
        let id = |_| {
            if dice.one_in(2) { special_ids[0].to_owned() } else { self.id_or(dice, special_ids) }
        };
        let ids: Vec<_> = streams.map(id).collect();
        let block = dice.maybe(12, &["BLOCK 1"]);
        format!("{}{block} STREAMS {} {}", count(dice), keys.join(" "), ids.join(" "))
    }

    fn xread(&mut self, dice: &mut Dice) -> String {
        let special_ids = dice.pick(&[["0", "$"], ["+", "$"]]);
        format!("XREAD{}", self.sources(dice, &special_ids))
    }

    fn xtrim(&mut self, dice: &mut Dice) -> String {
        format!("XTRIM {} {}", self.key(dice), self.exact_trim(dice))
    }

    fn delete(&mut self, dice: &mut Dice) -> String {
        let (references, ids) = (dice.maybe(1, REFERENCES), self.counted_ids(dice));
        match dice.number(0..=3) {
            0 => format!("XDEL {} {}", self.key(dice), self.id_list(dice).join(" ")),
            1 => format!("XDELEX {}{references} {ids}", self.key(dice)),
            _ => format!("XACKDEL {}{references} {ids}", self.key_and_group(dice)),
        }
    }

    fn configure(&mut self, dice: &mut Dice) -> String {
        let key = self.key(dice);
        if key == CLOCKED_KEY || dice.one_in(4) {
            let size = dice.maybe(1, &["IDMP-MAXSIZE 1", "IDMP-MAXSIZE 3", "IDMP-MAXSIZE 100"]);
            let duration = dice.maybe(3, &["IDMP-DURATION 100", "IDMP-DURATION 86400"]);
            return format!("XCFGSET {key}{size}{duration}");
        }
        let added = dice.maybe(3, &["ENTRIESADDED 0", "ENTRIESADDED 10", "ENTRIESADDED 5000"]);
        let deleted =
            dice.maybe(3, &[&format!("MAXDELETEDID {}", self.id_at(0)), "MAXDELETEDID 9"]);
        format!("XSETID {key} {}{added}{deleted}", self.id_at(self.index(dice)))
    }

    fn cursor(&self, dice: &mut Dice) -> String {
        let read = ["ENTRIESREAD 0", "ENTRIESREAD 3", "ENTRIESREAD 9000", "ENTRIESREAD -1"];
        self.id_or(dice, &["0", "$"]) + &dice.maybe(4, &read)
    }

    fn create_group(&mut self, dice: &mut Dice) -> String {
        let (target, cursor) = (self.key_and_group(dice), self.cursor(dice));
        format!("XGROUP CREATE {target} {cursor}{}", dice.maybe(2, &["MKSTREAM"]))
    }

    fn xgroup(&mut self, dice: &mut Dice) -> String {
        let (target, consumer) = (self.key_and_group(dice), dice.pick(CONSUMERS));
        match dice.number(0..=9) {
            0 => format!("XGROUP DESTROY {target}"),
            1 | 2 => format!("XGROUP CREATECONSUMER {target} {consumer}"),
            3 | 4 => format!("XGROUP DELCONSUMER {target} {consumer}"),
            5 | 6 => self.create_group(dice),
            _ => format!("XGROUP SETID {target} {}", self.cursor(dice)),
        }
    }

    fn xreadgroup(&mut self, dice: &mut Dice) -> String {
        if dice.one_in(8) {
            return self.create_group(dice);
        }
        let (group, consumer) = (dice.favour(GROUPS), dice.pick(CONSUMERS));
        let claim = format!("CLAIM {}", dice.pick(MIN_IDLE));
        let options = dice.maybe(4, &[&claim]) + &dice.maybe(8, &["NOACK"]);
        format!("XREADGROUP GROUP {group} {consumer}{options}{}", self.sources(dice, &[">", "0"]))
    }

    fn xack(&mut self, dice: &mut Dice) -> String {
        format!("XACK {} {}", self.key_and_group(dice), self.id_list(dice).join(" "))
    }

    fn xnack(&mut self, dice: &mut Dice) -> String {
        let (target, mode) = (self.key_and_group(dice), dice.pick(&["SILENT", "FAIL", "FATAL"]));
        let options = dice.maybe(5, &["RETRYCOUNT 0", "RETRYCOUNT 7"]) + &dice.maybe(4, &["FORCE"]);
        format!("XNACK {target} {mode} {}{options}", self.counted_ids(dice))
    }

    fn claimant(&self, dice: &mut Dice) -> String {
        format!("{} {} {}", self.key_and_group(dice), dice.pick(CONSUMERS), dice.pick(MIN_IDLE))
    }

    fn xclaim(&mut self, dice: &mut Dice) -> String {
        let times = ["IDLE 5000000", "IDLE 5000000", "IDLE -5", "TIME 0", "TIME 7", "TIME -7"];
        let options = [
            dice.maybe(2, &times),
            dice.maybe(5, &["RETRYCOUNT 0", "RETRYCOUNT 7", "RETRYCOUNT -1"]),
            dice.maybe(4, &["FORCE"]),
            dice.maybe(3, &["JUSTID"]),
            dice.maybe(10, &[&format!("LASTID {}", self.id_at(self.ids.len().saturating_sub(3)))]),
        ];
        format!(
            "XCLAIM {} {}{}",
            self.claimant(dice),
            self.id_list(dice).join(" "),
            options.concat()
        )
    }

    fn xautoclaim(&mut self, dice: &mut Dice) -> String {
        let (claimant, start) = (self.claimant(dice), self.bound(dice, "-"));
        format!("XAUTOCLAIM {claimant} {start}{}{}", count(dice), dice.maybe(3, &["JUSTID"]))
    }

    fn xpending(&mut self, dice: &mut Dice) -> String {
        let target = self.key_and_group(dice);
        if dice.one_in(3) {
            return format!("XPENDING {target}");
        }
        let idle = dice.maybe(4, &["IDLE 0", "IDLE 1000000", "IDLE 9000000"]);
        let (start, end) = (self.bound(dice, "-"), self.bound(dice, "+"));
        let (count, owner) = (dice.favour(&[1000, 3, 0]), dice.maybe(3, CONSUMERS));
        format!("XPENDING {target}{idle} {start} {end} {count}{owner}")
    }

    fn xinfo(&mut self, dice: &mut Dice) -> String {
        let key = self.key(dice);
        match dice.number(0..=5) {
            0 => format!("XINFO STREAM {key}"),
            1 | 2 => format!("XINFO STREAM {key} FULL{}", count(dice)),
            3 | 4 => format!("XINFO GROUPS {key}"),
            _ => format!("XINFO CONSUMERS {key} {}", dice.favour(GROUPS)),
        }
    }
}

fn count(dice: &mut Dice) -> String {
    dice.maybe(2, &["COUNT 1", "COUNT 2", "count 3", "COUNT 7", "COUNT 40", "COUNT 0"])
}
