use smallvec::SmallVec;

use super::digits;

/// Whole numbers up to this size are printed with every digit.
const MAX_EXACT_INTEGER: f64 = (1u64 << 62) as f64;

/// A double as Redis spells it: `3`, `0.1`, `1e+21`, `1.2e-6`, `-inf`.
#[derive(Clone, Debug, Default)]
pub struct DoubleText(SmallVec<[u8; 32]>);

impl DoubleText {
    pub fn new(value: f64) -> Self {
        let mut text = Self::default();
        if value.is_nan() {
            text.push("nan");
            return text;
        }
        if value.is_sign_negative() {
            text.push("-");
        }
        match value.abs() {
            f64::INFINITY => text.push("inf"),
            size if size <= MAX_EXACT_INTEGER && size.fract() == 0.0 => {
                text.push(itoa::Buffer::new().format(size as u64));
            }
            size => {
                let (digits, last_place) = digits::decimal(size);
                text.push_decimal(itoa::Buffer::new().format(digits), last_place);
            }
        }
        text
    }

    /// `last_place` is the power of ten that the last digit stands for.
    fn push_decimal(&mut self, digits: &str, last_place: i32) {
        let first_place = last_place + digits.len() as i32 - 1;
        if (0..8).contains(&last_place) {
            self.push(digits);
            self.push_zeros(last_place);
        } else if !(-6..0).contains(&last_place) && (last_place > 0 || first_place.abs() > 3) {
            self.push_with_point(digits, 1);
            self.push(if first_place < 0 { "e" } else { "e+" });
            self.push(itoa::Buffer::new().format(first_place));
        } else if let Ok(first_place) = usize::try_from(first_place) {
            self.push_with_point(digits, first_place + 1);
        } else {
            self.push("0.");
            self.push_zeros(-first_place - 1);
            self.push(digits);
        }
    }

    fn push_with_point(&mut self, digits: &str, before_point: usize) {
        let (whole, fraction) = digits.split_at(before_point);
        self.push(whole);
        if !fraction.is_empty() {
            self.push(".");
            self.push(fraction);
        }
    }

    fn push_zeros(&mut self, count: i32) {
        self.0.extend((0..count).map(|_| b'0'));
    }

    fn push(&mut self, text: &str) {
        self.0.extend_from_slice(text.as_bytes());
    }
}

impl AsRef<[u8]> for DoubleText {
    fn as_ref(&self) -> &[u8] {
        &self.0
    }
}
