//! Sorted-set commands.
//!
//! A lexical range has a meaning only among equal scores, so those go to a key of their own.

use testkit::{Redis, Value, ValueExt};

use crate::case::{Command, Family, Step, words};
use crate::dice::Dice;
use crate::keys::KEYS;

/// The key whose scores are all zero.
const LEXICAL_KEY: &str = "lexical";
const MEMBERS: &[&str] = &["a", "b", "c", "", "a\0", "ab", "ü", "10", "9"];
#[rustfmt::skip]
const ODD_SCORES: &[&str] = &[
    "inf", "-inf", "+Infinity", "-0", "0.1", "-2.5", "1e17", "1e23", "1.7976931348623157e308",
    "5e-324", "0x1.8p1", "1798675200.123456", ".5", "3.",
];
#[rustfmt::skip]
const VOCABULARY: &[&str] = &[
    "nan", "1e400", "1e-400", "0x", " 1", "1 ", "1\0", "(", "((1", "[", "-", "+", "-\0", "inf",
    "AGGREGATE", "BYSCORE", "CH", "COUNT", "GT", "INCR", "LIMIT", "LT", "MATCH", "MAX", "MIN",
    "NOVALUES", "NX", "REV", "WEIGHTS", "WITHSCORE", "WITHSCORES", "XX",
];

pub struct SortedSets;

impl Family for SortedSets {
    fn step(&mut self, dice: &mut Dice) -> Step {
        match dice.weighted([60, 12, 3, 3, 3, 3].into_iter()) {
            0 => step(garbled(by_score, dice), with_unsigned_zeros),
            1 => lexical(dice),
            2 => burst(dice),
            3 => step(words(&blocking(dice)), with_unsigned_zeros),
            4 => step(garbled(random_members, dice), shape),
            _ => scan(dice),
        }
    }
}

fn step(command: Command, view: fn(&[Command], Vec<Value>) -> Vec<Value>) -> Step {
    Step { view, ..Step::exact(command) }
}

fn garbled(generate: fn(&mut Dice) -> String, dice: &mut Dice) -> Command {
    let mut command = words(&generate(dice));
    while dice.one_in(7) {
        dice.garble(&mut command, VOCABULARY);
    }
    command
}

fn by_score(dice: &mut Dice) -> String {
    let (key, member) = (key(dice), member(dice));
    let with_scores = dice.maybe(2, &["WITHSCORES", "withscores"]);
    let [start, stop] =
        [(); 2].map(|()| dice.pick(&[0, 0, 1, 2, 5, 70, -1, -1, -2, -70, i64::MIN]));
    let [min, max] = [(); 2].map(|()| dice.pick(&["", "", "("]).to_owned() + &score(dice));
    let (limit, rev) = (limit(dice), dice.maybe(2, &["REV"]));
    match dice.weighted([16, 3, 4, 3, 4, 6, 3, 3, 3, 3, 2, 8, 2].into_iter()) {
        0 => {
            let options = [&["NX", "XX"][..], &["GT", "lt"], &["CH"], &["INCR"]];
            let options = options.map(|choices| dice.maybe(5, choices)).concat();
            let pairs = some(dice, |dice| format!("{} {}", score(dice), self::member(dice)));
            format!("ZADD {key}{options} {}", pairs.join(" "))
        }
        1 => format!("ZINCRBY {key} {} {member}", score(dice)),
        2 => match dice.number(0..=3) {
            0 => format!("ZCARD {key}"),
            1 => format!("ZSCORE {key} {member}"),
            2 => format!("ZMSCORE {key} {}", some(dice, self::member).join(" ")),
            _ => format!("ZCOUNT {key} {min} {max}"),
        },
        3 => {
            let name = dice.pick(&["ZRANK", "ZREVRANK"]);
            format!("{name} {key} {member}{}", dice.maybe(2, &["WITHSCORE"]))
        }
        4 if dice.one_in(3) => format!("ZREVRANGE {key} {start} {stop}{with_scores}"),
        4 => format!("ZRANGE {key} {start} {stop}{rev}{with_scores}"),
        5 if dice.one_in(2) => format!("ZRANGE {key} {min} {max} BYSCORE{rev}{limit}{with_scores}"),
        5 => {
            let name = dice.pick(&["ZRANGEBYSCORE", "ZREVRANGEBYSCORE"]);
            format!("{name} {key} {min} {max}{with_scores}{limit}")
        }
        6 => {
            let range = [format!("{start} {stop}"), format!("{min} {max} BYSCORE{limit}")];
            format!("ZRANGESTORE {} {key} {}{rev}", dice.pick(KEYS), dice.pick(&range))
        }
        7 => format!("ZREM {key} {}", some(dice, self::member).join(" ")),
        8 if dice.one_in(2) => format!("ZREMRANGEBYRANK {key} {start} {stop}"),
        8 => format!("ZREMRANGEBYSCORE {key} {min} {max}"),
        9 => {
            let name = dice.pick(&["ZPOPMIN", "ZPOPMAX"]);
            format!("{name} {key}{}", dice.maybe(2, &["0", "1", "3", "50"]))
        }
        10 => format!("ZMPOP {}", multi_pop(dice)),
        11 => combination(dice, &with_scores),
        _ => {
            let limit = dice.maybe(2, &["LIMIT 0", "LIMIT 2"]);
            format!("ZINTERCARD {}{limit}", counted(&some(dice, self::key)))
        }
    }
}

