//! The arguments of the commands that take `FIELDS numfields field [field ...]`. Redis has three
//! grammars for them, each with its own errors.

use crate::command::Args;
use crate::command::args::is_keyword;
use crate::error::{Error, Result};
use crate::time::Millis;
use crate::types::hash::fields::MAX_DEADLINE;
use crate::types::lifetime::{Lifetime, Unit, invalid_time};

/// The names of a command that has nothing else after its key.
pub(super) fn trailing_fields<'a>(mut args: Args<'a>) -> Result<&'a [&'a [u8]]> {
    if !args.flag("FIELDS") {
        return Err(Error::new(
            "ERR Mandatory argument FIELDS is missing or not at the right position",
        ));
    }
    let Some(count @ 1..) = resp::parse_integer(args.take()?) else {
        return Err(Error::new("ERR Number of fields must be a positive integer"));
    };
    if usize::try_from(count) != Ok(args.rest().len()) {
        return Err(Error::new("ERR The `numfields` parameter must match the number of arguments"));
    }
    Ok(args.rest())
}

/// When a new deadline replaces the old one. A field without one counts as never expiring.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Condition {
    HasNone,
    HasOne,
    Later,
    Earlier,
}

impl Condition {
    fn of_option(word: &[u8]) -> Option<Self> {
        let options = [
            ("NX", Self::HasNone),
            ("XX", Self::HasOne),
            ("GT", Self::Later),
            ("LT", Self::Earlier),
        ];
        options.into_iter().find(|(option, _)| is_keyword(word, option)).map(|(_, it)| it)
    }

    pub fn holds(self, old: Option<Millis>, new: Millis) -> bool {
        match self {
            Self::HasNone => old.is_none(),
            Self::HasOne => old.is_some(),
            Self::Later => old.is_some_and(|old| new > old),
            Self::Earlier => old.is_none_or(|old| new < old),
        }
    }
}

/// What follows the key in `HEXPIRE` and its variants.
pub(super) struct Expire<'a> {
    pub deadline: Millis,
    pub condition: Option<Condition>,
    pub names: &'a [&'a [u8]],
}

impl<'a> Expire<'a> {
    pub fn parse(unit: Unit, mut args: Args<'a>, now: Millis) -> Result<Self> {
        let deadline = take_deadline(unit, &mut args, now)?;
        let (mut names, mut condition, mut are_several) = (None, None, false);
        while let Some(word) = args.take_optional() {
            if let Some(next) = Condition::of_option(word) {
                are_several |= condition.replace(next).is_some_and(|earlier| earlier != next);
                continue;
            }
            expect_fields(word, names.is_some())?;
            if args.rest().len() < 2 {
                return Err(Error::new(
                    "ERR FIELDS requires at least numfields and one field argument",
                ));
            }
            names = Some(take_counted(
                &mut args,
                1,
                "ERR Parameter `numFields` should be greater than 0",
            )?);
        }
        let names = names.ok_or_else(missing_fields)?;
        if are_several {
            return Err(Error::new("ERR Multiple condition flags specified"));
        }
        Ok(Self { deadline, condition, names })
    }
}

/// What follows the key in `HGETEX` and `HSETEX`.
pub(super) struct Write<'a> {
    /// Names, or for `HSETEX` names and values in turn.
    pub words: &'a [&'a [u8]],
    /// True for `FXX`, and false for `FNX`.
    pub must_exist: Option<bool>,
    pub lifetime: Lifetime,
}

impl<'a> Write<'a> {
    pub fn of_hgetex(args: Args<'a>, now: Millis) -> Result<Self> {
        Self::parse(args, now, false)
    }

    pub fn of_hsetex(args: Args<'a>, now: Millis) -> Result<Self> {
        Self::parse(args, now, true)
    }

    fn parse(mut args: Args<'a>, now: Millis, sets_values: bool) -> Result<Self> {
        // Each of the two commands has one option that takes no time, and does the opposite of that
        // command's default.
        let (default, untimed_option, untimed) = match sets_values {
            true => (Lifetime::Forever, "KEEPTTL", Lifetime::Keep),
            false => (Lifetime::Keep, "PERSIST", Lifetime::Forever),
        };
        let (mut words, mut must_exist, mut lifetime) = (None, None, None);
        while let Some(word) = args.take_optional() {
            let unit = Unit::of_option(word);
            if unit.is_some() || is_keyword(word, untimed_option) {
                if lifetime.is_some() {
                    return Err(only_one_of(&format!("EX, PX, EXAT, PXAT or {untimed_option}")));
                }
                lifetime = Some(match unit {
                    Some(unit) => Lifetime::Until(take_deadline(unit, &mut args, now)?),
                    None => untimed,
                });
            } else if sets_values && (is_keyword(word, "FNX") || is_keyword(word, "FXX")) {
                if must_exist.replace(is_keyword(word, "FXX")).is_some() {
                    return Err(only_one_of("FXX or FNX"));
                }
            } else {
                expect_fields(word, words.is_some())?;
                let width = if sets_values { 2 } else { 1 };
                words = Some(take_counted(&mut args, width, "ERR invalid number of fields")?);
            }
        }
        let words = words.ok_or_else(missing_fields)?;
        Ok(Self { words, must_exist, lifetime: lifetime.unwrap_or(default) })
    }
}

fn take_deadline(unit: Unit, args: &mut Args, now: Millis) -> Result<Millis> {
    if args.is_empty() {
        return Err(Error::new("ERR missing expire time"));
    }
    let Ok(time) = u64::try_from(args.take_integer()?) else {
        return Err(Error::new("ERR invalid expire time, must be >= 0"));
    };
    unit.deadline(time, now).filter(|it| *it <= MAX_DEADLINE).ok_or_else(|| invalid_time(args))
}

/// A word that is no other option must be the command's only `FIELDS`.
fn expect_fields(word: &[u8], has_fields: bool) -> Result<()> {
    if !is_keyword(word, "FIELDS") {
        return Err(Error::quoting("ERR unknown argument: {}", &[word]));
    }
    if has_fields {
        return Err(Error::new("ERR FIELDS keyword specified multiple times"));
    }
    Ok(())
}

/// Takes `numfields`, and then `width` words for each field.
fn take_counted<'a>(
    args: &mut Args<'a>,
    width: usize,
    if_bad_count: &str,
) -> Result<&'a [&'a [u8]]> {
    let count = args.take_optional().ok_or_else(|| Error::arity(&args.command_name()))?;
    let count = resp::parse_integer(count).filter(|it| (1..=i64::from(i32::MAX)).contains(it));
    let count = count.ok_or_else(|| Error::new(if_bad_count))?;
    args.take_many(width * count as usize)
        .ok_or_else(|| Error::new("ERR wrong number of arguments"))
}

fn missing_fields() -> Error {
    Error::new("ERR missing FIELDS argument")
}

fn only_one_of(options: &str) -> Error {
    Error::new(format!("ERR Only one of {options} arguments can be specified"))
}
