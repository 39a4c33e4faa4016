//! Reads a command's arguments from left to right.

use crate::error::{Error, Result};

/// A cursor over the arguments that follow the name of a command or subcommand.
#[derive(Clone, Copy, Debug)]
pub struct Args<'a> {
    whole: &'a [&'a [u8]],
    rest: &'a [&'a [u8]],
}

impl<'a> Args<'a> {
    /// The first `name_words` of `whole` are the name, and the rest are the arguments.
    pub fn new(whole: &'a [&'a [u8]], name_words: usize) -> Self {
        Self { whole, rest: whole.get(name_words..).unwrap_or_default() }
    }

    /// The command as it was sent, from its name on.
    pub fn whole(&self) -> &'a [&'a [u8]] {
        self.whole
    }

    /// The arguments not yet taken.
    pub fn rest(&self) -> &'a [&'a [u8]] {
        self.rest
    }

    pub fn is_empty(&self) -> bool {
        self.rest.is_empty()
    }

    pub fn take_optional(&mut self) -> Option<&'a [u8]> {
        self.rest.split_off_first().copied()
    }

    pub fn take(&mut self) -> Result<&'a [u8]> {
        self.take_optional().ok_or_else(Error::syntax)
    }

    pub fn take_integer(&mut self) -> Result<i64> {
        integer(self.take()?)
    }

    /// Takes the next `count` arguments, if there are that many.
    pub fn take_many(&mut self, count: usize) -> Option<&'a [&'a [u8]]> {
        self.rest.split_off(..count)
    }

    /// The rest, as names and values. An odd one out is the command's arity error.
    pub fn pairs(&self) -> Result<&'a [[&'a [u8]; 2]]> {
        match self.rest.as_chunks() {
            (pairs, []) => Ok(pairs),
            _ => Err(Error::arity(&self.command_name())),
        }
    }

    /// The command's first word, in lower case.
    pub fn command_name(&self) -> String {
        String::from_utf8_lossy(self.whole.first().unwrap_or(&&[][..])).to_ascii_lowercase()
    }

    /// Takes the next argument if it is `keyword`, in any letter case.
    pub fn flag(&mut self, keyword: &str) -> bool {
        let found = self.rest.first().is_some_and(|next| is_keyword(next, keyword));
        if found {
            self.take_optional();
        }
        found
    }

    /// If the next argument is `keyword` and a value follows, takes both and returns the value.
    pub fn option(&mut self, keyword: &str) -> Option<&'a [u8]> {
        if self.rest.len() >= 2 && self.flag(keyword) { self.take_optional() } else { None }
    }

    /// A syntax error if any argument is left.
    pub fn finish(&self) -> Result<()> {
        if self.is_empty() { Ok(()) } else { Err(Error::syntax()) }
    }
}

pub(crate) fn integer(argument: &[u8]) -> Result<i64> {
    resp::parse_integer(argument).ok_or_else(Error::not_an_integer)
}

/// As [`integer`], where Redis has its own `message` for a bad one.
pub(crate) fn integer_or(argument: &[u8], message: &str) -> Result<i64> {
    resp::parse_integer(argument).ok_or_else(|| Error::new(message))
}

/// The same, for a number that may not be negative.
pub(crate) fn count_or(argument: &[u8], message: &str) -> Result<u64> {
    u64::try_from(integer_or(argument, message)?).map_err(|_| Error::new(message))
}

/// The last arguments of `SINTERCARD` and `ZINTERCARD`, in which zero means no limit.
pub(crate) fn cardinality_limit(mut args: Args) -> Result<usize> {
    let mut limit = 0;
    while let Some(argument) = args.option("LIMIT") {
        limit = count_or(argument, "ERR LIMIT can't be negative")?;
    }
    args.finish().map(|()| if limit == 0 { usize::MAX } else { limit as usize })
}

pub(crate) fn is_keyword(argument: &[u8], keyword: &str) -> bool {
    argument.eq_ignore_ascii_case(keyword.as_bytes())
}
