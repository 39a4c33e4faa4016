//! The Redis wire protocol, without I/O.
//!
//! [`Decoder`] turns a client's bytes into [`Request`]s, and [`Reply`] writes answers in the
//! client's [`Protocol`]. [`Value`] reads answers back. [`Address`] names a server.

mod address;
mod decoder;
mod double;
mod error;
mod inline;
mod reply;
mod request;
mod token;
mod value;

pub use address::Address;
pub use decoder::{Decoder, MAX_ARGUMENT_BYTES, MAX_REQUEST_BYTES, Partial};
pub use double::{DoubleText, parse_double, parse_double_leniently};
pub use error::ProtocolError;
pub use reply::{OpenArray, Protocol, Reply};
pub use request::{Arguments, Request, Requests};
pub use token::{MalformedReply, Token};
pub use value::Value;

/// The part of `text` before its first NUL byte, which is all that Redis's C code would see.
pub fn until_nul(text: &[u8]) -> &[u8] {
    text.split(|&byte| byte == 0).next().unwrap_or_default()
}

/// Parses a decimal integer as strictly as Redis does: no spaces, no `+`, no leading zeros.
pub fn parse_integer(text: &[u8]) -> Option<i64> {
    let (negative, digits) = match text {
        [b'0'] => return Some(0),
        [b'-', digits @ ..] => (true, digits),
        digits => (false, digits),
    };
    if !matches!(digits.first(), Some(b'1'..=b'9')) {
        return None;
    }
    // Accumulated below zero, where there is room for `i64::MIN`.
    let below_zero = digits.iter().try_fold(0i64, |sum, digit| {
        let digit = digit.is_ascii_digit().then(|| i64::from(digit - b'0'))?;
        sum.checked_mul(10)?.checked_sub(digit)
    })?;
    if negative { Some(below_zero) } else { below_zero.checked_neg() }
}

/// The same bytes, which keep `guard` until their last clone or slice is dropped.
pub fn guarded(bytes: bytes::Bytes, guard: impl Send + 'static) -> bytes::Bytes {
    struct Guarded<G>(bytes::Bytes, G);

    impl<G> AsRef<[u8]> for Guarded<G> {
        fn as_ref(&self) -> &[u8] {
            &self.0
        }
    }
    bytes::Bytes::from_owner(Guarded(bytes, guard))
}
