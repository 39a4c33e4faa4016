//! Members gathered in memory, for the commands that cannot reply or store as they go.

use std::ops::Range;

use bytes::Bytes;
use store::{Direction, Txn};

use super::range::Limit;
use super::score::Score;
use super::set::SortedSet;
use crate::command::Context;
use crate::error::Result;
use crate::types::selection::Budget;

/// A member and its score. These sort as a set does.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Scored {
    pub score: Score,
    pub member: Bytes,
}

/// Collects `members`, unless they are too many to hold.
pub(super) fn gather(
    txn: &Txn,
    members: impl Iterator<Item = Result<Scored>>,
) -> Result<Vec<Scored>> {
    let (mut gathered, mut budget) = (Vec::new(), Budget::default());
    for scored in members {
        let Scored { score, member } = scored?;
        gathered.push(Scored { score, member: budget.keep(txn, &member)? });
    }
    Ok(gathered)
}

pub(crate) fn length_of(ctx: &mut Context, key: &[u8]) -> Result<Option<u64>> {
    Ok(SortedSet::open(ctx, key)?.map(|set| set.len()))
}

/// The members at those of `positions` that exist, counted in `direction`.
pub(crate) fn members_of(
    ctx: &mut Context,
    key: &[u8],
    direction: Direction,
    positions: Range<u64>,
) -> Result<Vec<Bytes>> {
    let Some(set) = SortedSet::open(ctx, key)? else { return Ok(Vec::new()) };
    let (ranks, mut budget) =
        (Limit::covering(positions).of(0..set.len(), direction), Budget::default());
    set.range(&ctx.txn, ranks, direction)
        .map(|scored| budget.keep(&ctx.txn, &scored?.member))
        .collect()
}
