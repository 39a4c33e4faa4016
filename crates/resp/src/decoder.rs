//! Finds whole requests in a client's byte stream.
//!
//! The decoder never reserves memory for a length that a client merely announces, and never reads
//! an argument twice, however the bytes are split.

use bytes::{Buf, BytesMut};

use crate::{ProtocolError, Request, inline, parse_integer};

/// The largest single argument.
pub const MAX_ARGUMENT_BYTES: usize = 64 << 20;
/// The largest request: the largest argument, with room for the command around it.
pub const MAX_REQUEST_BYTES: usize = MAX_ARGUMENT_BYTES + (64 << 10);

const MAX_LINE_BYTES: usize = 64 << 10;
/// Redis calls a longer bulk string malformed rather than large.
const MAX_WELL_FORMED_BULK: i64 = 512 << 20;
const MAX_UNAUTHENTICATED_ARGUMENTS: i64 = 10;
const MAX_UNAUTHENTICATED_BULK: i64 = 16 << 10;

/// The state of one connection's input.
#[derive(Debug, Default)]
pub struct Decoder {
    /// How much of the current array has been checked.
    checked: usize,
    /// How many of its arguments lie beyond that.
    missing: usize,
    words: usize,
    /// Where the last argument whose length is known ends.
    known_end: usize,
    unauthenticated: bool,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Partial {
    /// Its size, up to the end of the argument that is arriving.
    pub bytes: usize,
    /// How many of its words have arrived, and how many have not.
    pub words: usize,
    pub missing: usize,
}

impl Decoder {
    /// Until a client has authenticated, it may only send small requests.
    pub fn set_authenticated(&mut self, authenticated: bool) {
        self.unauthenticated = !authenticated;
    }

    /// What is known of the request that has partly arrived.
    pub fn partial(&self) -> Partial {
        match self.missing {
            0 => Partial::default(),
            missing => Partial { bytes: self.known_end, words: self.words - missing, missing },
        }
    }

    /// Takes the next request off the front of `input`, if all of it has arrived.
    pub fn decode(&mut self, input: &mut BytesMut) -> Result<Option<Request>, ProtocolError> {
        while self.missing == 0 {
            match input.first() {
                None => return Ok(None),
                Some(b'*') => {
                    if !self.open_array(input)? {
                        return Ok(None);
                    }
                }
                Some(_) => {
                    let Some(end) = find(b'\n', input, ProtocolError::InlineTooLong)? else {
                        return Ok(None);
                    };
                    let words = inline::split(&input.split_to(end + 1))?;
                    if !words.is_empty() {
                        return Ok(Some(Request::new(&words)));
                    }
                }
            }
        }
        while self.missing > 0 {
            if !self.check_argument(input)? {
                return Ok(None);
            }
        }
        Ok(Some(Request { frame: input.split_to(self.checked).freeze() }))
    }

    /// Reads an array's header, and drops an empty array. False if more input is needed.
    fn open_array(&mut self, input: &mut BytesMut) -> Result<bool, ProtocolError> {
        let Some(line) = line(input, ProtocolError::ArrayLengthTooLong)? else { return Ok(false) };
        let header_bytes = line.len() + 2;
        match line.get(1..).and_then(parse_integer) {
            Some(..=0) => input.advance(header_bytes),
            Some(count @ ..=0x7fff_ffff) => {
                if self.unauthenticated && count > MAX_UNAUTHENTICATED_ARGUMENTS {
                    return Err(ProtocolError::UnauthenticatedArrayLength);
                }
                (self.checked, self.known_end) = (header_bytes, header_bytes);
                (self.missing, self.words) = (count as usize, count as usize);
            }
            _ => return Err(ProtocolError::InvalidArrayLength),
        }
        Ok(true)
    }

    /// Steps over one bulk string. False if more input is needed.
    fn check_argument(&mut self, input: &[u8]) -> Result<bool, ProtocolError> {
        let rest = &input[self.checked..];
        let Some(line) = line(rest, ProtocolError::BulkLengthTooLong)? else { return Ok(false) };
        let [b'$', digits @ ..] = line else { return Err(ProtocolError::ExpectedBulk(rest[0])) };
        let Some(length @ 0..=MAX_WELL_FORMED_BULK) = parse_integer(digits) else {
            return Err(ProtocolError::InvalidBulkLength);
        };
        if self.unauthenticated && length > MAX_UNAUTHENTICATED_BULK {
            return Err(ProtocolError::UnauthenticatedBulkLength);
        }
        let end = self.checked + line.len() + 2 + length as usize + 2;
        if length as usize > MAX_ARGUMENT_BYTES || end > MAX_REQUEST_BYTES {
            return Err(ProtocolError::TooLarge);
        }
        self.known_end = end;
        if end > input.len() {
            return Ok(false);
        }
        self.checked = end;
        self.missing -= 1;
        Ok(true)
    }
}

/// The first line of `input` without its two-byte ending, once that has arrived.
fn line(input: &[u8], too_long: ProtocolError) -> Result<Option<&[u8]>, ProtocolError> {
    let end = find(b'\r', input, too_long)?;
    Ok(end.filter(|end| end + 2 <= input.len()).map(|end| &input[..end]))
}

fn find(byte: u8, input: &[u8], too_long: ProtocolError) -> Result<Option<usize>, ProtocolError> {
    match memchr::memchr(byte, &input[..input.len().min(MAX_LINE_BYTES + 1)]) {
        None if input.len() > MAX_LINE_BYTES => Err(too_long),
        position => Ok(position),
    }
}
