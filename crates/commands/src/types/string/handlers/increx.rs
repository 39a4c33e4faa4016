//! `INCREX`: a counter with bounds and a deadline.

use std::fmt::Display;

use resp::Reply;

use super::count::{float_in, integer_in};
use super::lifetime_event;
use super::options::Expiry;
use crate::command::args::is_keyword;
use crate::command::{Args, Context, Events};
use crate::error::{Error, Result};
use crate::keyspace;
use crate::types::lifetime::Lifetime;
use crate::types::long_double::LongDouble;
use crate::types::string::text::Text;

pub(super) fn increx(ctx: &mut Context, args: Args, reply: &mut Reply) -> Result<()> {
    let request = Request::parse(args)?;
    match request.increment.unwrap_or(Increment::Integer(1)) {
        Increment::Integer(increment) => request.run(ctx, increment, &args, reply),
        Increment::Float(increment) => request.run(ctx, increment, &args, reply),
    }
}

#[derive(Clone, Copy)]
enum Increment {
    Integer(i64),
    Float(LongDouble),
}

#[derive(Default)]
struct Request<'a> {
    key: &'a [u8],
    increment: Option<Increment>,
    /// The bounds are of the increment's type, which may come after them.
    lower: Option<&'a [u8]>,
    upper: Option<&'a [u8]>,
    saturate: bool,
    expiry: Option<Expiry<'a>>,
    only_first_deadline: bool,
}

impl<'a> Request<'a> {
    fn parse(mut args: Args<'a>) -> Result<Self> {
        let mut it = Self { key: args.take()?, ..Self::default() };
        while let Some(word) = args.take_optional() {
            let is = |keyword| is_keyword(word, keyword);
            if is("BYINT") && it.increment.is_none() {
                it.increment = Some(Increment::Integer(i64::parse(args.take()?, "Increment")?));
            } else if is("BYFLOAT") && it.increment.is_none() {
                let increment: LongDouble = Number::parse(args.take()?, "Increment")?;
                if !increment.is_finite() {
                    return Err(Error::new("ERR BYFLOAT increment cannot be Infinity"));
                }
                it.increment = Some(Increment::Float(increment));
            } else if is("LBOUND") && it.lower.is_none() {
                it.lower = Some(args.take()?);
            } else if is("UBOUND") && it.upper.is_none() {
                it.upper = Some(args.take()?);
            } else if is("SATURATE") && !it.saturate {
                it.saturate = true;
            } else if is("ENX") && !it.only_first_deadline {
                it.only_first_deadline = true;
            } else if !is("KEEPTTL") && it.expiry.is_none() {
                it.expiry = Some(Expiry::parse(word, &mut args)?);
            } else {
                return Err(Error::syntax());
            }
            if it.only_first_deadline && matches!(it.expiry, Some(Expiry::Persist)) {
                return Err(Error::syntax());
            }
        }
        Ok(it)
    }

    fn bounds<N: Number>(&self) -> Result<(N, N)> {
        let (least, most) = N::limits();
        let lower = self.lower.map_or(Ok(least), |text| N::parse(text, "LBOUND"))?;
        let upper = self.upper.map_or(Ok(most), |text| N::parse(text, "UBOUND"))?;
        if lower > upper {
            return Err(Error::new("ERR LBOUND can't be greater than UBOUND"));
        }
        Ok((lower, upper))
    }

    fn run<N: Number>(
        &self,
        ctx: &mut Context,
        increment: N,
        args: &Args,
        reply: &mut Reply,
    ) -> Result<()> {
        let (lower, upper) = self.bounds::<N>()?;
        if self.only_first_deadline && self.expiry.is_none() {
            return Err(Error::new("ERR ENX flag requires an expiration"));
        }
        let lifetime = self.expiry.unwrap_or(Expiry::KeepTtl).lifetime(ctx.now, args)?;
        let found = Text::open(ctx, self.key)?;
        let old = N::read(ctx, found.as_ref())?;
        let new = match old.checked_add(increment) {
            Some(sum) if lower <= sum && sum <= upper => Some(sum),
            _ if !self.saturate => None,
            Some(sum) => Some(if sum < lower { lower } else { upper }),
            None => Some(if increment < N::ZERO { lower } else { upper }),
        };
        let shown = new.unwrap_or(old);
        let applied = shown.applied_since(old)?;
        reply.array(2);
        shown.write(reply);
        applied.write(reply);
        new.map_or(Ok(()), |new| self.store(ctx, found, new, lifetime))
    }

