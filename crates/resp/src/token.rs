//! Reads replies piece by piece, without copying them.

use crate::parse_integer;

/// A value that has no elements, or the header of one that has.
#[derive(Clone, Copy, Debug)]
pub enum Token<'a> {
    Simple(&'a [u8]),
    Error(&'a [u8]),
    Integer(i64),
    Bulk(&'a [u8]),
    /// With its format prefix, such as `txt:`.
    Verbatim(&'a [u8]),
    /// As it was spelled.
    Double(&'a [u8]),
    Boolean(bool),
    Null,
    NullBulk,
    NullArray,
    Array(usize),
    Set(usize),
    Push(usize),
    /// With its number of pairs.
    Map(usize),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("malformed reply")]
pub struct MalformedReply;

pub(crate) enum Stop {
    Incomplete,
    Malformed,
}

impl<'a> Token<'a> {
    /// Takes the first token off a reply that is known to be complete.
    pub fn take(input: &mut &'a [u8]) -> Result<Self, MalformedReply> {
        Self::read(input).map_err(|_| MalformedReply)
    }

    /// Takes a whole reply, with all its elements, off `input`.
    pub fn take_reply(input: &mut &'a [u8]) -> Result<&'a [u8], MalformedReply> {
        let (whole, mut tokens) = (*input, 1_usize);
        while tokens > 0 {
            let elements = match Self::take(input)? {
                Self::Array(len) | Self::Set(len) | Self::Push(len) => len,
                Self::Map(pairs) => pairs.saturating_mul(2),
                _ => 0,
            };
            tokens = (tokens - 1).saturating_add(elements);
        }
        Ok(&whole[..whole.len() - input.len()])
    }

    pub(crate) fn read(input: &mut &'a [u8]) -> Result<Self, Stop> {
        let end = memchr::memchr(b'\r', input).ok_or(Stop::Incomplete)?;
        let (&kind, line) = take(input, end)?.split_first().ok_or(Stop::Malformed)?;
        let number = || parse_integer(line).ok_or(Stop::Malformed);
        let length = || usize::try_from(number()?).map_err(|_| Stop::Malformed);
        Ok(match (kind, line) {
            (b'+', _) => Self::Simple(line),
            (b'-', _) => Self::Error(line),
            (b':', _) => Self::Integer(number()?),
            (b',', _) => Self::Double(line),
            (b'#', b"t" | b"f") => Self::Boolean(line == b"t"),
            (b'_', b"") => Self::Null,
            (b'$', b"-1") => Self::NullBulk,
            (b'*', b"-1") => Self::NullArray,
            (b'$', _) => Self::Bulk(take(input, length()?)?),
            (b'=', _) => Self::Verbatim(take(input, length()?)?),
            (b'*', _) => Self::Array(length()?),
            (b'~', _) => Self::Set(length()?),
            (b'>', _) => Self::Push(length()?),
            (b'%', _) => Self::Map(length()?),
            _ => return Err(Stop::Malformed),
        })
    }
}

/// Takes `length` bytes and the line ending after them.
fn take<'a>(input: &mut &'a [u8], length: usize) -> Result<&'a [u8], Stop> {
    let (taken, rest) = input.split_at_checked(length).ok_or(Stop::Incomplete)?;
    let (ending, rest) = rest.split_at_checked(2).ok_or(Stop::Incomplete)?;
    *input = rest;
    if ending == b"\r\n" { Ok(taken) } else { Err(Stop::Malformed) }
}
