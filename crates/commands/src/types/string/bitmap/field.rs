//! `BITFIELD`: integers of any width, at any bit of a string.

use std::ops::{Range, RangeInclusive};

use resp::Reply;

use crate::command::{Args, Context, check_effects};
use crate::error::{Error, Result};
use crate::types::string::text::Text;

/// Redis's limit. Only a read may use all of it, since a string here is shorter.
const OFFSETS: Range<i64> = 0..1 << 32;

#[derive(Clone, Copy)]
pub(super) struct Field {
    offset: usize,
    bits: u32,
    is_signed: bool,
}

#[derive(Clone, Copy)]
enum Overflow {
    Wrap,
    Saturate,
    Fail,
}

#[derive(Clone, Copy)]
enum Change {
    Set(i64),
    Increment(i64),
}

struct Operation {
    field: Field,
    change: Option<Change>,
    overflow: Overflow,
}

/// With the field's `width`, `#3` is the offset of the fourth such field.
pub(super) fn parse_offset(text: &[u8], width: Option<u32>) -> Result<usize> {
    let offset = match (text, width) {
        ([b'#', index @ ..], Some(width)) => {
            resp::parse_integer(index).and_then(|index| index.checked_mul(width.into()))
        }
        _ => resp::parse_integer(text),
    };
    let offset = offset.filter(|offset| OFFSETS.contains(offset)).map(|offset| offset as usize);
    offset.ok_or_else(|| Error::new("ERR bit offset is not an integer or out of range"))
}

impl Field {
    pub fn bit(offset: usize) -> Self {
        Self { offset, bits: 1, is_signed: false }
    }

    fn parse(args: &mut Args) -> Result<Self> {
        let (is_signed, bits) =
            match args.take()?.split_first().map(|it| (it.0, resp::parse_integer(it.1))) {
                Some((b'i', Some(bits @ 1..=64))) => (true, bits as u32),
                Some((b'u', Some(bits @ 1..=63))) => (false, bits as u32),
                _ => {
                    return Err(Error::new(
                        "ERR Invalid bitfield type. Use something like i16 u8. \
                     Note that u64 is not supported but i64 is.",
                    ));
                }
            };
        Ok(Self { offset: parse_offset(args.take()?, Some(bits))?, bits, is_signed })
    }

    /// The bytes that it lies in, which are at most nine.
    pub fn bytes(self) -> Range<usize> {
        self.offset / 8..(self.offset + self.bits as usize).div_ceil(8)
    }

    pub fn get(self, ctx: &Context, text: &Text) -> Result<i64> {
        Ok(self.wrap(self.read_bytes(ctx, text)? >> self.spare_bits()))
    }

    pub fn set(self, ctx: &mut Context, text: &mut Text, value: i64) -> Result<()> {
        let mask = ((1 << self.bits) - 1) << self.spare_bits();
        let new =
            self.read_bytes(ctx, text)? & !mask | i128::from(value) << self.spare_bits() & mask;
        let bytes = new.to_be_bytes();
        text.write_at(ctx, self.bytes().start, &bytes[bytes.len() - self.bytes().len()..])
    }

    fn read_bytes(self, ctx: &Context, text: &Text) -> Result<i128> {
        let bytes = text.read_padded(ctx, self.bytes())?;
        Ok(bytes.into_iter().fold(0, |number, byte| number << 8 | i128::from(byte)))
    }

    /// How many bits of its last byte come after it.
    fn spare_bits(self) -> usize {
        self.bytes().end * 8 - self.offset - self.bits as usize
    }

    fn values(self) -> RangeInclusive<i128> {
        let count = 1 << self.bits;
        if self.is_signed { -count / 2..=count / 2 - 1 } else { 0..=count - 1 }
    }

    fn wrap(self, number: i128) -> i64 {
        let lowest = *self.values().start();
        ((number - lowest).rem_euclid(1 << self.bits) + lowest) as i64
    }
}

