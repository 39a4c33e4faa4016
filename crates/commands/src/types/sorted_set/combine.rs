//! Unions, intersections and differences.

use bytes::Bytes;
use foldhash::HashMap;
use store::Txn;

use super::index::Entry;
use super::input::{Input, Source};
use super::score::Score;
use super::selection::{Scored, gather};
use crate::error::Result;
use crate::types::selection::Budget;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Operation {
    Union,
    Intersection,
    /// The members of the first input that no other has, with their own scores.
    Difference,
}

/// How a member's weighted scores become one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Aggregate {
    Sum,
    Min,
    Max,
    /// The sum of the weights alone.
    Count,
}

impl Aggregate {
    /// NaN if one is zero and the other infinite.
    fn weigh(self, score: Score, weight: f64) -> f64 {
        if self == Self::Count { weight } else { score.value() * weight }
    }

    fn fold(self, total: Score, weighted: f64) -> Score {
        Score::or_zero(match self {
            Self::Sum | Self::Count => total.value() + weighted,
            Self::Min if weighted < total.value() => weighted,
            Self::Max if weighted > total.value() => weighted,
            Self::Min | Self::Max => total.value(),
        })
    }
}

pub(super) struct Combination<'k> {
    pub operation: Operation,
    pub inputs: Vec<Input<'k>>,
    pub aggregate: Aggregate,
}

impl Combination<'_> {
    /// The resulting members, in order.
    pub fn members(mut self, txn: &Txn) -> Result<Vec<Scored>> {
        self.put_smallest_first();
        let mut members = match (self.operation, self.first_set()) {
            (Operation::Union, _) => self.union(txn)?,
            (_, Some(first)) => {
                gather(txn, self.filter_first(txn, first).map(|it| first.load(txn, &it?)))?
            }
            (_, None) => Vec::new(),
        };
        members.sort_unstable();
        Ok(members)
    }

    /// How many members an intersection or a difference has, if that is at most `limit`.
    pub fn count(mut self, txn: &Txn, limit: usize) -> Result<u64> {
        self.put_smallest_first();
        let Some(first) = self.first_set() else { return Ok(0) };
        self.filter_first(txn, first)
            .take(limit)
            .try_fold(0, |count, entry| entry.map(|_| count + 1))
    }

    /// An intersection then visits the fewest members. It is also the order in which Redis adds
    /// scores up, which shows in their rounding.
    fn put_smallest_first(&mut self) {
        if self.operation != Operation::Difference {
            self.inputs.sort_by_key(Input::len);
        }
    }

    fn first_set(&self) -> Option<&Source<'_>> {
        self.inputs.first()?.source.as_ref()
    }

    fn union(&self, txn: &Txn) -> Result<Vec<Scored>> {
        let (mut totals, mut budget) = (HashMap::<Bytes, Score>::default(), Budget::default());
        for input in &self.inputs {
            let Some(set) = &input.source else { continue };
            for entry in set.entries(txn) {
                let Scored { score, member } = set.load(txn, &entry?)?;
                let weighted = Score::or_zero(self.aggregate.weigh(score, input.weight));
                if let Some(total) = totals.get_mut(&member) {
                    *total = self.aggregate.fold(*total, weighted.value());
                } else {
                    totals.insert(budget.keep(txn, &member)?, weighted);
                }
            }
        }
        Ok(totals.into_iter().map(|(member, score)| Scored { score, member }).collect())
    }

    /// The entries of the `first` input that belong in the result, with their scores there.
    fn filter_first<'a>(
        &'a self,
        txn: &'a Txn<'a>,
        first: &'a Source<'a>,
    ) -> impl Iterator<Item = Result<Entry>> {
        let keep = move |entry: Entry| {
            let score = match self.operation {
                Operation::Difference => self.score_if_in_no_other(txn, &entry)?,
                _ => self.score_if_in_all(txn, &entry)?,
            };
            Ok(score.map(|score| Entry { score, ..entry }))
        };
        first.entries(txn).filter_map(move |entry| entry.and_then(keep).transpose())
    }

    fn score_if_in_all(&self, txn: &Txn, entry: &Entry) -> Result<Option<Score>> {
        let mut total = Score::or_zero(self.aggregate.weigh(entry.score, self.inputs[0].weight));
        for input in &self.inputs[1..] {
            let Some(score) = input.score(txn, &entry.handle)? else { return Ok(None) };
            total = self.aggregate.fold(total, self.aggregate.weigh(score, input.weight));
        }
        Ok(Some(total))
    }

    fn score_if_in_no_other(&self, txn: &Txn, entry: &Entry) -> Result<Option<Score>> {
        for input in &self.inputs[1..] {
            if input.score(txn, &entry.handle)?.is_some() {
                return Ok(None);
            }
        }
        Ok(Some(entry.score))
    }
}
