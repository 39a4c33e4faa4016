//! Evicts files from the kernel's page cache, so that the next read of them goes to the disk.

use std::fs::{self, File};
use std::io;
use std::path::Path;
use std::time::Duration;

/// Spreads out the cache misses that eviction causes for clients.
const PAUSE_PER_FILE: Duration = Duration::from_millis(20);

#[cfg_attr(not(target_os = "linux"), expect(unused_variables))]
pub(crate) fn evict(file: &File) -> io::Result<()> {
    #[cfg(target_os = "linux")]
    rustix::fs::fadvise(file, 0, None, rustix::fs::Advice::DontNeed)?;
    Ok(())
}

/// Evicts each file in a directory. One that cannot be opened is left for its reader to report.
pub(crate) fn evict_slowly(directory: &Path) {
    for entry in fs::read_dir(directory).into_iter().flatten().flatten() {
        File::open(entry.path()).and_then(|file| evict(&file)).ok();
        std::thread::sleep(PAUSE_PER_FILE);
    }
}
