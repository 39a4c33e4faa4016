//! The bytes of a dump, and the numbers that they encode.

use std::io::BufRead;

use crate::checksum::{CRC, Checksum};
use crate::error::{Error, Result};
use crate::value::StreamId;

/// The longest listpack that Redis makes.
const DEFAULT_LIMIT: usize = 1 << 30;

/// What a string begins with.
pub enum Prefix {
    Length(u64),
    /// The number of a special encoding.
    Special(u8),
}

pub struct Input<R> {
    source: R,
    /// Absent if the bytes have been checked already.
    checksum: Option<Checksum>,
    pub consumed: u64,
    /// The longest string that may be read whole.
    pub limit: usize,
    /// Whether each string uses up that much of the limit.
    pub is_limit_shared: bool,
}

impl<R: BufRead> Input<R> {
    pub fn new(source: R) -> Self {
        Self { source, checksum: None, consumed: 0, limit: DEFAULT_LIMIT, is_limit_shared: false }
    }

    /// All its strings together may have `limit` bytes. That bounds the time spent on a small input
    /// which decompresses to a great deal.
    pub fn with_shared_limit(source: R, limit: usize) -> Self {
        Self { limit, is_limit_shared: true, ..Self::new(source) }
    }

    pub fn check_length(&self, length: u64) -> Result<()> {
        let limit = self.limit;
        if length > limit as u64 { Err(Error::TooLong { length, limit }) } else { Ok(()) }
    }

    pub fn with_checksum(source: R) -> Self {
        Self { checksum: Some(CRC.digest()), ..Self::new(source) }
    }

    /// The checksum of all that has been read.
    pub fn take_checksum(&mut self) -> u64 {
        self.checksum.take().map_or(0, Checksum::finalize)
    }

    pub fn into_source(self) -> R {
        self.source
    }

    pub fn fill(&mut self, bytes: &mut [u8]) -> Result<()> {
        self.source.read_exact(bytes)?;
        self.consumed += bytes.len() as u64;
        if let Some(checksum) = &mut self.checksum {
            checksum.update(bytes);
        }
        Ok(())
    }

    pub fn append(&mut self, bytes: &mut Vec<u8>, count: usize) -> Result<()> {
        const STEP: usize = 64 << 10;
        let end = bytes.len() + count;
        while bytes.len() < end {
            let start = bytes.len();
            bytes.resize(end.min(start + STEP), 0);
            self.fill(&mut bytes[start..])?;
        }
        Ok(())
    }

    pub fn array<const N: usize>(&mut self) -> Result<[u8; N]> {
        let mut bytes = [0; N];
        self.fill(&mut bytes).map(|()| bytes)
    }

    pub fn byte(&mut self) -> Result<u8> {
        self.array().map(|[byte]| byte)
    }

    pub fn prefix(&mut self) -> Result<Prefix> {
        let first = self.byte()?;
        Ok(Prefix::Length(match first {
            0x00..=0x3f => first.into(),
            0x40..=0x7f => u16::from_be_bytes([first & 0x3f, self.byte()?]).into(),
            0x80 => u32::from_be_bytes(self.array()?).into(),
            0x81 => u64::from_be_bytes(self.array()?),
            0xc0.. => return Ok(Prefix::Special(first & 0x3f)),
            _ => return Err(Error::Damaged("a length has an unknown encoding")),
        }))
    }

    /// A count, or any other number that is stored in as few bytes as it needs.
    pub fn number(&mut self) -> Result<u64> {
        match self.prefix()? {
            Prefix::Length(number) => Ok(number),
            Prefix::Special(_) => Err(Error::Damaged("a string stands where a number belongs")),
        }
    }

    /// A time in milliseconds. A negative one stands for none.
    pub fn time(&mut self) -> Result<Option<u64>> {
        Ok(i64::from_le_bytes(self.array()?).try_into().ok())
    }

    /// An id that is stored as two numbers.
    pub fn id(&mut self) -> Result<StreamId> {
        Ok(StreamId { ms: self.number()?, seq: self.number()? })
    }

    /// An id that is stored as 16 bytes.
    pub fn raw_id(&mut self) -> Result<StreamId> {
        self.array().map(StreamId::from_bytes)
    }
}

/// Counts one off, unless none is left.
pub fn take_one(left: &mut u64) -> bool {
    left.checked_sub(1).map(|fewer| *left = fewer).is_some()
}
