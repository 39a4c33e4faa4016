use std::cmp::Ordering;

use crate::error::{Error, Result};

/// A double that is not NaN. The two zeros are equal.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) struct Score(f64);

impl Score {
    pub const ONE: Self = Self(1.0);
    pub const STORED_BYTES: usize = 8;

    pub fn new(value: f64) -> Option<Self> {
        (!value.is_nan()).then_some(Self(value))
    }

    /// What unions and intersections make of a sum or a product: NaN counts as zero.
    pub fn or_zero(value: f64) -> Self {
        Self::new(value).unwrap_or_default()
    }

    pub fn parse(argument: &[u8]) -> Result<Self> {
        let score = resp::parse_double(argument).and_then(Self::new);
        score.ok_or_else(|| Error::new("ERR value is not a valid float"))
    }

    pub fn value(self) -> f64 {
        self.0
    }

    pub fn plus(self, increment: Self) -> Result<Self> {
        Self::new(self.0 + increment.0)
            .ok_or_else(|| Error::new("ERR resulting score is not a number (NaN)"))
    }

    /// The lowest score above this one. Infinity has none.
    pub fn successor(self) -> Option<Self> {
        (self.0 < f64::INFINITY).then(|| Self(self.0.next_up()))
    }

    pub fn to_stored(self) -> [u8; Self::STORED_BYTES] {
        self.with_unsigned_zero().to_be_bytes()
    }

    pub fn take_stored(input: &mut &[u8]) -> store::Result<Self> {
        let bytes = input.split_off(..Self::STORED_BYTES).and_then(|bytes| bytes.try_into().ok());
        let score = bytes.map(f64::from_be_bytes).and_then(Self::new);
        score.ok_or_else(|| store::Error::inconsistent("a sorted set's score is malformed"))
    }

    fn with_unsigned_zero(self) -> f64 {
        if self.0 == 0.0 { 0.0 } else { self.0 }
    }
}

impl Eq for Score {}

impl Ord for Score {
    fn cmp(&self, other: &Self) -> Ordering {
        self.with_unsigned_zero().total_cmp(&other.with_unsigned_zero())
    }
}

impl PartialOrd for Score {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}
