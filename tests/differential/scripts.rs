//! Scripts and functions: their calls, their conversions, and the libraries that raftmq has written anew.

use crate::case::{Family, Step, words};
use crate::dice::Dice;
use crate::keys::KEYS;

const SCALARS: &[&str] = &[
    "0",
    "-1",
    "200",
    "-70000",
    "2^32",
    "2^53",
    "1.5",
    "0.1",
    "1/3",
    "1e-7",
    "1e15",
    "true",
    "false",
    "''",
    "'12'",
    r"'a/b\n\200'",
    "('x'):rep(40)",
];
const NUMBERS: &[&str] = &["0", "1", "-1", "5", "33", "255", "2^31", "2^40 + 3", "1.5", "'7'"];
const JSON_PIECES: &[&str] = &[
    "[",
    "]",
    "{",
    "}",
    ",",
    ":",
    " ",
    r#""a""#,
    r#""\u00e9\n""#,
    r#""\ud800""#,
    "\"",
    "1",
    "-",
    "0.5",
    "1e3",
    "true",
    "null",
    "[1,2]",
    r#"{"a":[]}"#,
];
const PATTERN_PIECES: &[&str] = &[
    "a", "b", ".", "%a", "%D", "%s", "[ab]", "[^a-c]", "[]%d]", "*", "+", "-", "?", "(a*)", "(.-)",
    "()", "%1", "%b()", "%f[%w]", "^", "$", "%(",
];
const TEXT_PIECES: &[&str] = &["a", "b", "ab", "c", "1", " ", "(", ")", "]", "^"];
const FORMAT_PIECES: &[&str] = &["b", "B", "h", "I2", "i", "l", "d", "f", "x", ">", "<", "!4"];
const CALLS: &[&str] = &[
    "'RPUSH', KEYS[1], 1.5, 'x'",
    "'LPOP', KEYS[1]",
    "'LRANGE', KEYS[1], 0, -1",
    "'BLPOP', KEYS[1], 0",
    "'ZADD', KEYS[1], 0.25, 'x'",
    "'ZRANGE', KEYS[1], 0, -1, 'WITHSCORES'",
    "'ZSCORE', KEYS[1], 'x'",
    "'TYPE', KEYS[1]",
    "'DEL', KEYS[1]",
    "'SELECT', 1",
    "'PING'",
    "'LLEN'",
    "'NOSUCH'",
    "'MULTI'",
];

pub struct Scripts;

impl Family for Scripts {
    fn step(&mut self, dice: &mut Dice) -> Step {
        let (script, arguments) = match dice.number(0..=7) {
            0..=2 => (calls(dice), Vec::new()),
            3 => (conversion(dice), Vec::new()),
            4 => {
                let script = "return cjson.encode(cjson.decode(ARGV[1]))";
                (script.to_owned(), vec![joined(dice, JSON_PIECES, 4)])
            }
            5 => (numbers(dice), Vec::new()),
            _ => {
                (pattern(dice), vec![joined(dice, TEXT_PIECES, 8), joined(dice, PATTERN_PIECES, 4)])
            }
        };
        let (name, key) = (dice.favour(&["EVAL", "EVAL_RO"]), dice.pick(KEYS));
        let rest = [vec!["1".to_owned(), key.to_owned()], arguments].concat();
        Step::exact([words(name), vec![script], rest].concat())
    }
}

/// The libraries' functions have few names, so that they collide.
pub struct Functions;

impl Family for Functions {
    fn step(&mut self, dice: &mut Dice) -> Step {
        let (library, function) =
            (dice.favour(&["jobs", "Jobs"]), dice.favour(&["take", "TAKE", "put"]));
        Step::exact(match dice.number(0..=9) {
            0..=2 => {
                let flags =
                    dice.pick(&["", "'no-writes'", "'allow-oom', 'no-cluster'", "'nonsense'"]);
                let source = format!(
                    "#!lua name={library}\nredis.register_function{{function_name = '{function}', \
                     flags = {{{flags}}}, callback = function(KEYS) {} end}}",
                    calls(dice)
                );
                [words(dice.favour(&["FUNCTION LOAD REPLACE", "FUNCTION LOAD"])), vec![source]]
                    .concat()
            }
            3 => words(&format!("FUNCTION DELETE {library}")),
            // Several libraries are listed in no particular order.
            4 => words(dice.pick(&[
                "FUNCTION STATS",
                "FUNCTION FLUSH",
                "FUNCTION LIST LIBRARYNAME x",
            ])),
            _ => {
                let (name, keys) =
                    (dice.favour(&["FCALL", "FCALL_RO"]), dice.favour(&["1", "2", "-1", "x"]));
                words(&format!("{name} {function} {keys} {}", dice.pick(KEYS)))
            }
        })
    }
}

fn calls(dice: &mut Dice) -> String {
    let protocol = dice.pick(&[2, 3]);
    let mut call = || format!("redis.{}({})", dice.pick(&["call", "pcall"]), dice.pick(CALLS));
    format!("redis.setresp({protocol}) return {{{}, {}, {}}}", call(), call(), call())
}

fn conversion(dice: &mut Dice) -> String {
    let through = ["", "cjson.encode", "cmsgpack.pack"];
    format!("return {}({})", dice.pick(&through), value(dice, 3))
}

/// A table has at most one named field, since the order of several is not defined.
fn value(dice: &mut Dice, depth: usize) -> String {
    match dice.number(0..=depth.min(1) * 3) {
        0 => dice.pick(SCALARS).to_owned(),
        1 => format!("{{{} = {}}}", dice.pick(&["ok", "a", "[2]", "[20]"]), value(dice, depth - 1)),
        _ => {
            let items: Vec<_> = (0..dice.number(0..=3)).map(|_| value(dice, depth - 1)).collect();
            format!("{{{}}}", items.join(", "))
        }
    }
}

fn numbers(dice: &mut Dice) -> String {
    let [a, b, c] = [(); 3].map(|()| dice.pick(NUMBERS));
    if dice.one_in(2) {
        let names = ["band", "bxor", "bswap", "lshift", "rshift", "arshift", "ror", "tohex"];
        return format!("return bit.{}({a}, {b})", dice.pick(&names));
    }
    let format = joined(dice, FORMAT_PIECES, 3);
    format!(
        "local packed = struct.pack('{format}', {a}, {b}, {c}) \
         return {{packed, struct.size('{format}'), struct.unpack('{format}', packed)}}"
    )
}

fn pattern(dice: &mut Dice) -> String {
    let scripts = [
        "return {string.find(ARGV[1], ARGV[2])}",
        "return {string.match(ARGV[1], ARGV[2], -4)}",
        "return {string.gsub(ARGV[1], ARGV[2], '<%0%1>')}",
        "return {string.gsub(ARGV[1], ARGV[2], {a = 'A', b = false, 1}, 3)}",
        "return {string.gsub(ARGV[1], ARGV[2], function(a, b) return b end)}",
        "local t = {} for a in string.gmatch(ARGV[1], ARGV[2]) do t[#t + 1] = a end return t",
    ];
    dice.pick(&scripts).to_owned()
}

fn joined(dice: &mut Dice, pieces: &[&str], most: usize) -> String {
    (0..dice.number(1..=most)).map(|_| dice.pick(pieces)).collect()
}
