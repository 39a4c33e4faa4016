//! Members gathered in memory, for the commands that cannot reply or store as they go.

use bytes::Bytes;

use super::score::Score;
use crate::limits::MAX_OUTPUT_BYTES;
use crate::{Error, Result};

/// About what a member takes in memory, or as an effect, beside its bytes.
const OVERHEAD_BYTES: usize = 64;

/// The most members that one command may gather, pick or remove singly, however short they are.
pub(super) const MAX_SELECTED: u64 = (MAX_OUTPUT_BYTES / OVERHEAD_BYTES) as u64;

/// A member and its score. These sort as a set does.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Scored {
    pub score: Score,
    pub member: Bytes,
}

/// Counts the memory of the members gathered so far.
#[derive(Default)]
pub(super) struct Budget(usize);

impl Budget {
    pub fn spend(&mut self, member: &[u8]) -> Result<()> {
        self.0 += member.len() + OVERHEAD_BYTES;
        if self.0 > MAX_OUTPUT_BYTES { Err(Error::output_too_large()) } else { Ok(()) }
    }
}

/// Collects `members`, unless they are too many to hold.
pub(super) fn gather(members: impl Iterator<Item = Result<Scored>>) -> Result<Vec<Scored>> {
    let (mut gathered, mut budget) = (Vec::new(), Budget::default());
    for scored in members {
        let Scored { score, member } = scored?;
        budget.spend(&member)?;
        // A copy, or it would keep its whole page in memory.
        gathered.push(Scored { score, member: Bytes::copy_from_slice(&member) });
    }
    Ok(gathered)
}
