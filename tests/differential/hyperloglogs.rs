//! HyperLogLogs, whose strings must be the same on both sides.

use crate::case::{Family, Step, words};
use crate::dice::Dice;
use crate::keys::KEYS;

/// No other family writes into these, since Redis reads a damaged one only as far as it needs to.
const SKETCHES: &[&str] = &["visitors", "buyers", "guests"];

pub struct HyperLogLogs;

impl Family for HyperLogLogs {
    fn step(&mut self, dice: &mut Dice) -> Step {
        let key = dice.favour(SKETCHES);
        let others = dice.maybe(2, SKETCHES) + &dice.maybe(3, SKETCHES) + &dice.maybe(8, KEYS);
        let line = match dice.number(0..=5) {
            0..=2 => {
                // The most make it dense.
                let (first, count) = (dice.number(0..=5000), dice.pick(&[0, 1, 1, 3, 40, 2500]));
                (first..first + count).fold(format!("PFADD {key}"), |it, n| it + &format!(" {n}"))
            }
            3 | 4 => format!("PFCOUNT {key}{others}"),
            _ => format!("PFMERGE {key}{others}"),
        };
        let commands = vec![words(&line), words(&format!("DIGEST {key}"))];
        Step { commands, view: |_, replies| replies }
    }
}
