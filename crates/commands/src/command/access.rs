//! The permissions that a command needs on its keys and channels.

use super::Keys;
use super::args::is_keyword;

/// It is what Redis asks for the same command. A write that returns none of the data needs only
/// the permission to write.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Access {
    /// It shows only a key's existence, type or size, so any pattern that matches the key will do.
    Metadata,
    Read,
    Write,
    ReadWrite,
    /// It writes, and also reads if this keyword is among its options, which begin at word 3.
    WriteAndReadIf(&'static str),
    /// It reads, and also writes if any of these keywords is among its words after the key.
    ReadAndWriteIf(&'static [&'static str]),
    /// It reads and writes the first key, and reads the others.
    Merge,
    /// It reads and writes the first key, and writes the second.
    Move,
    /// It reads the first key, and writes the others.
    SourceFirst,
    /// It writes the first key, and reads the others.
    DestinationFirst,
    /// It publishes to the channel in word 1. A read-only script may not call it.
    Publish,
    /// Its arguments are channels to subscribe to.
    Subscribe,
    /// Its arguments are patterns to subscribe to.
    SubscribeToPatterns,
    /// Its arguments are channels or patterns to leave, which any user may do.
    Unsubscribe,
}

/// What one key pattern of a user must permit.
#[derive(Clone, Copy)]
pub(super) struct Need {
    pub read: bool,
    pub write: bool,
}

const ANY: Need = Need { read: false, write: false };
const READ: Need = Need { read: true, write: false };
const WRITE: Need = Need { read: false, write: true };
const BOTH: Need = Need { read: true, write: true };

impl Access {
    /// The keys among a command's `words`, each with the permissions that it needs.
    pub(super) fn keys<'a>(self, positions: Keys, words: &[&'a [u8]]) -> Vec<(&'a [u8], Need)> {
        let has_option =
            |from, keyword| words.iter().skip(from).any(|word| is_keyword(word, keyword));
        let (first, others) = match self {
            Self::Metadata => (ANY, ANY),
            Self::ReadAndWriteIf(keywords) if keywords.iter().any(|it| has_option(2, it)) => {
                (BOTH, BOTH)
            }
            Self::Read | Self::ReadAndWriteIf(_) => (READ, READ),
            Self::Merge => (BOTH, READ),
            Self::WriteAndReadIf(keyword) if has_option(3, keyword) => (BOTH, BOTH),
            Self::Write | Self::WriteAndReadIf(_) => (WRITE, WRITE),
            Self::ReadWrite => (BOTH, BOTH),
            Self::Move => (BOTH, WRITE),
            Self::SourceFirst => (READ, WRITE),
            Self::DestinationFirst => (WRITE, READ),
            // `COMMAND` lists shard channels as keys, but key patterns do not apply to them.
            Self::Publish | Self::Subscribe | Self::SubscribeToPatterns | Self::Unsubscribe => {
                return Vec::new();
            }
        };
        let needs = [first].into_iter().chain(std::iter::repeat(others));
        positions.among(words).into_iter().zip(needs).collect()
    }

    /// The channels or patterns among a command's `words` that need a permission.
    pub(super) fn channels<'w, 'a>(self, words: &'w [&'a [u8]]) -> &'w [&'a [u8]] {
        let names = match self {
            Self::Publish => words.get(1..=1),
            Self::Subscribe | Self::SubscribeToPatterns => words.get(1..),
            _ => None,
        };
        names.unwrap_or_default()
    }
}
