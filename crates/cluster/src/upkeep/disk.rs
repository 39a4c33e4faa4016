//! Keeps the log within its size, and notices a disk that is filling up.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant, SystemTime};

use engine::NodeId;
use foldhash::HashMap;
use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::task::spawn_blocking;
use tokio::time::sleep;

use super::stall::Withdrawal;
use crate::Error;
use crate::member::{Member, is_in_touch, matched};
use crate::space::Space;
use crate::ticks::{TICK, every};

/// While entries are being applied. A small disk can fill in a fraction of a second.
const BUSY_CHECK_INTERVAL: Duration = Duration::from_millis(10);
const RECLAIM_INTERVAL: Duration = Duration::from_secs(5);
const FULL_RECLAIM_INTERVAL: Duration = Duration::from_secs(1);
/// A follower's word that its disk is full lapses if it is not repeated.
const REPORT_LIFE: Duration = Duration::from_secs(2);
/// For a follower that is catching up, the log may grow to this many times its usual limit, plus
/// the size of the state that may have to be sent first.
const CATCH_UP_FACTOR: u64 = 4;

/// Which of the cluster's disks are nearly full, and what else is known of this node's.
#[derive(Debug, Default)]
pub(crate) struct Disks {
    own_full: AtomicBool,
    reported_full: Mutex<HashMap<NodeId, Instant>>,
    /// Told when a disk becomes nearly full.
    pub(crate) filled: Notify,
    withdrawal: Mutex<Withdrawal>,
    damage_found: AtomicBool,
    pub(crate) scrubbed_at: Mutex<Option<SystemTime>>,
}

impl Disks {
    pub(crate) fn own_is_full(&self) -> bool {
        self.own_full.load(Ordering::Relaxed)
    }

    pub(crate) fn withdrawal(&self) -> Withdrawal {
        *self.withdrawal.lock()
    }

    pub(crate) fn set_withdrawal(&self, withdrawal: Withdrawal) {
        *self.withdrawal.lock() = withdrawal;
    }

    pub(crate) fn damage_found(&self) -> bool {
        self.damage_found.load(Ordering::Relaxed)
    }

    pub(super) fn note_damage(&self) {
        self.damage_found.store(true, Ordering::Relaxed);
    }

    /// Every voter stores everything, so one full disk is enough to stop taking more.
    pub(crate) fn any_is_full(&self, mut voters: impl Iterator<Item = NodeId>) -> bool {
        let mut reported = self.reported_full.lock();
        reported.retain(|_, at| at.elapsed() < REPORT_LIFE);
        self.own_is_full() || voters.any(|voter| reported.contains_key(&voter))
    }

    pub(crate) fn report(&self, node: NodeId, full: bool) {
        let mut reported = self.reported_full.lock();
        if !full {
            reported.remove(&node);
        } else if reported.insert(node, Instant::now()).is_none() {
            self.filled.notify_one();
        }
    }
}

pub(crate) async fn watch_free_space(member: Arc<Member>) -> Result<(), Error> {
    let mut applied = member.driver.clients.applied_index.subscribe();
    let mut ticks = every(TICK);
    loop {
        tokio::select! {
            _ = ticks.tick() => {}
            Ok(()) = applied.changed() => sleep(BUSY_CHECK_INTERVAL).await,
        }
        // These calls may wait for a disk that hangs, and the runtime may have only one thread.
        let (data_dir, store) = (member.data_dir.clone(), member.store.clone());
        let measure = move || (Space::measure(data_dir.path()), store.unflushed_bytes());
        let (space, unflushed) = spawn_blocking(measure).await?;
        let space = space?;
        let free = space.free.saturating_sub(unflushed?);
        let full = free < space.reserve();
        match (member.disks.own_full.swap(full, Ordering::Relaxed), full) {
            (false, true) => {
                member.disks.filled.notify_one();
                tracing::warn!(free, "the disk is nearly full; refusing to add data");
                let data_dir = member.data_dir.clone();
                spawn_blocking(move || data_dir.delete_set_aside()).await??;
            }
            (true, false) => tracing::info!(free, "the disk has room again"),
            _ => {}
        }
    }
}

pub(crate) async fn keep_log_short(member: Arc<Member>) -> Result<(), Error> {
    let mut ticks = every(TICK);
    loop {
        ticks.tick().await;
        let limit = member.config.max_log_bytes;
        purge_log(&member, if member.disks.own_is_full() { limit / 4 } else { limit }).await?;
    }
}

/// Frees the space of large deletions, without waiting for further writes to push them out. While
/// the disk is nearly full, frees that of any deletion.
pub(crate) async fn reclaim(member: Arc<Member>) -> Result<(), Error> {
    let (mut reclaimed_at, mut compacted_at) = (Instant::now(), None);
    let mut ticks = every(FULL_RECLAIM_INTERVAL);
    loop {
        ticks.tick().await;
        let (store, applied) =
            (member.store.clone(), *member.driver.clients.applied_index.borrow());
        if member.disks.own_is_full() && compacted_at != Some(applied) {
            compacted_at = spawn_blocking(move || store.compact()).await??.then_some(applied);
        } else if reclaimed_at.elapsed() >= RECLAIM_INTERVAL {
            reclaimed_at = Instant::now();
            spawn_blocking(move || store.reclaim()).await??;
        }
    }
}

/// Once the log passes `limit`, flushes the state and purges about the older half.
async fn purge_log(member: &Member, limit: u64) -> Result<(), Error> {
    if member.log.bytes() <= limit {
        return Ok(());
    }
    let metrics = member.metrics();
    // All nodes have the same log, so with a fixed share they would all flush at the same moments.
    let kept = fastrand::u64(limit / 8 * 3..=limit / 8 * 5);
    let mut cut = member.log.cut_leaving(kept).min(metrics.last_applied.map(|id| id.index));
    if metrics.state.is_leader() && !member.disks.own_is_full() {
        let members = metrics.membership_config.nodes().map(|(id, _)| *id);
        let slowest =
            members.filter(|id| is_in_touch(&metrics, *id)).map(|id| matched(&metrics, id)).min();
        let store = member.store.clone();
        let budget = limit * CATCH_UP_FACTOR + spawn_blocking(move || store.disk_bytes()).await??;
        cut = cut.min(slowest.flatten().max(member.log.cut_leaving(budget)));
    }
    let Some(cut) = cut.filter(|cut| Some(*cut) > metrics.purged.map(|id| id.index)) else {
        return Ok(());
    };
    // openraft purges no further than its snapshot, which is what the state has flushed.
    if metrics.snapshot.map(|id| id.index) < Some(cut) {
        member.raft.trigger().snapshot().await.map_err(Error::failed)?;
        let flushed =
            |metrics: &crate::raft::Metrics| metrics.snapshot.map(|id| id.index) >= Some(cut);
        member.raft.wait(Some(TICK)).metrics(flushed, "flush").await.ok();
    }
    member.raft.trigger().purge_log(cut).await.map_err(Error::failed)
}
