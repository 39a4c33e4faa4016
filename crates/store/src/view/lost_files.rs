//! Finds the files that a state has lost. RocksDB reports few of them as corruption.
//!
//! Only a file that is missing or too short counts as lost. A file that cannot be opened for any
//! other reason, such as its permissions, may well be intact.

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

/// Checks that all tables and blob files are present. On opening, RocksDB checks only a few tables,
/// and notices any other missing file only when it reads that file.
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
            // RocksDB may be deleting a file left over from a crash, which then has length zero.
            blob_bytes += length(&path)?;
        }
    }
    if blob_bytes < expected {
        return Err(Error::damaged("a blob file is missing or cut short"));
    }
    Ok(())
}

/// Turns "no such file" into damage. Use it only while nothing can delete the state's files.
/// RocksDB's C interface gives only the error's text, but this text does not depend on the locale.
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
