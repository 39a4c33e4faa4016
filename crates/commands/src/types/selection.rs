//! Choosing members at random, and bounding how many a command holds in memory.

use bytes::Bytes;
use foldhash::HashMap;
use store::{Purpose, Txn};

use crate::command::args::integer;
use crate::error::{Error, Result};
use crate::limits::MAX_OUTPUT_BYTES;

/// About what a member takes in memory, or as an effect, beside its bytes.
const OVERHEAD_BYTES: usize = 64;

/// The most members that one command may gather, pick or remove singly, however short they are.
pub(crate) const MAX_SELECTED: u64 = (MAX_OUTPUT_BYTES / OVERHEAD_BYTES) as u64;

/// Counts the memory of the members gathered so far.
#[derive(Default)]
pub(crate) struct Budget {
    bytes: usize,
    members: usize,
}

impl Budget {
    /// A copy of `member`, if there is room. The original would keep its whole record in memory.
    pub fn keep(&mut self, txn: &Txn, member: &[u8]) -> Result<Bytes> {
        (self.bytes, self.members) = (self.bytes + member.len(), self.members + 1);
        if self.bytes + self.members * OVERHEAD_BYTES > MAX_OUTPUT_BYTES {
            return Err(Error::output_too_large());
        }
        // Sorting the members, or finding those that repeat, takes about as much again.
        txn.reserve(Purpose::Gathered, self.bytes + self.members * 2 * OVERHEAD_BYTES)?;
        Ok(Bytes::copy_from_slice(member))
    }
}

/// The count of `SRANDMEMBER` and `ZRANDMEMBER`. A negative one lets members repeat.
#[derive(Clone, Copy)]
pub(crate) struct Sample {
    pub count: u64,
    pub may_repeat: bool,
}

impl Sample {
    pub fn parse(argument: &[u8]) -> Result<Self> {
        match integer(argument)? {
            i64::MIN => Err(Error::new(format!(
                "ERR value is out of range, value must between -{0} and {0}",
                i64::MAX
            ))),
            count => Ok(Self { count: count.unsigned_abs(), may_repeat: count < 0 }),
        }
    }

    /// Random positions below `len`, which is not zero.
    pub fn positions(
        self,
        txn: &Txn,
        len: u64,
        mut random: fastrand::Rng,
    ) -> Result<impl Iterator<Item = u64> + use<>> {
        let count = if self.may_repeat { self.count } else { self.count.min(len) };
        if count > MAX_SELECTED {
            return Err(Error::output_too_large());
        }
        txn.reserve(Purpose::Gathered, count as usize * OVERHEAD_BYTES)?;
        // A Fisher-Yates shuffle of all the positions, which remembers only those it has moved.
        let mut moved = HashMap::default();
        Ok((0..count).map(move |next| {
            if self.may_repeat {
                return random.u64(..len);
            }
            let (chosen, displaced) = (random.u64(next..len), moved.get(&next).copied());
            moved.insert(chosen, displaced.unwrap_or(next)).unwrap_or(chosen)
        }))
    }
}