impl Operation {
    fn parse_all(mut args: Args) -> Result<Vec<Self>> {
        let (mut operations, mut overflow) = (Vec::new(), Overflow::Wrap);
        while !args.is_empty() {
            let mut is_next = |name, words| args.rest().len() > words && args.flag(name);
            let change: Option<fn(i64) -> Change> = match () {
                () if is_next("GET", 2) => None,
                () if is_next("SET", 3) => Some(Change::Set),
                () if is_next("INCRBY", 3) => Some(Change::Increment),
                () if is_next("OVERFLOW", 1) => {
                    overflow = Overflow::parse(&mut args)?;
                    continue;
                }
                () => return Err(Error::syntax()),
            };
            let field = Field::parse(&mut args)?;
            let change = change.map(|change| args.take_integer().map(change)).transpose()?;
            operations.push(Self { field, change, overflow });
        }
        Ok(operations)
    }

    /// The field's next value, or `None` if that would overflow and must not.
    fn apply(&self, old: i64) -> Option<i64> {
        let exact = match self.change {
            None => old.into(),
            // As in Redis, a negative value for an unsigned field counts as a very large one.
            Some(Change::Set(new)) if !self.field.is_signed => new.cast_unsigned().into(),
            Some(Change::Set(new)) => new.into(),
            Some(Change::Increment(by)) => i128::from(old) + i128::from(by),
        };
        let values = self.field.values();
        match self.overflow {
            Overflow::Wrap => Some(self.field.wrap(exact)),
            Overflow::Saturate => Some(exact.clamp(*values.start(), *values.end()) as i64),
            Overflow::Fail => values.contains(&exact).then_some(exact as i64),
        }
    }
}

impl Overflow {
    fn parse(args: &mut Args) -> Result<Self> {
        let named = [("WRAP", Self::Wrap), ("SAT", Self::Saturate), ("FAIL", Self::Fail)];
        let found = named.into_iter().find_map(|(name, it)| args.flag(name).then_some(it));
        found.ok_or_else(|| Error::new("ERR Invalid OVERFLOW type specified"))
    }
}

pub(super) fn bitfield(ctx: &mut Context, mut args: Args, reply: &mut Reply) -> Result<()> {
    let (key, operations) = (args.take()?, Operation::parse_all(args)?);
    let written = operations.iter().filter(|it| it.change.is_some());
    let Some(end) = written.map(|it| it.field.bytes().end).max() else {
        return read(ctx, key, &operations, reply);
    };
    let mut text = Text::or_create(Text::open(ctx, key)?, ctx, key)?;
    // As in Redis, the string grows even if every change then fails, but that is not announced.
    let (grows, mut has_changed) = (text.len() < end, false);
    if grows {
        text.write_at(ctx, end - 1, &[0])?;
    }
    reply.array(operations.len());
    for operation in operations {
        let old = operation.field.get(ctx, &text)?;
        let Some(new) = operation.apply(old) else {
            reply.null();
            continue;
        };
        reply.integer(if matches!(operation.change, Some(Change::Set(_))) { old } else { new });
        if new != old {
            operation.field.set(ctx, &mut text, new)?;
            check_effects(&ctx.txn)?;
        }
        has_changed |= new != old || (grows && operation.change.is_some());
    }
    if has_changed {
        text.save_as(ctx, "setbit")?;
    } else if grows {
        text.save(ctx);
    }
    Ok(())
}

pub(super) fn bitfield_ro(ctx: &mut Context, mut args: Args, reply: &mut Reply) -> Result<()> {
    let (key, operations) = (args.take()?, Operation::parse_all(args)?);
    if operations.iter().any(|it| it.change.is_some()) {
        return Err(Error::new("ERR BITFIELD_RO only supports the GET subcommand"));
    }
    read(ctx, key, &operations, reply)
}

fn read(ctx: &mut Context, key: &[u8], operations: &[Operation], reply: &mut Reply) -> Result<()> {
    let text = Text::open(ctx, key)?;
    reply.array(operations.len());
    for Operation { field, .. } in operations {
        reply.integer(text.as_ref().map_or(Ok(0), |text| field.get(ctx, text))?);
    }
    Ok(())
}
