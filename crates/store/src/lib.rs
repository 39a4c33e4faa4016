//! The replicated state: an ordered map of bytes on RocksDB.
//!
//! Nothing here knows a command. A command reads and writes through a [`Txn`], which lays an
//! [`Overlay`] of writes not yet applied over a [`View`] of RocksDB. The overlay yields
//! [`Effect`]s, which travel through the Raft log and reach every node's [`Store::apply`].
//! [`layout`] says which key holds what, and a [`Tree`] keeps an index clear of tombstones.

mod allowance;
mod blobs;
mod compaction;
mod directory;
mod format;
mod key;
mod layer;
pub mod layout;
mod options;
mod overlay;
mod reclaim;
mod scan;
mod store;
mod tombstones;
mod tree;
mod txn;
mod usage;
pub mod varint;
mod view;

pub use allowance::{Allowance, Purpose};
pub use directory::sync_directory;
pub use format::Format;
pub use key::{Key, KeyRange, KeyReader};
pub use layer::Effect;
pub use overlay::Overlay;
pub use scan::{Direction, Scan};
pub use store::{Checkpoint, LARGE_WRITE_BYTES, Store};
pub use tree::Tree;
pub use txn::Txn;
pub use view::{Reads, State, View};

/// After [`Error::Damaged`] or [`Error::Io`], the node must stop serving its state.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// This node's copy differs from what was written. Copying another node's state repairs it.
    #[error("the state is damaged: {0}")]
    Damaged(String),
    /// A record is as it was written, but breaks an invariant. Every node has the same record, so
    /// only the work that needs it fails.
    #[error("a stored record is inconsistent: {0}")]
    Inconsistent(String),
    #[error("cannot use the state: {0}")]
    Io(String),
    /// Only from a view that has an [`Allowance`].
    #[error("the read needs {wanted} bytes of memory")]
    NoMemory { wanted: usize },
    /// Only from a view whose allowance is [`Allowance::without_waiting`].
    #[error("the read needs the disk")]
    WouldWait,
}

impl Error {
    /// For a file that is missing, or a record without which the node cannot follow the log.
    pub fn damaged(what: impl std::fmt::Display) -> Self {
        Self::Damaged(what.to_string())
    }

    /// For a record of the clients' data that does not decode, or that contradicts another.
    pub fn inconsistent(what: impl std::fmt::Display) -> Self {
        Self::Inconsistent(what.to_string())
    }
}

impl From<rocksdb::Error> for Error {
    fn from(error: rocksdb::Error) -> Self {
        match error.kind() {
            rocksdb::ErrorKind::Corruption => Self::Damaged(error.into_string()),
            _ => Self::Io(error.into_string()),
        }
    }
}

impl From<std::io::Error> for Error {
    fn from(error: std::io::Error) -> Self {
        Self::Io(error.to_string())
    }
}

pub type Result<T> = std::result::Result<T, Error>;