fn combination(dice: &mut Dice, with_scores: &str) -> String {
    let (name, keys) = (dice.pick(&["ZUNION", "ZINTER", "ZDIFF"]), some(dice, key));
    let mut inputs = counted(&keys);
    if name != "ZDIFF" {
        if dice.one_in(2) {
            let weights: Vec<_> = keys.iter().map(|_| score(dice)).collect();
            inputs += &format!(" WEIGHTS {}", weights.join(" "));
        }
        if dice.one_in(2) {
            inputs += &format!(" AGGREGATE {}", dice.pick(&["SUM", "MIN", "max", "COUNT"]));
        }
    }
    if dice.one_in(2) {
        format!("{name}STORE {} {inputs}", dice.pick(KEYS))
    } else {
        format!("{name} {inputs}{with_scores}")
    }
}

fn lexical(dice: &mut Dice) -> Step {
    let [min, max] = [(); 2].map(|()| match dice.pick(&["-", "+", "[", "[", "(", "("]) {
        end @ ("-" | "+") => end.to_owned(),
        bracket => bracket.to_owned() + &member(dice),
    });
    let (range, limit) = (format!("{LEXICAL_KEY} {min} {max}"), limit(dice));
    let rev = dice.maybe(2, &["REV"]);
    let mut command = words(&match dice.number(0..=7) {
        0 | 1 => {
            let pairs: String = (0..12).map(|_| format!(" 0 {}", member(dice))).collect();
            return Step::exact(words(&format!("ZADD {LEXICAL_KEY}{pairs}")));
        }
        2 => format!("ZLEXCOUNT {range}"),
        3 => format!("ZREMRANGEBYLEX {range}"),
        4 => format!("ZRANGEBYLEX {range}{limit}"),
        5 => format!("ZREVRANGEBYLEX {range}{limit}"),
        6 => format!("ZRANGE {range} BYLEX{rev}{limit}"),
        _ => format!("ZRANGESTORE {} {range} BYLEX{rev}{limit}", dice.pick(KEYS)),
    });
    let mut garbled = command.clone();
    dice.garble(&mut garbled, VOCABULARY);
    if dice.one_in(5) && garbled.get(..3) == command.get(..3) {
        command = garbled;
    }
    Step::exact(command)
}

/// Enough members for several pages.
fn burst(dice: &mut Dice) -> Step {
    let pair = |_| format!(" {} m{}", dice.number(0..=9), dice.number(0..=400));
    let pairs: String = (0..200).map(pair).collect();
    Step::exact(words(&format!("ZADD {}{pairs}", key(dice))))
}

/// These are not garbled, which could make one wait for ever.
fn blocking(dice: &mut Dice) -> String {
    let timeout = dice.favour(&["0.001", "-1", "soon", "inf"]);
    match dice.pick(&["BZPOPMIN", "BZPOPMAX", "BZMPOP"]) {
        "BZMPOP" => format!("BZMPOP {timeout} {}", multi_pop(dice)),
        name => format!("{name} {} {timeout}", some(dice, key).join(" ")),
    }
}

fn multi_pop(dice: &mut Dice) -> String {
    let (keys, end) = (counted(&some(dice, key)), dice.pick(&["MIN", "max", "MIN", "LEFT"]));
    format!("{keys} {end}{}", dice.maybe(2, &["COUNT 1", "COUNT 3", "COUNT 0"]))
}

fn random_members(dice: &mut Dice) -> String {
    let counts = ["0", "3", "-3", "500", "2 WITHSCORES", "-20 WITHSCORES"];
    let count = if dice.one_in(5) { String::new() } else { dice.maybe(1, &counts) };
    format!("ZRANDMEMBER {}{count}", key(dice))
}

