//! The options with which a write to a string or a hash field also sets its deadline.

use crate::command::Args;
use crate::command::args::is_keyword;
use crate::error::Error;
use crate::time::Millis;

/// How a command gives a time.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Unit {
    Seconds,
    Millis,
    UnixSeconds,
    UnixMillis,
}

impl Unit {
    /// The unit that an option such as `EX` stands for.
    pub(crate) fn of_option(word: &[u8]) -> Option<Self> {
        let options = [
            ("EX", Self::Seconds),
            ("PX", Self::Millis),
            ("EXAT", Self::UnixSeconds),
            ("PXAT", Self::UnixMillis),
        ];
        options.into_iter().find(|(option, _)| is_keyword(word, option)).map(|(_, unit)| unit)
    }

    /// The moment that `time` stands for, if Redis can represent it.
    pub(crate) fn deadline(self, time: u64, now: Millis) -> Option<Millis> {
        let deadline = time.checked_mul(self.millis())?.checked_add(self.origin(now).0)?;
        i64::try_from(deadline).is_ok().then_some(Millis(deadline))
    }

    /// The reverse of [`Self::deadline`], with part of a second counted as a whole one.
    pub(crate) fn rounded_up(self, deadline: Millis, now: Millis) -> u64 {
        deadline.since(self.origin(now)).div_ceil(self.millis())
    }

    fn millis(self) -> u64 {
        if matches!(self, Self::Seconds | Self::UnixSeconds) { 1000 } else { 1 }
    }

    fn origin(self, now: Millis) -> Millis {
        if matches!(self, Self::Seconds | Self::Millis) { now } else { Millis(0) }
    }
}

/// What a write does to a deadline.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Lifetime {
    Keep,
    Forever,
    Until(Millis),
}

impl Lifetime {
    /// The deadline of something that had `old`.
    pub(crate) fn applied_to(self, old: Option<Millis>) -> Option<Millis> {
        match self {
            Self::Keep => old,
            Self::Forever => None,
            Self::Until(deadline) => Some(deadline),
        }
    }

    /// Whether the write deletes instead.
    pub(crate) fn is_over(self, now: Millis) -> bool {
        matches!(self, Self::Until(deadline) if deadline <= now)
    }
}

pub(crate) fn invalid_time(args: &Args) -> Error {
    Error::new(format!("ERR invalid expire time in '{}' command", args.command_name()))
}
