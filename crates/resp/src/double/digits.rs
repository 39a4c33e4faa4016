//! Chooses a double's decimal digits by Grisu2, from Loitsch's "Printing Floating-Point Numbers
//! Quickly and Accurately with Integers".
//!
//! They always read back as the same double. For about one double in a thousand they are not the
//! shortest or the nearest that do, which are what Rust prints. Redis prints these, and clients
//! compare scores as text.

use std::sync::LazyLock;

const FRACTION_BITS: u32 = f64::MANTISSA_DIGITS - 1;
/// The smallest double is two to this power.
const MIN_EXPONENT: i32 = -1074;
/// A double is scaled until at most this many of its 64 bits follow the point.
const MAX_SCALED_FRACTION_BITS: i32 = 60;

/// Every eighth power of ten, which is enough to leave at most 32 bits before the point.
static POWERS: LazyLock<Vec<Power>> =
    LazyLock::new(|| (-348..=340).step_by(8).map(Power::of_ten).collect());

/// Ten to the power `decimal`, as `mantissa` times two to the power `binary`.
struct Power {
    decimal: i32,
    mantissa: u128,
    binary: i32,
}

impl Power {
    /// Works in 124 bits, so that the errors stay far below the 64 that are kept.
    fn of_ten(decimal: i32) -> Self {
        let (mut mantissa, mut binary) = (1u128 << 123, -123);
        for _ in 0..decimal.abs() {
            (mantissa, binary) = if decimal > 0 {
                (mantissa * 10, binary)
            } else {
                (mantissa * 16 / 10, binary - 4)
            };
            let excess = mantissa.ilog2() - 123;
            (mantissa, binary) = (mantissa >> excess, binary + excess as i32);
        }
        Self { decimal, mantissa: (mantissa + (1 << 59)) >> 60, binary: binary + 60 }
    }

    /// The upper half of the product, rounded.
    fn times(&self, factor: u64) -> u128 {
        (self.mantissa * u128::from(factor) + (1 << 63)) >> 64
    }
}

/// Digits, and the power of ten of the last one, for a `value` that is finite and above zero.
pub(super) fn decimal(value: f64) -> (u64, i32) {
    let ([low, exact, high], exponent) = neighbourhood(value);
    let fraction_bits = |power: &Power| -(exponent + power.binary + 64);
    let power = &POWERS[POWERS.partition_point(|it| fraction_bits(it) > MAX_SCALED_FRACTION_BITS)];

    // The products are inexact, so the bounds are drawn in by one.
    let mut high_scaled = power.times(high) - 1;
    let mut width = high_scaled - (power.times(low) + 1);
    let mut to_exact = high_scaled - power.times(exact);

    // Cut the upper bound off at ever lower places, until what is left lies within the bounds.
    let mut place = 9;
    let mut unit = 1_000_000_000u128 << fraction_bits(power);
    while high_scaled % unit > width {
        if place > 0 {
            unit /= 10;
        } else {
            (high_scaled, width, to_exact) = (high_scaled * 10, width * 10, to_exact * 10);
        }
        place -= 1;
    }

    let (mut digits, mut cut) = (high_scaled / unit, high_scaled % unit);
    while cut + unit <= width && (cut + unit).abs_diff(to_exact) < cut.abs_diff(to_exact) {
        (digits, cut) = (digits - 1, cut + unit);
    }
    (digits as u64, place - power.decimal)
}

/// `value` between the points halfway to its neighbours, and the power of two that they share.
/// The highest fills 64 bits.
fn neighbourhood(value: f64) -> ([u64; 3], i32) {
    let fraction = value.to_bits() & ((1 << FRACTION_BITS) - 1);
    let (mantissa, exponent) = match (value.to_bits() >> FRACTION_BITS) as i32 {
        0 => (fraction, MIN_EXPONENT),
        biased => (fraction | 1 << FRACTION_BITS, MIN_EXPONENT + biased - 1),
    };
    // Below a power of two, doubles lie twice as close together.
    let gap_below = if fraction == 0 { 1 } else { 2 };
    let quarters = [mantissa * 4 - gap_below, mantissa * 4, mantissa * 4 + 2];
    let shift = quarters[2].leading_zeros();
    (quarters.map(|point| point << shift), exponent - 2 - shift as i32)
}
