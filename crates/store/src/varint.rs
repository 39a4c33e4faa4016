//! Numbers in as few bytes as they need (LEB128), for values that hold many small items.

use crate::{Error, Result};

const MORE: u8 = 0x80;

#[inline]
pub fn put(output: &mut Vec<u8>, mut number: u64) {
    while number >= u64::from(MORE) {
        output.push(number as u8 | MORE);
        number >>= 7;
    }
    output.push(number as u8);
}

/// Writes `bytes` after their length.
#[inline]
pub fn put_bytes(output: &mut Vec<u8>, bytes: &[u8]) {
    put(output, bytes.len() as u64);
    output.extend_from_slice(bytes);
}

#[inline(always)]
pub fn take(input: &mut &[u8]) -> Result<u64> {
    let mut number = 0;
    for shift in (0..u64::BITS).step_by(7) {
        let &byte = input.split_off_first().ok_or_else(malformed)?;
        number |= u64::from(byte & !MORE) << shift;
        if byte < MORE {
            return Ok(number);
        }
    }
    Err(malformed())
}

#[inline(always)]
pub fn take_bytes<'a>(input: &mut &'a [u8]) -> Result<&'a [u8]> {
    let len = usize::try_from(take(input)?).map_err(|_| malformed())?;
    input.split_off(..len).ok_or_else(malformed)
}

#[cold]
fn malformed() -> Error {
    Error::inconsistent("a value is malformed")
}
