//! The payloads of `DUMP` and `FUNCTION DUMP`: a body, a version and a checksum.

use super::input::Input;
use super::value::Value;
use crate::checksum::{self, CRC};
use crate::codes;
use crate::error::{Error, Result};
use crate::value::{Kind, Part};
use crate::version::Dialect;

/// Reads the value that `DUMP` returned. As in Redis, any bytes may follow the value.
pub struct Payload<'a> {
    body: &'a [u8],
    input: Input<&'a [u8]>,
    kind: Kind,
    value: Value,
}

impl<'a> Payload<'a> {
    /// Checks the version and the checksum. The value may decompress to about `limit` bytes.
    pub fn open(payload: &'a [u8], limit: usize) -> Result<Self> {
        let (body, dialect) = unseal(payload)?;
        let mut input = Input::with_shared_limit(body, limit);
        let code = input.byte()?;
        Value::check_type(code, dialect)?;
        let (kind, value) = Value::open(&mut input, code)?;
        Ok(Self { body, input, kind, value })
    }

    pub fn kind(&self) -> &Kind {
        &self.kind
    }

    pub fn next_part(&mut self) -> Result<Option<Part>> {
        self.value.next(&mut self.input)
    }

    /// What follows the value, once its last part has been read.
    pub fn trailer(&self) -> &'a [u8] {
        self.body.get(self.input.consumed as usize..).unwrap_or_default()
    }
}

/// The sources of the libraries that `FUNCTION DUMP` returned, which may have `limit` bytes in all.
pub fn read_libraries(payload: &[u8], limit: usize) -> Result<Vec<Vec<u8>>> {
    let (body, _) = unseal(payload)?;
    let (mut input, mut libraries) = (Input::with_shared_limit(body, limit), Vec::new());
    while input.consumed < body.len() as u64 {
        let code = match input.byte()? {
            codes::LIBRARY => input.string()?,
            codes::PRERELEASE_FUNCTION => return Err(Error::PrereleaseFunction),
            other => return Err(Error::UnknownType(other)),
        };
        // An empty library takes memory too.
        input.check_length(size_of_val(&code) as u64)?;
        input.limit -= size_of_val(&code);
        libraries.push(code);
    }
    Ok(libraries)
}

fn unseal(payload: &[u8]) -> Result<(&[u8], Dialect)> {
    let (checked, stored) = payload.split_last_chunk().ok_or(Error::NotADump)?;
    let (body, version) = checked.split_last_chunk().ok_or(Error::NotADump)?;
    if !checksum::matches(*stored, CRC.checksum(checked)) {
        return Err(Error::Checksum);
    }
    Ok((body, Dialect::of_version(u16::from_le_bytes(*version))?))
}
