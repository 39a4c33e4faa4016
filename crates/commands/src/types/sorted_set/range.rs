//! The three ways to name a stretch of a set. Each comes down to a range of ranks.

use std::ops::Range;

use store::{Direction, Txn};

use super::score::Score;
use super::set::SortedSet;
use crate::command::args::integer;
use crate::error::{Error, Result};

/// What the ends of a range are.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum By {
    Rank,
    Score,
    Lex,
}

#[derive(Debug)]
pub(super) enum Interval {
    /// Both are included, and count from the end at which the direction begins. A negative one
    /// counts from the other.
    Ranks(i64, i64, Direction),
    Between(Cut, Cut),
}

impl Interval {
    /// `from` and `to` follow `direction`, so going backward the higher one is first.
    pub fn parse(by: By, from: &[u8], to: &[u8], direction: Direction) -> Result<Self> {
        let cut = match by {
            By::Rank => return Ok(Self::Ranks(integer(from)?, integer(to)?, direction)),
            By::Score => Cut::parse_score,
            By::Lex => Cut::parse_lex,
        };
        let (min, max) = if direction == Direction::Forward { (from, to) } else { (to, from) };
        Ok(Self::Between(cut(min, End::Min)?, cut(max, End::Max)?))
    }

    /// The ranks that it covers, counted from the lowest score.
    pub fn ranks(&self, txn: &Txn, set: &SortedSet) -> Result<Range<u64>> {
        let len = set.len();
        match *self {
            Self::Ranks(start, stop, direction) => {
                let resolve =
                    |rank: i64| i128::from(rank) + i128::from(if rank < 0 { len } else { 0 });
                let clamp = |rank: i128| rank.clamp(0, len.into()) as u64;
                let (offset, end) = (clamp(resolve(start)), clamp(resolve(stop) + 1));
                Ok(Limit { offset, count: end.saturating_sub(offset) }.of(0..len, direction))
            }
            Self::Between(ref min, ref max) => {
                let start = min.rank(txn, set)?;
                Ok(start..max.rank(txn, set)?.max(start))
            }
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum End {
    Min,
    Max,
}

impl End {
    /// Whether the range begins or ends just after the value given, rather than just before it.
    fn cuts_after(self, excluded: bool) -> bool {
        excluded == (self == End::Min)
    }
}

/// A place between two members.
#[derive(Debug)]
pub(super) enum Cut {
    BeforeAll,
    BeforeScore(Score),
    BeforeMember(Vec<u8>),
    AfterAll,
}

impl Cut {
    /// `1.5`, or `(1.5` to leave that score out.
    fn parse_score(argument: &[u8], end: End) -> Result<Self> {
        let excluded = argument.strip_prefix(b"(");
        let score = resp::parse_double_leniently(excluded.unwrap_or(argument)).and_then(Score::new);
        let score = score.ok_or_else(|| Error::new("ERR min or max is not a float"))?;
        let next = if end.cuts_after(excluded.is_some()) { score.successor() } else { Some(score) };
        Ok(match next {
            Some(score) if score.value() == f64::NEG_INFINITY => Self::BeforeAll,
            Some(score) => Self::BeforeScore(score),
            None => Self::AfterAll,
        })
    }

    /// `-`, `+`, `[member`, or `(member` to leave it out.
    fn parse_lex(argument: &[u8], end: End) -> Result<Self> {
        match argument {
            [b'-'] | [b'-', 0, ..] => Ok(Self::BeforeAll),
            [b'+'] | [b'+', 0, ..] => Ok(Self::AfterAll),
            [bracket @ (b'[' | b'('), member @ ..] => {
                // The smallest possible member after this one is the same bytes followed by a zero.
                let suffix: &[u8] = if end.cuts_after(*bracket == b'(') { &[0] } else { &[] };
                Ok(Self::BeforeMember([member, suffix].concat()))
            }
            _ => Err(Error::new("ERR min or max not valid string range item")),
        }
    }

    fn rank(&self, txn: &Txn, set: &SortedSet) -> Result<u64> {
        match self {
            Self::BeforeAll => Ok(0),
            Self::BeforeScore(score) => set.rank_of_score(txn, *score),
            Self::BeforeMember(member) => set.rank_of_bytes(txn, member),
            Self::AfterAll => Ok(set.len()),
        }
    }
}

/// How many members of a range to skip, and how many to take.
#[derive(Clone, Copy, Debug)]
pub(super) struct Limit {
    offset: u64,
    count: u64,
}

impl Limit {
    pub fn first(count: u64) -> Self {
        Self { offset: 0, count }
    }

    pub fn covering(positions: Range<u64>) -> Self {
        Self { offset: positions.start, count: positions.end - positions.start }
    }

    /// A negative offset skips everything, and a negative count takes everything.
    pub fn new(offset: i64, count: i64) -> Self {
        let or_all = |number| u64::try_from(number).unwrap_or(u64::MAX);
        Self { offset: or_all(offset), count: or_all(count) }
    }

    /// The part of `ranks` that it takes, going in `direction`.
    pub fn of(self, ranks: Range<u64>, direction: Direction) -> Range<u64> {
        let len = ranks.end - ranks.start;
        let skipped = self.offset.min(len);
        let taken = self.count.min(len - skipped);
        match direction {
            Direction::Forward => ranks.start + skipped..ranks.start + skipped + taken,
            Direction::Backward => ranks.end - skipped - taken..ranks.end - skipped,
        }
    }
}
