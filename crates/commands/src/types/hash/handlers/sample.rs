//! `HRANDFIELD`.
//!
//! It picks from a *window*: fields that follow a random cursor. A field just after a wide gap
//! between cursors begins more windows than the others, so a window is wider than the sample.

use std::ops::Range;

use fastrand::Rng;
use foldhash::HashMap;
use resp::{Protocol, Reply};
use store::Purpose;

use crate::command::args::integer;
use crate::command::{Args, Context};
use crate::error::{Error, Result};
use crate::inconsistency::check_count;
use crate::limits::MAX_OUTPUT_BYTES;
use crate::types::hash::fields::Hash;
use crate::types::hash::layout::Field;

/// A window has this many fields more than the sample, so it covers the whole of any small hash.
const SPARE_FIELDS: u64 = 128;
/// The most that a negative count may ask for.
const MAX_DRAWS: u64 = 1 << 20;
/// About the memory that one draw takes.
const DRAW_BYTES: usize = 64;

pub(super) fn hrandfield(ctx: &mut Context, mut args: Args, reply: &mut Reply) -> Result<()> {
    let key = args.take()?;
    let asked = args.take_optional().map(|count| Sample::parse(count, args)).transpose()?;
    let Some(hash) = Hash::open(ctx, key)? else {
        if asked.is_some() {
            reply.array(0)
        } else {
            reply.null()
        }
        return Ok(());
    };
    let mut sample = asked.unwrap_or(Sample { count: 1, may_repeat: false, with_values: false });
    let (len, mut random) = (hash.len(ctx)?, ctx.random.fork());
    if !sample.may_repeat {
        // A stored hash always has a field. If this one has none, the code below reports the
        // inconsistency.
        sample.count = sample.count.min(len.max(1));
    } else if sample.count > MAX_DRAWS {
        return Err(Error::output_too_large());
    }
    if asked.is_some() {
        let is_flat = sample.with_values && reply.protocol() == Protocol::Resp2;
        reply.array(sample.count as usize * if is_flat { 2 } else { 1 });
    }

    let width = len.min(sample.count + SPARE_FIELDS);
    let start = if width < len { random.u64(..) } else { 0 };
    let fields = hash.scan(ctx, start).chain(hash.scan(ctx, 0));
    let window = (0..width).zip(fields).map(|(place, item)| item.map(|(_, field)| (place, field)));
    match sample.may_repeat {
        true => sample.write_draws(ctx, window, width, random, reply),
        false => sample.write_distinct(ctx, window, width, random, reply),
    }
}

#[derive(Clone, Copy)]
struct Sample {
    count: u64,
    may_repeat: bool,
    with_values: bool,
}

impl Sample {
    fn parse(count: &[u8], mut args: Args) -> Result<Self> {
        let count = integer(count)?;
        if count == i64::MIN {
            let max = i64::MAX;
            let message = format!("ERR value is out of range, value must between -{max} and {max}");
            return Err(Error::new(message));
        }
        let with_values = args.flag("WITHVALUES");
        args.finish()?;
        if with_values && count.abs() > i64::MAX / 2 {
            return Err(Error::new("ERR value is out of range"));
        }
        Ok(Self { count: count.unsigned_abs(), may_repeat: count < 0, with_values })
    }

    /// Selection sampling: takes each field with the probability that yields exactly the count
    /// asked for.
    fn write_distinct(
        self,
        ctx: &Context,
        window: impl Iterator<Item = Result<(u64, Field)>>,
        width: u64,
        mut random: Rng,
        reply: &mut Reply,
    ) -> Result<()> {
        let mut wanted = self.count;
        for item in window {
            let (place, field) = item?;
            if random.u64(place..width) - place < wanted {
                self.write(&field, reply);
                ctx.check_output(reply)?;
                wanted -= 1;
            }
            if wanted == 0 {
                break;
            }
        }
        check_count(self.count, self.count - wanted)
    }

    /// Draws the positions first, so that only the fields in the reply are kept in memory.
    fn write_draws(
        self,
        ctx: &Context,
        window: impl Iterator<Item = Result<(u64, Field)>>,
        width: u64,
        mut random: Rng,
        reply: &mut Reply,
    ) -> Result<()> {
        let bookkeeping = self.count as usize * DRAW_BYTES;
        ctx.txn.reserve(Purpose::Gathered, bookkeeping)?;
        let draws: Vec<u64> = (0..self.count).map(|_| random.u64(..width)).collect();
        let mut spans: HashMap<_, _> = draws.iter().map(|place| (*place, 0..0)).collect();
        let mut drawn = Reply::new(reply.protocol());
        for item in window {
            let (place, field) = item?;
            let Some(span) = spans.get_mut(&place) else { continue };
            span.start = drawn.len();
            self.write(&field, &mut drawn);
            span.end = drawn.len();
            if drawn.len() > MAX_OUTPUT_BYTES {
                return Err(Error::output_too_large());
            }
            ctx.txn.reserve(Purpose::Gathered, bookkeeping + drawn.len())?;
        }
        check_count(
            spans.len() as u64,
            spans.values().filter(|it| !Range::is_empty(it)).count() as u64,
        )?;
        for place in draws {
            reply.raw(&drawn.as_bytes()[spans[&place].clone()]);
            ctx.check_output(reply)?;
        }
        Ok(())
    }

    fn write(self, field: &Field, reply: &mut Reply) {
        if self.with_values && reply.protocol() == Protocol::Resp3 {
            reply.array(2);
        }
        reply.bulk(&field.name);
        if self.with_values {
            reply.bulk(&field.value);
        }
    }
}
