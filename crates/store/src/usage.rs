//! The disk space that a state's files use.

use rocksdb::DB;

use crate::Result;

/// Sizes are in bytes.
pub(crate) struct Usage {
    pub(crate) tables: u64,
    pub(crate) blobs: u64,
    /// How much of `blobs` nothing refers to any more.
    pub(crate) blob_garbage: u64,
    pub(crate) blob_files: u64,
    /// About how many keys there are.
    pub(crate) keys: u64,
}

impl Usage {
    pub(crate) fn of(db: &DB) -> Result<Self> {
        let property = |name: &str| db.property_int_value(name).map(Option::unwrap_or_default);
        Ok(Self {
            tables: property("rocksdb.live-sst-files-size")?,
            blobs: property("rocksdb.live-blob-file-size")?,
            blob_garbage: property("rocksdb.live-blob-file-garbage-size")?,
            blob_files: property("rocksdb.num-blob-files")?,
            keys: property("rocksdb.estimate-num-keys")?,
        })
    }

    pub(crate) fn total(&self) -> u64 {
        self.tables + self.blobs
    }
}
