//! Numbers that count from the left, or from the right if they are negative.

use std::ops::Range;

use crate::command::Args;
use crate::command::args::integer;
use crate::error::{Error, Result};
use crate::types::list::end::End;

/// The index that `argument` names in a list of `len` elements, if there is one.
pub(super) fn index_in(len: u64, argument: &[u8]) -> Result<Option<u64>> {
    Ok(from_left(len, integer(argument)?).filter(|index| *index < len))
}

/// `None` is before the first element.
fn from_left(len: u64, index: i64) -> Option<u64> {
    u64::try_from(index).ok().or_else(|| len.checked_add_signed(index))
}

/// `start stop`, both inclusive.
pub(super) struct Span {
    start: i64,
    stop: i64,
}

impl Span {
    pub(super) fn parse(args: &mut Args) -> Result<Self> {
        Ok(Self { start: args.take_integer()?, stop: args.take_integer()? })
    }

    /// The indexes that it covers in a list of `len` elements.
    pub(super) fn within(&self, len: u64) -> Range<u64> {
        let end = from_left(len, self.stop).map_or(0, |stop| len.min(stop + 1));
        from_left(len, self.start).unwrap_or(0).min(end)..end
    }
}

/// A number of matches, and the end from which they are counted.
pub(super) fn directed_count(argument: &[u8]) -> Result<(End, u64)> {
    match integer(argument)? {
        // Redis's wording.
        i64::MIN => Err(Error::new(format!(
            "ERR value is out of range, value must between -{0} and {0}",
            i64::MAX
        ))),
        count => Ok((if count < 0 { End::Right } else { End::Left }, count.unsigned_abs())),
    }
}

/// A limit for which zero means none.
pub(super) fn or_unlimited(limit: u64) -> u64 {
    if limit == 0 { u64::MAX } else { limit }
}
