//! How a node shares out the disk that it is on.

use std::path::Path;

use crate::Error;

const MAX_RESERVE_BYTES: u64 = 2 << 30;

/// A file system's size in bytes.
pub(crate) struct Space {
    pub(crate) total: u64,
    pub(crate) free: u64,
}

impl Space {
    pub(crate) fn measure(path: &Path) -> Result<Self, Error> {
        let disk = rustix::fs::statvfs(path).map_err(std::io::Error::from);
        let disk = disk.map_err(Error::while_trying("measure the disk"))?;
        Ok(Self { total: disk.f_blocks * disk.f_frsize, free: disk.f_bavail * disk.f_frsize })
    }

    /// What is kept free for the log, flushes and compactions that draining a backlog takes.
    pub(crate) fn reserve(&self) -> u64 {
        (self.total / 3).min(MAX_RESERVE_BYTES)
    }

    pub(crate) fn room_for_log(&self) -> u64 {
        self.total / 16
    }
}
