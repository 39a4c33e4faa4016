//! Why a script was refused or stopped. An error that the script itself raises is not one of these:
//! that is its reply.

use crate::limits::MAX_SCRIPT_MEMORY_BYTES;

/// The error reply for the client, which starts with its code.
#[derive(Debug)]
pub struct Error(pub Vec<u8>);

pub(crate) type Result<T, E = Error> = std::result::Result<T, E>;

impl Error {
    pub(crate) fn new(message: impl Into<Vec<u8>>) -> Self {
        Self(message.into())
    }

    /// `message`, followed by `text` from the script, which need not be UTF-8.
    pub(crate) fn quoting(message: &str, text: &[u8]) -> Self {
        Self([message.as_bytes(), resp::until_nul(text)].concat())
    }

    /// For a library that failed while it loaded.
    pub(crate) fn not_registered(cause: &[u8]) -> Self {
        Self::quoting("ERR Error registering functions: ", cause)
    }

    pub fn out_of_memory() -> Self {
        let limit = MAX_SCRIPT_MEMORY_BYTES >> 20;
        Self::new(format!(
            "ERR the script used more than {limit} MiB of memory; it changed nothing"
        ))
    }
}
