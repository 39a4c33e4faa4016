//! Where a command's keys are. The command's name is word 0.

use super::args::is_keyword;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Keys {
    None,
    At(usize),
    /// Words 1 and 2.
    Pair,
    /// Words 1 and 2, which `COMMAND` describes as one range, since both are used alike.
    Peers,
    /// Every other word from word 1, each followed by its value.
    WithValues,
    /// As many as word 1 says, after it, each followed by its value.
    CountedWithValues,
    /// This word and all that follow.
    From(usize),
    /// All between the name and the last word, which is a timeout.
    BeforeTimeout,
    /// As many as this word says, after it.
    Counted(usize),
    /// Word 1, and as many as word 2 says, after it.
    DestinationAndCounted,
    /// This word, and all that follow it as sources.
    DestinationAndRest(usize),
    /// For `SORT`: word 1, the keys that its patterns lead to, and if it `stores`, the word after
    /// the last `STORE`.
    Sorted {
        stores: bool,
    },
    /// The first half of what follows `STREAMS`, which is this word or a later one.
    Streams(usize),
    /// Word 1, and the value of this option, among options of one value each from word 3 on.
    FirstAndOption(&'static str),
}

impl Keys {
    /// The keys among a command's words.
    pub fn among<'a>(self, words: &[&'a [u8]]) -> Vec<&'a [u8]> {
        let from = |index: usize| words.get(index..).unwrap_or_default();
        let keys = match self {
            Keys::None => None,
            Keys::At(index) => words.get(index..=index),
            Keys::Pair | Keys::Peers => words.get(1..=2),
            Keys::WithValues => return from(1).iter().copied().step_by(2).collect(),
            Keys::CountedWithValues => {
                let pairs = from(1).split_first().and_then(|(count, rest)| {
                    rest.as_chunks().0.get(..usize::try_from(resp::parse_integer(count)?).ok()?)
                });
                return pairs.unwrap_or_default().iter().map(|[key, _]| *key).collect();
            }
            Keys::From(index) | Keys::DestinationAndRest(index) => Some(from(index)),
            Keys::BeforeTimeout => from(1).split_last().map(|(_, keys)| keys),
            Keys::Counted(index) => from(index).split_first().and_then(|(count, rest)| {
                rest.get(..usize::try_from(resp::parse_integer(count)?).ok()?)
            }),
            Keys::DestinationAndCounted => {
                return [Keys::At(1).among(words), Keys::Counted(2).among(words)].concat();
            }
            Keys::Sorted { stores } => {
                let destination = sort_destination(from(2)).filter(|_| stores);
                return words.get(1).copied().into_iter().chain(destination).collect();
            }
            Keys::FirstAndOption(keyword) => {
                let options = from(3).as_chunks().0.iter();
                let named = options.filter(|[word, _]| is_keyword(word, keyword));
                return words
                    .get(1)
                    .into_iter()
                    .chain(named.map(|[_, key]| key))
                    .copied()
                    .collect();
            }
            Keys::Streams(_) => after_streams(from(1)).map(|rest| &rest[..rest.len() / 2]),
        };
        keys.unwrap_or_default().to_vec()
    }

    /// Whether their positions depend on the other words.
    pub(crate) fn are_movable(self) -> bool {
        matches!(
            self,
            Keys::Counted(_)
                | Keys::CountedWithValues
                | Keys::DestinationAndCounted
                | Keys::FirstAndOption(_)
                | Keys::Sorted { .. }
                | Keys::Streams(_)
        )
    }
}

/// The words after `STREAMS`. The names of the group and the consumer are skipped, since they may
/// be spelled `STREAMS` too.
fn after_streams<'w, 'a>(mut options: &'w [&'a [u8]]) -> Option<&'w [&'a [u8]]> {
    loop {
        let (word, rest) = options.split_first()?;
        if is_keyword(word, "STREAMS") {
            return Some(rest);
        }
        options = if is_keyword(word, "GROUP") { rest.get(2..)? } else { rest };
    }
}

/// The word after the last `STORE`. The other options' values are skipped, since they may be
/// spelled `STORE` too.
fn sort_destination<'a>(mut options: &[&'a [u8]]) -> Option<&'a [u8]> {
    let mut destination = None;
    while let [word, rest @ ..] = options {
        let values = match word {
            _ if is_keyword(word, "LIMIT") => 2,
            _ if is_keyword(word, "BY") || is_keyword(word, "GET") => 1,
            _ if is_keyword(word, "STORE") => {
                destination = rest.first().copied().or(destination);
                1
            }
            _ => 0,
        };
        options = rest.get(values..).unwrap_or_default();
    }
    destination
}
