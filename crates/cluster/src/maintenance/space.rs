//! Keeps room on the disk: notices it filling up, shortens the log, and frees deleted data.

use std::sync::Arc;
use std::time::{Duration, Instant};

use store::Store;
use tokio::task::spawn_blocking;
use tokio::time::sleep;

use crate::error::Error;
use crate::host::data_dir::DataDir;
use crate::host::disk_space::{DiskSpace, FullDisks};
use crate::host::ticks::{TICK, every};
use crate::log::Log;
use crate::raft::Metrics;
use crate::raft::handle::{RaftHandle, is_in_touch, matched};
use crate::state::applied::AppliedState;

/// How often free space is checked while entries are being applied. A small disk can fill in a
/// fraction of a second.
const BUSY_CHECK_INTERVAL: Duration = Duration::from_millis(10);
const RECLAIM_INTERVAL: Duration = Duration::from_secs(5);
const FULL_RECLAIM_INTERVAL: Duration = Duration::from_secs(1);
/// For a follower that is catching up, the log may grow to this many times its usual limit, plus
/// the size of the state that may have to be sent first.
const CATCH_UP_FACTOR: u64 = 4;

pub(crate) async fn watch_free_space(
    data_dir: Arc<DataDir>,
    store: Store,
    applied: AppliedState,
    full_disks: Arc<FullDisks>,
) -> Result<(), Error> {
    let mut applied = applied.watch_index();
    let mut ticks = every(TICK);
    loop {
        tokio::select! {
            _ = ticks.tick() => {}
            Ok(()) = applied.changed() => sleep(BUSY_CHECK_INTERVAL).await,
        }
        // These calls may wait for a disk that hangs, and the runtime may have only one thread.
        let (directory, store) = (data_dir.clone(), store.clone());
        let measure = move || (DiskSpace::measure(directory.path()), store.unflushed_bytes());
        let (space, unflushed) = spawn_blocking(measure).await?;
        let space = space?;
        let free = space.free.saturating_sub(unflushed?);
        let full = free < space.reserve();
        match (full_disks.set_own(space, full), full) {
            (false, true) => {
                tracing::warn!(free, "the disk is nearly full; refusing to add data");
                let data_dir = data_dir.clone();
                spawn_blocking(move || data_dir.delete_set_aside()).await??;
            }
            (true, false) => tracing::info!(free, "the disk has room again"),
            _ => {}
        }
    }
}

pub(crate) async fn keep_log_short(
    raft: RaftHandle,
    log: Log,
    store: Store,
    full_disks: Arc<FullDisks>,
    max_bytes: u64,
) -> Result<(), Error> {
    let mut ticks = every(TICK);
    loop {
        ticks.tick().await;
        let is_full = full_disks.own_is_full();
        purge_log(&raft, &log, &store, if is_full { max_bytes / 4 } else { max_bytes }, is_full)
            .await?;
    }
}

/// Frees the space of large deletions, without waiting for later writes to trigger compactions.
/// While the disk is nearly full, frees the space of all deletions, however small.
pub(crate) async fn reclaim(
    store: Store,
    applied: AppliedState,
    full_disks: Arc<FullDisks>,
) -> Result<(), Error> {
    let (mut reclaimed_at, mut compacted_at) = (Instant::now(), None);
    let mut ticks = every(FULL_RECLAIM_INTERVAL);
    loop {
        ticks.tick().await;
        let (store, applied) = (store.clone(), applied.index());
        if full_disks.own_is_full() && compacted_at != Some(applied) {
            compacted_at = spawn_blocking(move || store.compact()).await??.then_some(applied);
        } else if reclaimed_at.elapsed() >= RECLAIM_INTERVAL {
            reclaimed_at = Instant::now();
            spawn_blocking(move || store.reclaim()).await??;
        }
    }
}

pub(crate) async fn keep_scans_fast(store: Store) -> Result<(), Error> {
    let mut ticks = every(TICK);
    loop {
        ticks.tick().await;
        if store.has_costly_tombstones() {
            let store = store.clone();
            spawn_blocking(move || store.clear_tombstones()).await??;
        }
    }
}

/// Once the log passes `limit`, flushes the state and purges about the older half.
async fn purge_log(
    raft: &RaftHandle,
    log: &Log,
    store: &Store,
    limit: u64,
    is_disk_full: bool,
) -> Result<(), Error> {
    if log.bytes() <= limit {
        return Ok(());
    }
    let metrics = raft.current();
    // All nodes have the same log, so with a fixed share they would all flush at the same moments.
    let kept = fastrand::u64(limit / 8 * 3..=limit / 8 * 5);
    let mut cut = log.cut_leaving(kept).min(metrics.last_applied.map(|id| id.index));
    if metrics.state.is_leader() && !is_disk_full {
        let members = metrics.membership_config.nodes().map(|(id, _)| *id);
        let slowest =
            members.filter(|id| is_in_touch(&metrics, *id)).map(|id| matched(&metrics, id)).min();
        let store = store.clone();
        let budget = limit * CATCH_UP_FACTOR + spawn_blocking(move || store.disk_bytes()).await??;
        cut = cut.min(slowest.flatten().max(log.cut_leaving(budget)));
    }
    let Some(cut) = cut.filter(|cut| Some(*cut) > metrics.purged.map(|id| id.index)) else {
        return Ok(());
    };
    // openraft purges no further than its snapshot, which is what the state has flushed.
    if metrics.snapshot.map(|id| id.index) < Some(cut) {
        raft.trigger().snapshot().await.map_err(Error::failed)?;
        let flushed = |metrics: &Metrics| metrics.snapshot.map(|id| id.index) >= Some(cut);
        raft.wait(Some(TICK)).metrics(flushed, "flush").await.ok();
    }
    raft.trigger().purge_log(cut).await.map_err(Error::failed)
}
