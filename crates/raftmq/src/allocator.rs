//! The memory allocator, set up so that what a node frees also leaves its resident size.
//!
//! By default mimalloc keeps freed memory for four seconds, and then until it is next busy. One
//! large command's memory would then add to the next one's.

use std::time::{Duration, Instant};

use mimalloc::{MiMalloc, sys};

#[global_allocator]
static ALLOCATOR: MiMalloc = MiMalloc;

/// A block of this size is returned as soon as it is freed. Ordinary batches are smaller.
const LARGE_BLOCK_KIB: std::ffi::c_long = 6 << 10;
const CHECK_INTERVAL: Duration = Duration::from_millis(250);
/// Memory that is returned and then needed again costs page faults. So it is returned at every check
/// only while the node is this much larger than it has lately been, and otherwise seldom.
const SURGE_BYTES: u64 = 64 << 20;
const ROUTINE_INTERVAL: Duration = Duration::from_secs(10);

pub async fn keep_returning_memory() {
    mimalloc::option_set(sys::mi_option_arena_purge_immediate_size, LARGE_BLOCK_KIB);
    let (mut lowest, mut routine_at) = (u64::MAX, Instant::now());
    loop {
        tokio::time::sleep(CHECK_INTERVAL).await;
        let resident = server::resident_bytes().unwrap_or(0);
        let is_routine = routine_at.elapsed() >= ROUTINE_INTERVAL;
        if is_routine || resident.saturating_sub(lowest) >= SURGE_BYTES {
            tokio::task::spawn_blocking(|| mimalloc::collect(true)).await.ok();
        }
        lowest = lowest.min(resident);
        if is_routine {
            // Halfway, so that a surge which is under way still counts as one.
            (lowest, routine_at) = (lowest.midpoint(resident), Instant::now());
        }
    }
}
