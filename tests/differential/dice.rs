//! Seeded choices.

use std::ops::RangeInclusive;

use crate::case::Command;

/// Words that are wrong almost anywhere, or right only by a hair.
const ODD_WORDS: &[&str] = &[
    "",
    "nonsense",
    "0",
    "1",
    "-1",
    "-2",
    "01",
    "+1",
    "1.5",
    "9223372036854775807",
    "9223372036854775808",
    "line\r\nbreak",
];

pub struct Dice(fastrand::Rng);

impl Dice {
    pub fn new(seed: u64) -> Self {
        Self(fastrand::Rng::with_seed(seed))
    }

    pub fn number(&mut self, range: RangeInclusive<usize>) -> usize {
        self.0.usize(range)
    }

    pub fn one_in(&mut self, times: usize) -> bool {
        self.0.usize(..times) == 0
    }

    pub fn pick<T: Clone>(&mut self, choices: &[T]) -> T {
        choices[self.0.usize(..choices.len())].clone()
    }

    /// As [`Self::pick`], but most often the first, so that commands meet on the same things.
    pub fn favour<T: Clone>(&mut self, choices: &[T]) -> T {
        if self.one_in(3) { self.pick(choices) } else { choices[0].clone() }
    }

    /// The index of one of `weights`.
    pub fn weighted(&mut self, mut weights: impl Iterator<Item = u32> + Clone) -> usize {
        let mut roll = self.0.u32(..weights.clone().sum::<u32>());
        let index = weights.position(|weight| roll.checked_sub(weight).map(|r| roll = r).is_none());
        index.expect("the roll is below the sum")
    }

    /// One time in `times`, one of `choices` after a space. Otherwise nothing.
    pub fn maybe(&mut self, times: usize, choices: &[&str]) -> String {
        if self.one_in(times) { format!(" {}", self.pick(choices)) } else { String::new() }
    }

    /// Makes a mistake in a command's arguments, perhaps with one of the family's `vocabulary`.
    pub fn garble(&mut self, command: &mut Command, vocabulary: &[&str]) {
        let words = self.pick(&[ODD_WORDS, vocabulary]);
        let word = self.pick(words).to_owned();
        if command.len() == 1 {
            return command.push(word);
        }
        let [here, there] = [(); 2].map(|()| self.number(1..=command.len() - 1));
        match self.number(0..=7) {
            0 => drop(command.remove(here)),
            1 => command.truncate(here),
            2 => command.swap(here, there),
            3 => command.insert(here, word),
            4 => command.push(word),
            5 => command.extend_from_within(here..),
            _ => command[here] = word,
        }
    }
}
