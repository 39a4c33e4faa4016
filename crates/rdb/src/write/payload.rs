//! The payloads of `DUMP` and `FUNCTION DUMP`: a body, a version and a checksum.

use std::io;

use super::output::Output;
use super::value::Value;
use crate::checksum::CRC;
use crate::codes;
use crate::error::{Error, Result};
use crate::value::{Kind, Part};
use crate::version::Version;

/// Builds a payload for `RESTORE`, in memory.
pub struct PayloadWriter {
    /// It is never flushed.
    output: Output<io::Empty>,
    value: Value,
}

impl PayloadWriter {
    /// `version` must hold all the parts. It matters only to hashes and streams.
    pub fn new(kind: &Kind, version: Version) -> Result<Self> {
        let mut output = Output::new(io::empty());
        let value = Value::begin(&mut output, None, kind, version)?;
        Ok(Self { output, value })
    }

    pub fn part(&mut self, part: &Part) -> Result<()> {
        self.value.part(&mut self.output, part)
    }

    /// Fails for a list, a set, a sorted set or a hash that got no parts.
    pub fn finish(self) -> Result<Vec<u8>> {
        self.finish_with(&[])
    }

    /// Puts `trailer` after the value, where Redis and Valkey ignore it.
    pub fn finish_with(mut self, trailer: &[u8]) -> Result<Vec<u8>> {
        let version = self.value.end(&mut self.output)?.ok_or(Error::Unwritable("it is empty"))?;
        self.output.bytes(trailer);
        Ok(seal(self.output, version))
    }
}

/// A payload for `FUNCTION RESTORE`, from the libraries' sources.
pub fn write_libraries(libraries: impl IntoIterator<Item = impl AsRef<[u8]>>) -> Vec<u8> {
    let mut output = Output::new(io::empty());
    for code in libraries {
        output.bytes(&[codes::LIBRARY]);
        output.string(code.as_ref());
    }
    seal(output, Version::Redis7_0)
}

fn seal(output: Output<io::Empty>, version: Version) -> Vec<u8> {
    let mut payload = output.into_buffer();
    payload.reserve_exact(10);
    payload.extend((version as u16).to_le_bytes());
    payload.extend(CRC.checksum(&payload).to_le_bytes());
    payload
}
