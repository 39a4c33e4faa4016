//! Commands on keys of any type, and on databases.

use crate::case::{Family, Step, words};
use crate::dice::Dice;

/// All families use these names, so that they run into each other's keys.
pub const KEYS: &[&str] = &["orders", "ключ", "", "nul\0key"];

pub struct Keys;

impl Family for Keys {
    fn step(&mut self, dice: &mut Dice) -> Step {
        let (key, other) = (dice.pick(KEYS), dice.pick(KEYS));
        let mut command = words(&match dice.weighted([3, 4, 4, 4, 3, 1].into_iter()) {
            0 => format!("{} {key}{}", dice.pick(&["DEL", "UNLINK"]), dice.maybe(3, KEYS)),
            1 => format!("EXISTS {key} {other}"),
            2 => format!("TYPE {key}"),
            3 => "DBSIZE".to_owned(),
            4 => format!("SELECT {}", dice.favour(&["0", "1", "15", "16"])),
            _ => {
                dice.pick(&["FLUSHDB", "FLUSHALL"]).to_owned() + &dice.maybe(2, &["ASYNC", "sync"])
            }
        });
        if dice.one_in(6) {
            dice.garble(&mut command, &["ASYNC", "SYNC"]);
        }
        Step::exact(command)
    }
}
