//! Lists the files that a node has written.

use std::fs;
use std::path::{Path, PathBuf};

/// Those of [`files_under`] whose names end in `.extension`.
pub fn files_with_extension(directory: &Path, extension: &str) -> Vec<PathBuf> {
    let mut files = files_under(directory);
    files.retain(|file| file.extension().is_some_and(|it| it == extension));
    files
}

/// Every file in a directory and below it, in order. Files may come and go meanwhile.
pub fn files_under(directory: &Path) -> Vec<PathBuf> {
    let paths = fs::read_dir(directory).into_iter().flatten().flatten().map(|entry| entry.path());
    let mut files: Vec<_> = paths
        .flat_map(|path| if path.is_dir() { files_under(&path) } else { vec![path] })
        .collect();
    files.sort();
    files
}
