//! Finds the files that a state has lost. RocksDB reports few of them as corruption.
//!
//! Only a file that is not there, or is too short, counts. A file that cannot be opened for any
//! other reason, such as its permissions, may well be sound.

use std::fs;
use std::io::ErrorKind;
use std::path::Path;

use rocksdb::DB;

use crate::usage::Usage;
use crate::{Error, Result};

/// Without `CURRENT`, RocksDB would say that there is no database.
pub(crate) fn check_current(directory: &Path) -> Result<()> {
    let current = directory.join("CURRENT");
    if current.try_exists()? {
        Ok(())
    } else {
        Err(Error::damaged(format!("{current:?} is missing")))
    }
}

/// RocksDB looks for a few of its tables when it opens, and for other files only to read them.
pub(crate) fn check_present(db: &DB) -> Result<()> {
    for table in db.live_files()? {
        let path = db.path().join(table.name.trim_start_matches('/'));
        if length(&path)? < table.size as u64 {
            return Err(Error::damaged(format!("{path:?} is missing or cut short")));
        }
    }
    let mut blob_bytes = 0;
    let expected = Usage::of(db)?.blobs;
    for entry in fs::read_dir(db.path())? {
        let path = entry?.path();
        if path.extension().is_some_and(|it| it == "blob") {
            // One that a crash left over may be going just now, and then counts for nothing.
            blob_bytes += length(&path)?;
        }
    }
    if blob_bytes < expected {
        return Err(Error::damaged("a blob file is missing or cut short"));
    }
    Ok(())
}

/// For an error from a state whose files nothing is deleting. RocksDB's C interface gives only the
/// text, and these words are RocksDB's own, whatever the locale.
pub(crate) fn missing_is_damage(error: rocksdb::Error) -> Error {
    if error.as_ref().starts_with("IO error: No such file or directory") {
        Error::damaged(error)
    } else {
        error.into()
    }
}

fn length(path: &Path) -> Result<u64> {
    match fs::metadata(path) {
        Ok(file) => Ok(file.len()),
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(0),
        Err(error) => Err(Error::Io(format!("{path:?}: {error}"))),
    }
}
