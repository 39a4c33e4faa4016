//! The memory allocator, set up so that what a node frees also leaves its resident size.
//!
//! By default mimalloc keeps freed memory for four seconds, and then until it is next busy. One
//! large command's memory would then add to the next one's.

use std::time::Duration;

use mimalloc::{MiMalloc, sys};

#[global_allocator]
static ALLOCATOR: MiMalloc = MiMalloc;

/// A block of this size is returned as soon as it is freed. Ordinary batches are smaller.
const LARGE_BLOCK_KIB: std::ffi::c_long = 6 << 10;
const RETURN_INTERVAL: Duration = Duration::from_millis(250);

pub async fn keep_returning_memory() {
    mimalloc::option_set(sys::mi_option_arena_purge_immediate_size, LARGE_BLOCK_KIB);
    loop {
        tokio::time::sleep(RETURN_INTERVAL).await;
        tokio::task::spawn_blocking(|| mimalloc::collect(true)).await.ok();
    }
}
