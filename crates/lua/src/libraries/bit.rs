//! `bit`: operations on numbers as signed 32-bit integers.

use crate::native::{Call, Library, Returned};

pub(super) const LIBRARY: Library = &[
    ("tobit", |call| call.returns(bits(call, 1)?)),
    ("bnot", |call| call.returns(!bits(call, 1)?)),
    ("bswap", |call| call.returns(bits(call, 1)?.swap_bytes())),
    ("band", |call| fold(call, |left, right| left & right)),
    ("bor", |call| fold(call, |left, right| left | right)),
    ("bxor", |call| fold(call, |left, right| left ^ right)),
    ("lshift", |call| shift(call, |bits, by| bits << by)),
    ("rshift", |call| shift(call, |bits, by| (bits.cast_unsigned() >> by).cast_signed())),
    ("arshift", |call| shift(call, |bits, by| bits >> by)),
    ("rol", |call| shift(call, i32::rotate_left)),
    ("ror", |call| shift(call, i32::rotate_right)),
    ("tohex", tohex),
];

/// An argument, rounded and taken modulo 2³².
fn bits(call: &Call, position: usize) -> mlua::Result<i32> {
    let wrapped = call.number(position)?.round_ties_even().rem_euclid((1u64 << 32) as f64);
    Ok((wrapped as u32).cast_signed())
}

fn fold(call: &Call, combine: fn(i32, i32) -> i32) -> Returned {
    let mut result = bits(call, 1)?;
    for position in 2..=call.count {
        result = combine(result, bits(call, position)?);
    }
    call.returns(result)
}

fn shift(call: &Call, shift: fn(i32, u32) -> i32) -> Returned {
    call.returns(shift(bits(call, 1)?, bits(call, 2)?.cast_unsigned() % 32))
}

/// The last few hex digits. A negative count asks for capitals.
fn tohex(call: &Call) -> Returned {
    let (value, count) = (bits(call, 1)?, if call.count < 2 { 8 } else { bits(call, 2)? });
    let digits = if count < 0 { format!("{value:08X}") } else { format!("{value:08x}") };
    call.returns(&digits[8 - count.unsigned_abs().min(8) as usize..])
}
