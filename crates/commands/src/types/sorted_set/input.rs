//! What a union, an intersection or a difference reads.

use store::Txn;

use super::index::Entry;
use super::score::Score;
use super::selection::Scored;
use super::set::SortedSet;
use crate::command::Context;
use crate::error::Result;
use crate::keyspace::{self, Kind};
use crate::types::member::Handle;
use crate::types::set::Set;

/// One of the keys to combine.
pub(super) struct Input<'k> {
    /// A key that does not exist counts as empty.
    pub source: Option<Source<'k>>,
    pub weight: f64,
}

pub(super) enum Source<'k> {
    Sorted(SortedSet<'k>),
    /// Each of its members has a score of one.
    Plain(Set<'k>),
}

impl<'k> Input<'k> {
    pub fn open(ctx: &mut Context, key: &'k [u8]) -> Result<Self> {
        let source = match keyspace::kind_of(ctx, key)? {
            Some(Kind::Set) => Set::open(ctx, key)?.map(Source::Plain),
            _ => SortedSet::open(ctx, key)?.map(Source::Sorted),
        };
        Ok(Self { source, weight: 1.0 })
    }

    pub fn len(&self) -> u64 {
        match &self.source {
            Some(Source::Sorted(set)) => set.len(),
            Some(Source::Plain(set)) => set.len(),
            None => 0,
        }
    }

    pub fn score(&self, txn: &Txn, member: &Handle) -> Result<Option<Score>> {
        match &self.source {
            Some(Source::Sorted(set)) => set.score(txn, member),
            Some(Source::Plain(set)) => Ok(set.contains(txn, member)?.then_some(Score::ONE)),
            None => Ok(None),
        }
    }
}

impl Source<'_> {
    pub fn entries<'a>(&'a self, txn: &'a Txn<'a>) -> Box<dyn Iterator<Item = Result<Entry>> + 'a> {
        match self {
            Self::Sorted(set) => Box::new(set.entries(txn)),
            Self::Plain(set) => {
                Box::new(set.handles(txn).map(|it| Ok(Entry { score: Score::ONE, handle: it? })))
            }
        }
    }

    pub fn load(&self, txn: &Txn, entry: &Entry) -> Result<Scored> {
        match self {
            Self::Sorted(set) => set.load(txn, entry),
            Self::Plain(set) => {
                Ok(Scored { score: entry.score, member: set.load(txn, &entry.handle)? })
            }
        }
    }
}
