//! How a node shares out its disk, and which of the cluster's disks are nearly full.

use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use engine::NodeId;
use foldhash::HashMap;
use parking_lot::Mutex;
use tokio::sync::Notify;

use crate::error::Error;

const MAX_RESERVE_BYTES: u64 = 2 << 30;
/// A follower's report that its disk is full lapses if it is not repeated.
const REPORT_LIFE: Duration = Duration::from_secs(2);

/// A file system's size in bytes.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct DiskSpace {
    pub(crate) total: u64,
    pub(crate) free: u64,
}

impl DiskSpace {
    pub(crate) fn measure(path: &Path) -> Result<Self, Error> {
        let disk = rustix::fs::statvfs(path).map_err(std::io::Error::from);
        let disk = disk.map_err(Error::while_trying("measure the disk"))?;
        Ok(Self { total: disk.f_blocks * disk.f_frsize, free: disk.f_bavail * disk.f_frsize })
    }

    /// The space kept free for the log writes, flushes and compactions needed to drain a backlog.
    pub(crate) fn reserve(&self) -> u64 {
        (self.total / 3).min(MAX_RESERVE_BYTES)
    }

    pub(crate) fn room_for_log(&self) -> u64 {
        self.total / 16
    }
}

#[derive(Debug, Default)]
pub(crate) struct FullDisks {
    own: AtomicBool,
    own_space: Mutex<DiskSpace>,
    /// On the leader: the followers that report a full disk, and when each last did.
    reported: Mutex<HashMap<NodeId, Instant>>,
    filled: Notify,
}

impl FullDisks {
    pub(crate) fn own_is_full(&self) -> bool {
        self.own.load(Ordering::Relaxed)
    }

    /// As it was last measured.
    pub(crate) fn own_space(&self) -> DiskSpace {
        *self.own_space.lock()
    }

    /// Records whether this node's disk is nearly full, and returns the previous value.
    pub(crate) fn set_own(&self, space: DiskSpace, full: bool) -> bool {
        *self.own_space.lock() = space;
        let was_full = self.own.swap(full, Ordering::Relaxed);
        if full && !was_full {
            self.filled.notify_one();
        }
        was_full
    }

    /// Every voter stores all the data, so one full disk is enough to refuse new data.
    pub(crate) fn any_is_full(&self, mut voters: impl Iterator<Item = NodeId>) -> bool {
        let mut reported = self.reported.lock();
        reported.retain(|_, at| at.elapsed() < REPORT_LIFE);
        self.own_is_full() || voters.any(|voter| reported.contains_key(&voter))
    }

    pub(crate) fn report(&self, node: NodeId, full: bool) {
        let mut reported = self.reported.lock();
        if !full {
            reported.remove(&node);
        } else if reported.insert(node, Instant::now()).is_none() {
            self.filled.notify_one();
        }
    }

    /// Resolves when a disk becomes nearly full. Only one task may wait for this.
    pub(crate) async fn filled(&self) {
        self.filled.notified().await;
    }
}
