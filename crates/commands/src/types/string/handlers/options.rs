//! The options of `SET`, some of which `GETEX`, `MSETEX` and `INCREX` have too.

use crate::command::Args;
use crate::command::args::{integer, is_keyword};
use crate::error::{Error, Result};
use crate::time::Millis;
use crate::types::lifetime::{Lifetime, Unit, invalid_time};
use crate::types::string::condition::Comparison;

/// A lifetime as it was sent. Redis reads the number only once the syntax is known to be right.
#[derive(Clone, Copy, Debug)]
pub(super) enum Expiry<'a> {
    KeepTtl,
    Persist,
    Time(Unit, &'a [u8]),
}

impl<'a> Expiry<'a> {
    /// Reads the option `word`, and takes its time from `args`. Any other word is a syntax error.
    pub fn parse(word: &[u8], args: &mut Args<'a>) -> Result<Self> {
        match Unit::of_option(word) {
            Some(unit) => Ok(Self::Time(unit, args.take()?)),
            None if is_keyword(word, "KEEPTTL") => Ok(Self::KeepTtl),
            None if is_keyword(word, "PERSIST") => Ok(Self::Persist),
            None => Err(Error::syntax()),
        }
    }

    pub fn lifetime(self, now: Millis, args: &Args) -> Result<Lifetime> {
        match self {
            Self::KeepTtl => Ok(Lifetime::Keep),
            Self::Persist => Ok(Lifetime::Forever),
            Self::Time(unit, time) => {
                let time = u64::try_from(integer(time)?).ok().filter(|time| *time > 0);
                let deadline = time.and_then(|time| unit.deadline(time, now));
                deadline.map(Lifetime::Until).ok_or_else(|| invalid_time(args))
            }
        }
    }

    fn is_same_option(self, other: Self) -> bool {
        match (self, other) {
            (Self::Time(a, _), Self::Time(b, _)) => a == b,
            _ => std::mem::discriminant(&self) == std::mem::discriminant(&other),
        }
    }
}

/// An option may be repeated, and then the last counts, but may not follow an option that excludes
/// it.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Options<'a> {
    /// True for `XX`, and false for `NX`.
    pub must_exist: Option<bool>,
    pub comparison: Option<(Comparison, &'a [u8])>,
    pub get: bool,
    pub expiry: Option<Expiry<'a>>,
}

impl<'a> Options<'a> {
    pub fn of_set(args: Args<'a>) -> Result<Self> {
        Self::parse(args, |it| !matches!(it.expiry, Some(Expiry::Persist)))
    }

    pub fn of_msetex(args: Args<'a>) -> Result<Self> {
        let is_about_value = |it: &Self| it.get || it.comparison.is_some();
        Self::parse(args, |it| !is_about_value(it) && !matches!(it.expiry, Some(Expiry::Persist)))
    }

    pub fn of_getex(args: Args<'a>) -> Result<Self> {
        let is_conditional = |it: &Self| it.must_exist.is_some() || it.comparison.is_some();
        Self::parse(args, |it| {
            !it.get && !is_conditional(it) && !matches!(it.expiry, Some(Expiry::KeepTtl))
        })
    }

    fn parse(mut args: Args<'a>, are_allowed: impl Fn(&Self) -> bool) -> Result<Self> {
        let mut it = Self::default();
        while let Some(word) = args.take_optional() {
            let conflicts = if is_keyword(word, "GET") {
                it.get = true;
                false
            } else if is_keyword(word, "NX") || is_keyword(word, "XX") {
                let must_exist = is_keyword(word, "XX");
                it.must_exist.replace(must_exist) == Some(!must_exist)
            } else if let Some(comparison) = Comparison::of_option(word) {
                let earlier = it.comparison.replace((comparison, args.take()?));
                it.must_exist.is_some() || earlier.is_some_and(|(it, _)| it != comparison)
            } else {
                let expiry = Expiry::parse(word, &mut args)?;
                it.expiry.replace(expiry).is_some_and(|earlier| !earlier.is_same_option(expiry))
            };
            if conflicts || !are_allowed(&it) {
                return Err(Error::syntax());
            }
        }
        Ok(it)
    }
}
