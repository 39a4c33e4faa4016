//! Commands on the bits of strings.

use crate::case::{Family, Step, words};
use crate::dice::Dice;
use crate::keys::KEYS;

const VOCABULARY: &[&str] = &["BIT", "BYTE", "GET", "SET", "OVERFLOW", "FAIL", "u64", "i0", "#1"];
/// Some lie at the end of a string's header, or of its first chunk.
const OFFSETS: &[&str] = &["0", "1", "7", "8", "13", "100", "32765", "131070", "300000"];
const POSITIONS: &[&str] = &["0", "1", "3", "9", "-1", "-2", "-11", "-100000", "4096", "131072"];
const ENCODINGS: &[&str] = &["u8", "i8", "u1", "i5", "u16", "u63", "i64"];
/// None is near -2^63, which Redis saturates to a field's highest value.
const NUMBERS: &[&str] =
    &["1", "0", "-1", "127", "-129", "300", "9223372036854775807", "-4611686018427387904"];
const OPERATIONS: &[&str] = &["AND", "OR", "xor", "NOT", "DIFF", "DIFF1", "ANDOR", "ONE"];

const WEIGHTS: [u32; 6] = [5, 2, 3, 3, 3, 6];

pub struct Bitmaps;

impl Family for Bitmaps {
    fn step(&mut self, dice: &mut Dice) -> Step {
        let (key, bit) = (dice.favour(KEYS), dice.favour(&[1, 0]));
        let mut command = words(&match dice.weighted(WEIGHTS.into_iter()) {
            0 => format!("SETBIT {key} {} {bit}", dice.pick(OFFSETS)),
            1 => format!("GETBIT {key} {}", dice.pick(OFFSETS)),
            2 => format!("BITCOUNT {key}{}", range(dice)),
            3 => format!("BITPOS {key} {bit}{}", range(dice)),
            4 => {
                let (operation, first) = (dice.pick(OPERATIONS), dice.pick(KEYS));
                let others = dice.maybe(2, KEYS) + &dice.maybe(2, KEYS);
                format!("BITOP {operation} {key} {first}{others}")
            }
            _ => {
                let operations: String = (0..dice.number(0..=3)).map(|_| field(dice)).collect();
                format!("{} {key}{operations}", dice.favour(&["BITFIELD", "BITFIELD_RO"]))
            }
        });
        // A mistake may put a key's name anywhere, and BITOP would then write a key of another name.
        if command[0] != "BITOP" && dice.one_in(6) {
            dice.garble(&mut command, VOCABULARY);
        }
        Step {
            commands: vec![command, words(&format!("DIGEST {key}"))],
            view: |_, replies| replies,
        }
    }
}

fn range(dice: &mut Dice) -> String {
    let (first, last) = (dice.pick(POSITIONS), dice.pick(POSITIONS));
    match dice.number(0..=4) {
        0 => String::new(),
        1 => format!(" {first}"),
        _ => format!(" {first} {last}{}", dice.maybe(2, &["BIT", "bit", "BYTE"])),
    }
}

fn field(dice: &mut Dice) -> String {
    let overflow = dice.maybe(3, &["OVERFLOW SAT", "OVERFLOW fail", "OVERFLOW WRAP"]);
    let offsets = dice.favour(&[OFFSETS, &["#0", "#3"]]);
    let place = format!("{} {}", dice.pick(ENCODINGS), dice.pick(offsets));
    match dice.pick(&["GET", "SET", "INCRBY"]) {
        "GET" => format!("{overflow} GET {place}"),
        change => format!("{overflow} {change} {place} {}", dice.pick(NUMBERS)),
    }
}
