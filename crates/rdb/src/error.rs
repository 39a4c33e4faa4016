//! What can go wrong in reading or writing.

use std::io;

pub type Result<T> = std::result::Result<T, Error>;

/// After an error, a reader or a writer is of no further use.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Io(io::Error),
    #[error("it is not a dump of Redis or Valkey, or it is compressed")]
    NotADump,
    #[error("the dump has RDB version {0}, which is newer than those of Redis 8.8 and Valkey 9")]
    UnknownVersion(u16),
    #[error("the dump has a value or a record of the unknown type {0}")]
    UnknownType(u8),
    #[error("the dump has a function in the format of a release candidate of Redis 7.0")]
    PrereleaseFunction,
    #[error("the dump ends too early")]
    Truncated,
    #[error("the dump is damaged: its checksum is wrong")]
    Checksum,
    #[error("the dump is damaged: {0}")]
    Damaged(&'static str),
    #[error("the dump has an element that takes {length} bytes, and there is room for {limit}")]
    TooLong { length: u64, limit: usize },
    /// The parts given to a writer do not make a value.
    #[error("the value cannot be written: {0}")]
    Unwritable(&'static str),
}

impl From<io::Error> for Error {
    fn from(error: io::Error) -> Self {
        match error.kind() {
            io::ErrorKind::UnexpectedEof => Self::Truncated,
            _ => Self::Io(error),
        }
    }
}

/// Fails as damaged, with the complaint, unless the condition holds.
pub fn ensure(condition: bool, complaint: &'static str) -> Result<()> {
    if condition { Ok(()) } else { Err(Error::Damaged(complaint)) }
}
