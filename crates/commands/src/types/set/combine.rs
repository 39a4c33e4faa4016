//! Unions, intersections and differences.

use bytes::Bytes;
use foldhash::fast::RandomState;
use indexmap::IndexSet;
use resp::parse_integer;
use store::Txn;

use super::Set;
use crate::command::Context;
use crate::error::Result;
use crate::types::member::Handle;
use crate::types::selection::Budget;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Operation {
    Union,
    Intersection,
    /// The members of the first set that no other has.
    Difference,
}

pub(super) struct Combination<'k> {
    operation: Operation,
    /// The sets that exist. It is empty if a missing key makes the result empty.
    sets: Vec<Set<'k>>,
}

impl<'k> Combination<'k> {
    /// Checks the type of every key, even once the result is known to be empty.
    pub fn open(ctx: &mut Context, operation: Operation, keys: &[&'k [u8]]) -> Result<Self> {
        ctx.reserve_keys(keys.len())?;
        let mut found: Vec<_> =
            keys.iter().map(|key| Set::open(ctx, key)).collect::<Result<_>>()?;
        if operation == Operation::Intersection {
            // The first set is the one whose members are visited.
            found.sort_by_key(|set| set.as_ref().map(Set::len));
        }
        if operation != Operation::Union && matches!(found.first(), Some(None)) {
            found.clear();
        }
        Ok(Self { operation, sets: found.into_iter().flatten().collect() })
    }

    pub fn members(&self, txn: &Txn) -> Result<Vec<Bytes>> {
        let Some(first) = self.sets.first() else { return Ok(Vec::new()) };
        if self.operation == Operation::Union {
            return self.union(txn);
        }
        let mut budget = Budget::default();
        self.filter_first(txn, first)
            .map(|handle| budget.keep(txn, &first.load(txn, &handle?)?))
            .collect()
    }

    /// How many members an intersection or a difference has, if that is at most `limit`.
    pub fn count(&self, txn: &Txn, limit: usize) -> Result<u64> {
        let Some(first) = self.sets.first() else { return Ok(0) };
        self.filter_first(txn, first)
            .take(limit)
            .try_fold(0, |count, handle| handle.map(|_| count + 1))
    }

    fn union(&self, txn: &Txn) -> Result<Vec<Bytes>> {
        let mut members = IndexSet::<Bytes, RandomState>::default();
        let mut budget = Budget::default();
        for member in self.sets.iter().flat_map(|set| set.members(txn)) {
            let member = member?;
            if !members.contains(&member) {
                members.insert(budget.keep(txn, &member)?);
            }
        }
        let mut members = Vec::from_iter(members);
        // Integers ascend, as they would in a small set.
        if members.iter().all(|member| parse_integer(member).is_some()) {
            members.sort_by_cached_key(|member| parse_integer(member));
        }
        Ok(members)
    }

    /// The handles of the `first` set that belong in the result.
    fn filter_first<'a>(
        &'a self,
        txn: &'a Txn<'a>,
        first: &'a Set<'a>,
    ) -> impl Iterator<Item = Result<Handle>> {
        let must_be_in_others = self.operation == Operation::Intersection;
        let keep = move |handle| {
            for other in &self.sets[1..] {
                if other.contains(txn, &handle)? != must_be_in_others {
                    return Ok(None);
                }
            }
            Ok(Some(handle))
        };
        first.handles(txn).filter_map(move |handle| handle.and_then(keep).transpose())
    }
}