    fn store<N: Number>(
        &self,
        ctx: &mut Context,
        found: Option<Text<'a>>,
        new: N,
        lifetime: Lifetime,
    ) -> Result<()> {
        let deadline = found.as_ref().and_then(Text::deadline);
        let keeps_deadline = self.only_first_deadline && deadline.is_some();
        let lifetime = if keeps_deadline { Lifetime::Keep } else { lifetime };
        if lifetime.is_over(ctx.expiry_time()) {
            return keyspace::delete(ctx, self.key).map(drop);
        }
        let mut text = Text::or_create(found, ctx, self.key)?;
        text.replace(ctx, new.to_string().as_bytes())?;
        text.set_lifetime(ctx, lifetime)?;
        text.save_as(ctx, N::EVENT)?;
        if let Some(event) = lifetime_event(lifetime, deadline) {
            ctx.notify(Events::GENERIC, event, self.key)?;
        }
        Ok(())
    }
}

/// What `INCREX` counts in.
trait Number: Copy + PartialOrd + Display {
    const ZERO: Self;
    const EVENT: &str;

    fn limits() -> (Self, Self);
    /// An error calls the argument `what`.
    fn parse(text: &[u8], what: &str) -> Result<Self>;
    fn read(ctx: &Context, text: Option<&Text>) -> Result<Self>;
    fn checked_add(self, increment: Self) -> Option<Self>;
    /// The increment that takes `old` to this number.
    fn applied_since(self, old: Self) -> Result<Self>;
    fn write(self, reply: &mut Reply);
}

impl Number for i64 {
    const ZERO: Self = 0;
    const EVENT: &str = "incrby";

    fn limits() -> (Self, Self) {
        (Self::MIN, Self::MAX)
    }

    fn parse(text: &[u8], what: &str) -> Result<Self> {
        let number = resp::parse_integer(text);
        number.ok_or_else(|| Error::new(format!("ERR {what} is not an integer or out of range")))
    }

    fn read(ctx: &Context, text: Option<&Text>) -> Result<Self> {
        integer_in(ctx, text)
    }

    fn checked_add(self, increment: Self) -> Option<Self> {
        i64::checked_add(self, increment)
    }

    fn applied_since(self, old: Self) -> Result<Self> {
        self.checked_sub(old).ok_or_else(|| Error::new("ERR applied increment would overflow"))
    }

    fn write(self, reply: &mut Reply) {
        reply.integer(self);
    }
}

impl Number for LongDouble {
    const ZERO: Self = LongDouble::ZERO;
    const EVENT: &str = "incrbyfloat";

    fn limits() -> (Self, Self) {
        (-Self::largest(), Self::largest())
    }

    fn parse(text: &[u8], what: &str) -> Result<Self> {
        LongDouble::parse(text)
            .ok_or_else(|| Error::new(format!("ERR {what} is not a valid float")))
    }

    fn read(ctx: &Context, text: Option<&Text>) -> Result<Self> {
        let number = Some(float_in(ctx, text)?).filter(|it| it.is_finite());
        number.ok_or_else(|| Error::new("ERR value cannot be Infinity"))
    }

    fn checked_add(self, increment: Self) -> Option<Self> {
        Some(self.plus(increment)).filter(|sum| sum.is_finite())
    }

    fn applied_since(self, old: Self) -> Result<Self> {
        let applied = self.checked_add(-old);
        applied.ok_or_else(|| Error::new("ERR applied increment would be Infinity"))
    }

    fn write(self, reply: &mut Reply) {
        reply.double_text(self.to_string());
    }
}
