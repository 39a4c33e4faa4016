//! `BITCOUNT` and `BITPOS`.

use std::ops::Range;

use resp::Reply;

use crate::command::args::{integer, is_keyword};
use crate::command::{Args, Context};
use crate::error::{Error, Result};
use crate::types::string::text::{Text, pieces};

/// A range of bytes or bits, with both ends included. A negative position counts from the end.
struct Span {
    first: i64,
    last: i64,
    bits_per_step: usize,
}

impl Span {
    fn parse(words: &[&[u8]]) -> Result<Self> {
        let position = |at: usize, default| words.get(at).map_or(Ok(default), |word| integer(word));
        let bits_per_step = || match words.get(2..).unwrap_or_default() {
            [] => Ok(8),
            [unit] if is_keyword(unit, "BYTE") => Ok(8),
            [unit] if is_keyword(unit, "BIT") => Ok(1),
            _ => Err(Error::syntax()),
        };
        Ok(Self { first: position(0, 0)?, last: position(1, -1)?, bits_per_step: bits_per_step()? })
    }

    /// A position before the start is the start.
    fn bits(&self, text: &Text) -> Range<usize> {
        let len = text.len() * 8 / self.bits_per_step;
        let position = |index: i64| match index {
            0.. => len.min(index as usize),
            _ => len.saturating_sub(index.unsigned_abs() as usize),
        };
        let end = len.min(position(self.last) + 1);
        position(self.first).min(end) * self.bits_per_step..end * self.bits_per_step
    }
}

pub(super) fn bitcount(ctx: &mut Context, mut args: Args, reply: &mut Reply) -> Result<()> {
    let key = args.take()?;
    if !matches!(args.rest().len(), 0 | 2 | 3) {
        return Err(Error::syntax());
    }
    let (span, mut count) = (Span::parse(args.rest())?, 0);
    let is_backward = span.last < span.first && span.first < 0;
    if let Some(text) = Text::open(ctx, key)?.filter(|_| !is_backward) {
        for piece in matching(ctx, &text, span.bits(&text), true) {
            count += piece?.1.into_iter().map(u8::count_ones).sum::<u32>();
        }
    }
    reply.integer(count);
    Ok(())
}

pub(super) fn bitpos(ctx: &mut Context, mut args: Args, reply: &mut Reply) -> Result<()> {
    let (key, wanted) = match (args.take()?, args.take_integer()?) {
        (key, bit @ (0 | 1)) => (key, bit == 1),
        _ => return Err(Error::new("ERR The bit argument must be 1 or 0.")),
    };
    match args.rest() {
        // A bad unit is reported before a bad end.
        [first, _, unit] => _ = Span::parse(&[first, b"0", unit])?,
        [_, _, _, _, ..] => return Err(Error::syntax()),
        _ => {}
    }
    let span = Span::parse(args.rest())?;
    let Some(text) = Text::open(ctx, key)? else {
        reply.integer(if wanted { -1 } else { 0 });
        return Ok(());
    };
    let bits = span.bits(&text);
    for piece in matching(ctx, &text, bits.clone(), wanted) {
        let (start, bytes) = piece?;
        if let Some(at) = bytes.iter().position(|byte| *byte != 0) {
            reply.integer((start + at) * 8 + bytes[at].leading_zeros() as usize);
            return Ok(());
        }
    }
    // Unless an end is given, the string counts as followed by zeros.
    let is_just_after = !wanted && args.rest().len() < 2 && !bits.is_empty();
    reply.integer(if is_just_after { bits.end as i64 } else { -1 });
    Ok(())
}

/// The string in pieces, each after the position of its first byte. A bit in a piece is set if it is
/// among `bits` and has the `wanted` value.
fn matching<'a>(
    ctx: &'a Context<'a>,
    text: &'a Text,
    bits: Range<usize>,
    wanted: bool,
) -> impl Iterator<Item = Result<(usize, Vec<u8>)>> {
    let all = bits.start / 8..bits.end.div_ceil(8);
    pieces(all.clone()).filter(|piece| !piece.is_empty()).map(move |piece| {
        let mut bytes = text.read_padded(ctx, piece.clone())?;
        if !wanted {
            bytes.iter_mut().for_each(|byte| *byte = !*byte);
        }
        if piece.start == all.start {
            bytes[0] &= u8::MAX >> (bits.start % 8);
        }
        if piece.end == all.end {
            bytes[piece.len() - 1] &= u8::MAX << (all.end * 8 - bits.end);
        }
        Ok((piece.start, bytes))
    })
}
