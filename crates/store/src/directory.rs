//! Durability of the names in a directory.

use std::fs::File;
use std::io;
use std::path::Path;

/// Makes the files that were created, renamed or removed in a directory stay so after a power cut.
pub fn sync_directory(path: &Path) -> io::Result<()> {
    File::open(path)?.sync_all()
}
