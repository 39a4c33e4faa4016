//! Redis takes every notation that C does, hexadecimal included, and never NaN.

use std::num::IntErrorKind;

/// Parses a score or a weight. A number too large or too small for a double is refused.
pub fn parse_double(text: &[u8]) -> Option<f64> {
    read(text).filter(|number| !number.out_of_range).map(|number| number.value)
}

/// Parses one end of a range of scores. It may begin with spaces and ends at its first NUL. If it
/// is empty it is zero, and if it is out of range it is the nearest double.
pub fn parse_double_leniently(text: &[u8]) -> Option<f64> {
    let text = text.split(|&byte| byte == 0).next().unwrap_or_default();
    if text.is_empty() {
        return Some(0.0);
    }
    let start = text.iter().position(|byte| !matches!(byte, b' ' | b'\t'..=b'\r'))?;
    read(&text[start..]).map(|number| number.value)
}

struct Number {
    value: f64,
    /// It is infinite or zero only because of rounding.
    out_of_range: bool,
}

fn read(text: &[u8]) -> Option<Number> {
    let text = str::from_utf8(text).ok()?;
    let unsigned = text.strip_prefix(['+', '-']).unwrap_or(text);
    let (value, digits) = match unsigned.strip_prefix("0x").or(unsigned.strip_prefix("0X")) {
        Some(rest) => {
            let (digits, exponent) = rest.split_once(['p', 'P']).unwrap_or((rest, "0"));
            let size = hexadecimal(digits, exponent)?;
            (if text.starts_with('-') { -size } else { size }, digits)
        }
        None => (text.parse().ok()?, unsigned.split(['e', 'E']).next()?),
    };
    let has_value = || digits.bytes().any(|digit| digit.is_ascii_hexdigit() && digit != b'0');
    let is_a_word = digits.starts_with(['i', 'I']);
    let out_of_range = (value == 0.0 || value.is_infinite()) && !is_a_word && has_value();
    (!value.is_nan()).then_some(Number { value, out_of_range })
}

/// The double nearest to `digits`, as in `1.8`, times two to the decimal power `exponent`.
fn hexadecimal(digits: &str, exponent: &str) -> Option<f64> {
    let (whole, fraction) = digits.split_once('.').unwrap_or((digits, ""));
    if whole.is_empty() && fraction.is_empty() {
        return None;
    }
    let exponent = exponent.parse::<i32>().or_else(|error| match error.kind() {
        IntErrorKind::PosOverflow => Ok(i32::MAX),
        IntErrorKind::NegOverflow => Ok(i32::MIN),
        _ => Err(error),
    });
    let mut exponent = i64::from(exponent.ok()?) - 4 * fraction.len() as i64;
    let mut mantissa = 0u64;
    for digit in whole.chars().chain(fraction.chars()) {
        let digit = u64::from(digit.to_digit(16)?);
        if mantissa.leading_zeros() >= 4 {
            mantissa = mantissa << 4 | digit;
        } else {
            // Digits beyond a double's precision matter only for breaking a tie.
            mantissa |= u64::from(digit != 0);
            exponent += 4;
        }
    }
    Some(scale(mantissa, exponent))
}

/// `mantissa` times two to the power `exponent`, rounded once.
fn scale(mantissa: u64, exponent: i64) -> f64 {
    const MIN_EXPONENT: i64 = -1074;
    // Bits below the smallest double go first, or they would be rounded twice. Two stay, for the
    // rounding to go by.
    let excess = (MIN_EXPONENT - 2 - exponent).clamp(0, 64);
    let kept = u128::from(mantissa) >> excess;
    let mantissa = kept as u64 | u64::from(kept << excess != u128::from(mantissa));
    // In two steps, since the power alone may be out of range.
    let exponent = exponent.clamp(MIN_EXPONENT - 2, 2000) as i32;
    mantissa as f64 * 2f64.powi(exponent / 2) * 2f64.powi(exponent - exponent / 2)
}
