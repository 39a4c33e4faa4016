//! The cluster's time.

use std::ops::Add;
use std::time::Duration;

/// A moment on the cluster's clock, in milliseconds since 1970.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Millis(pub u64);

impl Millis {
    /// The milliseconds from `earlier` to this moment, or zero if that is later.
    pub fn since(self, earlier: Millis) -> u64 {
        self.0.saturating_sub(earlier.0)
    }

    /// A deadline as it is stored, with zero for none.
    pub(crate) fn to_stored(deadline: Option<Self>) -> u64 {
        deadline.unwrap_or_default().0
    }

    pub(crate) fn from_stored(number: u64) -> Option<Self> {
        (number > 0).then_some(Self(number))
    }
}

impl Add<Duration> for Millis {
    type Output = Self;

    fn add(self, duration: Duration) -> Self {
        Self(self.0.saturating_add(u64::try_from(duration.as_millis()).unwrap_or(u64::MAX)))
    }
}
