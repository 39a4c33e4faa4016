use std::path::{Path, PathBuf};
use std::thread;

use tempfile::TempDir;

/// A temporary directory that is kept, and named, if the test fails.
#[derive(Debug)]
pub struct Scratch(TempDir);

impl Scratch {
    pub fn new(purpose: &str) -> Self {
        let directory = TempDir::with_prefix(format!("raftmq-{purpose}-"));
        Self(directory.expect("cannot make a temporary directory"))
    }

    pub fn path(&self) -> &Path {
        self.0.path()
    }

    pub fn join(&self, name: impl AsRef<Path>) -> PathBuf {
        self.path().join(name)
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        if thread::panicking() {
            self.0.disable_cleanup(true);
            eprintln!("logs and data are kept in {}", self.path().display());
        }
    }
}
