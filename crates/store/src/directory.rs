//! Durability of the names in a directory.

use std::fs::File;
use std::io;
use std::path::Path;

/// Syncs a directory, so that creating, renaming or removing its files survives a power cut.
pub fn sync_directory(path: &Path) -> io::Result<()> {
    File::open(path)?.sync_all()
}
