//! The two ends of a list, so that each operation is written once for both.

use crate::command::args::is_keyword;
use crate::error::{Error, Result};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum End {
    /// The head, where index 0 is.
    Left,
    Right,
}

impl End {
    pub(super) fn parse(word: &[u8]) -> Result<Self> {
        match word {
            _ if is_keyword(word, "LEFT") => Ok(Self::Left),
            _ if is_keyword(word, "RIGHT") => Ok(Self::Right),
            _ => Err(Error::syntax()),
        }
    }

    pub(super) fn opposite(self) -> Self {
        match self {
            Self::Left => Self::Right,
            Self::Right => Self::Left,
        }
    }

    pub(super) fn push_event(self) -> &'static str {
        if self == Self::Left { "lpush" } else { "rpush" }
    }

    pub(super) fn pop_event(self) -> &'static str {
        if self == Self::Left { "lpop" } else { "rpop" }
    }

    /// Goes through `items`, starting at this end.
    pub(super) fn inwards<I>(self, items: I) -> impl Iterator<Item = I::Item>
    where
        I: IntoIterator<IntoIter: DoubleEndedIterator>,
    {
        let mut items = items.into_iter();
        std::iter::from_fn(move || match self {
            Self::Left => items.next(),
            Self::Right => items.next_back(),
        })
    }

    pub(super) fn outermost<T>(self, items: &[T]) -> Option<&T> {
        self.inwards(items).next()
    }

    pub(super) fn outermost_mut<T>(self, items: &mut [T]) -> Option<&mut T> {
        self.inwards(items).next()
    }

    pub(super) fn push<T>(self, items: &mut Vec<T>, item: T) {
        match self {
            Self::Left => items.insert(0, item),
            Self::Right => items.push(item),
        }
    }

    pub(super) fn pop<T>(self, items: &mut Vec<T>) -> Option<T> {
        match self {
            Self::Left => (!items.is_empty()).then(|| items.remove(0)),
            Self::Right => items.pop(),
        }
    }
}
