//! The numbers of `INCRBYFLOAT` and the other commands that add floats. Redis uses C's `long
//! double`, which on x86-64 has a 64-bit significand. That format is emulated here, so the digits
//! are the same on every processor.

use std::fmt;
use std::ops::Neg;

use rustc_apfloat::ieee::X87DoubleExtended as Extended;
use rustc_apfloat::{Float, Round, Status, StatusAnd};

use crate::error::{Error, Result};

/// Redis refuses a number whose text is longer than this.
pub(crate) const MAX_NUMBER_BYTES: usize = 5 * 1024 - 1;

const DECIMALS: usize = 17;

#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
pub(crate) struct LongDouble(Extended);

impl LongDouble {
    pub(crate) const ZERO: Self = Self(Extended::ZERO);

    pub(crate) fn largest() -> Self {
        Self(Extended::largest())
    }

    /// Reads what `strtold` does, except for NaN, leading space, and what is too large or small.
    pub(crate) fn parse(text: &[u8]) -> Option<Self> {
        if text.len() > MAX_NUMBER_BYTES {
            return None;
        }
        let text = str::from_utf8(text).ok()?.to_ascii_lowercase();
        let magnitude = text.strip_prefix(['+', '-']).unwrap_or(&text);
        let number = match magnitude {
            "inf" | "infinity" => Extended::INFINITY,
            _ => parse_finite(magnitude)?,
        };
        Some(Self(if text.starts_with('-') { -number } else { number }))
    }

    pub(crate) fn is_finite(self) -> bool {
        self.0.is_finite()
    }

    /// The sum, which may be infinite.
    pub(crate) fn plus(self, other: Self) -> Self {
        Self((self.0 + other.0).value)
    }

    /// The sum, or an error if it is not finite.
    pub(crate) fn incremented(self, increment: Self) -> Result<Self> {
        let sum = Some(self.plus(increment)).filter(|sum| sum.is_finite());
        sum.ok_or_else(|| Error::new("ERR increment would produce NaN or Infinity"))
    }

    /// A finite number's magnitude, as a significand and a power of two.
    fn parts(self) -> (u64, i32) {
        const BIAS: i32 = 16383 + 63;
        let bits = self.0.abs().to_bits();
        (bits as u64, ((bits >> 64) as i32).max(1) - BIAS)
    }
}

impl Neg for LongDouble {
    type Output = Self;

    fn neg(self) -> Self {
        Self(-self.0)
    }
}

/// A finite number as Redis stores it: to 17 decimals, without trailing zeros or an exponent.
impl fmt::Display for LongDouble {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (significand, exponent) = self.parts();
        let digits = match u32::try_from(exponent) {
            Ok(doublings) => whole_digits(significand, doublings),
            Err(_) => fractional_digits(significand, exponent.unsigned_abs()),
        };
        let sign = if self.0.is_negative() && digits != "0" { "-" } else { "" };
        write!(f, "{sign}{digits}")
    }
}

/// Reads a number in lower case that has no sign.
fn parse_finite(text: &str) -> Option<Extended> {
    let (prefix, radix, marker) =
        if text.starts_with("0x") { ("0x", 16, 'p') } else { ("", 10, 'e') };
    let rest = &text[prefix.len()..];
    let (digits, exponent) = rest.split_once(marker).unwrap_or((rest, "0"));
    let are_digits =
        |text: &str, radix| !text.is_empty() && text.chars().all(|it| it.is_digit(radix));
    if !are_digits(&digits.replacen('.', "", 1), radix)
        || !are_digits(exponent.strip_prefix(['+', '-']).unwrap_or(exponent), 10)
    {
        return None;
    }
    if digits.chars().all(|it| matches!(it, '0' | '.')) {
        return Some(Extended::ZERO);
    }
    // The library is lenient about syntax and keeps exponents in 16 bits, so it gets a tidy form.
    let tidy = format!("{prefix}{digits}{marker}{}", exponent.parse::<i16>().ok()?);
    let StatusAnd { status, value } = Extended::from_str_r(&tidy, Round::NearestTiesToEven).ok()?;
    (!status.contains(Status::OVERFLOW) && !value.is_zero()).then_some(value)
}

/// `significand` × 2^`doublings`, which may have thousands of digits.
fn whole_digits(significand: u64, mut doublings: u32) -> String {
    const LIMB: u128 = 10u128.pow(18);
    // The least significant comes first.
    let mut limbs = vec![u128::from(significand) % LIMB, u128::from(significand) / LIMB];
    while doublings > 0 {
        let (shift, mut carry) = (doublings.min(56), 0);
        for limb in &mut limbs {
            let product = (*limb << shift) + carry;
            (*limb, carry) = (product % LIMB, product / LIMB);
        }
        limbs.extend((carry > 0).then_some(carry));
        doublings -= shift;
    }
    let digits: String = limbs.iter().rev().map(|limb| format!("{limb:018}")).collect();
    digits.trim_start_matches('0').to_owned()
}

/// `significand` / 2^`halvings`, with a tie rounded to the even digit.
fn fractional_digits(significand: u64, halvings: u32) -> String {
    const SCALE: u128 = 10u128.pow(DECIMALS as u32);
    // This is below 2^121, so it rounds to zero after 127 halvings as after any more.
    let (scaled, halvings) = (u128::from(significand) * SCALE, halvings.min(127));
    let is_odd = (scaled >> halvings) & 1;
    let rounded = (scaled + (1 << (halvings - 1)) - 1 + is_odd) >> halvings;
    let digits = format!("{}.{:0DECIMALS$}", rounded / SCALE, rounded % SCALE);
    digits.trim_end_matches('0').trim_end_matches('.').to_owned()
}