fn scan(dice: &mut Dice) -> Step {
    let options = dice.maybe(2, &["MATCH a*", "MATCH m1?", "COUNT 0", "NOVALUES", "TYPE zset"]);
    let cursor = dice.favour(&["0", "0", "first"]);
    step(words(&format!("ZSCAN {} {cursor} COUNT 10000{options}", key(dice))), in_any_order)
}

fn key(dice: &mut Dice) -> String {
    let own = dice.pick(&["delayed", "ranked"]);
    if dice.one_in(3) { dice.pick(KEYS) } else { own }.to_owned()
}

fn member(dice: &mut Dice) -> String {
    match dice.number(0..=9) {
        0 => format!("m{}", dice.number(0..=400)),
        // On both sides of the lengths at which a member is stored differently.
        1 => "x".repeat(dice.pick(&[63, 64, 94, 95, 200])) + dice.pick(MEMBERS),
        _ => dice.pick(MEMBERS).to_owned(),
    }
}

fn score(dice: &mut Dice) -> String {
    if dice.one_in(4) { dice.pick(ODD_SCORES).to_owned() } else { dice.number(0..=9).to_string() }
}

fn limit(dice: &mut Dice) -> String {
    dice.maybe(
        2,
        &["LIMIT 0 1", "LIMIT 1 3", "LIMIT 2 -1", "LIMIT -1 2", "LIMIT 0 0", "LIMIT 40 9"],
    )
}

fn some(dice: &mut Dice, generate: impl Fn(&mut Dice) -> String) -> Vec<String> {
    (0..dice.number(1..=3)).map(|_| generate(dice)).collect()
}

fn counted(keys: &[String]) -> String {
    format!("{} {}", keys.len(), keys.join(" "))
}

/// Redis keeps a zero's sign in a large set and drops it in a small one.
pub fn with_unsigned_zeros(_: &[Command], replies: Vec<Value>) -> Vec<Value> {
    let unsigned = |value| match value {
        Value::Bulk(text) if text == b"-0" => Value::Bulk(b"0".into()),
        Value::Double(text) if text == b"-0" => Value::Double(b"0".into()),
        Value::Array(items) => Value::Array(with_unsigned_zeros(&[], items)),
        other => other,
    };
    replies.into_iter().map(unsigned).collect()
}

/// Everything but the members and scores themselves.
fn shape(_: &[Command], replies: Vec<Value>) -> Vec<Value> {
    let blank = |value| match value {
        Value::Bulk(_) => Value::Bulk(Vec::new()),
        Value::Double(_) => Value::Double(Vec::new()),
        Value::Array(items) => Value::Array(shape(&[], items)),
        other => other,
    };
    replies.into_iter().map(blank).collect()
}

/// A scan of a large set in Redis also spells scores with 17 digits.
fn in_any_order(_: &[Command], replies: Vec<Value>) -> Vec<Value> {
    let Value::Array(page) = &replies[0] else { return replies };
    let pair = |pair: &[Value]| {
        let score: f64 = pair[1].text().parse().expect("a score is a number");
        Value::Array(vec![pair[0].clone(), Value::Double((score + 0.0).to_string().into())])
    };
    let mut pairs: Vec<_> = page[1].items().chunks(2).map(pair).collect();
    pairs.sort();
    vec![page[0].clone(), Value::Array(pairs)]
}

#[test]
fn scores_are_read_and_printed_as_redis_does() {
    let (redis, mut random) = (Redis::start(), fastrand::Rng::with_seed(0));
    let mut texts: Vec<_> = (-1074..=1023).map(|power| format!("0x1p{power}")).collect();
    for _ in 0..20_000 {
        let digits = random.u64(..) >> random.u32(..64);
        texts.extend([
            format!("{:e}", f64::from_bits(random.u64(..))),
            format!("{}{digits}e{}", ["", "-"][random.usize(..2)], random.i32(-30..=15)),
            format!("0x{digits:x}.{:x}p{}", random.u32(..), random.i32(-1100..=1000)),
        ]);
    }
    texts.sort();
    texts.dedup();
    let mut client = redis.client();
    for texts in texts.chunks(1000) {
        let commands: Vec<_> = texts.iter().map(|text| ["ZINCRBY", "z", text, text]).collect();
        for (text, reply) in texts.iter().zip(client.pipeline(&commands)) {
            let expected = (!matches!(reply, Value::Error(_))).then(|| reply.text().to_owned());
            let printed = resp::parse_double(text.as_bytes()).map(resp::DoubleText::new);
            let printed = printed.map(|it| it.as_ref().escape_ascii().to_string());
            assert_eq!(printed, expected, "{text}");
        }
        client.run("DEL z");
    }
}
