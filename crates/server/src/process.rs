//! What the operating system says about this process.

use std::fs;
use std::time::{Duration, SystemTime};

pub(crate) fn unix_time() -> Duration {
    SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default()
}

/// A size from `/proc/self/status`, such as `VmRSS:`. It is known on Linux only.
pub(crate) fn memory_bytes(field: &str) -> Option<u64> {
    let status = fs::read_to_string("/proc/self/status").ok()?;
    let size = status.lines().find_map(|line| line.strip_prefix(field))?;
    Some(size.strip_suffix("kB")?.trim().parse::<u64>().ok()? << 10)
}

/// Known on Linux only.
pub fn resident_bytes() -> Option<u64> {
    memory_bytes("VmRSS:")
}

/// The processor time that the process has used itself, and in the kernel. Known on Linux only.
pub(crate) fn cpu_seconds() -> Option<[f64; 2]> {
    const TICKS_PER_SECOND: f64 = 100.0;
    let stat = fs::read_to_string("/proc/self/stat").ok()?;
    let mut after_name = stat.rsplit(')').next()?.split_whitespace().skip(11);
    let mut next = || Some(after_name.next()?.parse::<f64>().ok()? / TICKS_PER_SECOND);
    Some([next()?, next()?])
}
