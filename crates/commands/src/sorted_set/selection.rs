//! Members gathered in memory, for the commands that cannot reply or store as they go.

use bytes::Bytes;

use super::score::Score;
use crate::Result;
use crate::selection::Budget;

/// A member and its score. These sort as a set does.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Scored {
    pub score: Score,
    pub member: Bytes,
}

/// Collects `members`, unless they are too many to hold.
pub(super) fn gather(members: impl Iterator<Item = Result<Scored>>) -> Result<Vec<Scored>> {
    let (mut gathered, mut budget) = (Vec::new(), Budget::default());
    for scored in members {
        let Scored { score, member } = scored?;
        gathered.push(Scored { score, member: budget.keep(&member)? });
    }
    Ok(gathered)
}
