//! Takes a node out of the leadership while its disk does not answer.
//!
//! Raft alone would keep such a node as the leader, since a leader's heartbeats need no disk.

use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio::time::{sleep, timeout};

use crate::error::Error;
use crate::host::disk_health::{DiskHealth, Withdrawal};
use crate::host::ticks::{TICK, every};
use crate::host::wait_timer::WaitTimer;
use crate::log::Log;
use crate::membership::Members;
use crate::membership::handover::hand_over;
use crate::membership::quorum::is_majority;
use crate::proto::DiskSpeed;
use crate::raft::handle::{RaftHandle, is_in_touch};

/// If a handover takes longer than this, the leader falls silent and is replaced by an election.
const HANDOVER_TIMEOUT: Duration = Duration::from_millis(500);

pub(crate) async fn withdraw_while_stalled(
    raft: RaftHandle,
    members: Arc<Members>,
    disk: Arc<DiskHealth>,
    log: Log,
    executing: WaitTimer,
    request_timeout: Duration,
) -> Result<(), Error> {
    let (limit, mut ticks) = (disk.stall_limit(), every(TICK));
    let (mut was_stalled, mut last_led) = (false, Instant::now());
    loop {
        match limit.checked_sub(disk.outstanding()) {
            Some(left) if left < TICK && left < limit => sleep(left).await,
            _ => _ = ticks.tick().await,
        }
        // A busy executor may be computing, or reading from a hung disk. It writes nothing to the
        // log in either case, so request an fsync to tell the two cases apart.
        if executing.outstanding() >= TICK {
            log.probe();
        }

        let is_stalled = disk.is_stalled();
        match (std::mem::replace(&mut was_stalled, is_stalled), is_stalled) {
            (false, true) => tracing::warn!("the disk has not answered for {limit:?}"),
            (true, false) => tracing::info!("the disk answers again"),
            _ => {}
        }
        if !is_stalled || raft.live_leader().is_some() {
            last_led = Instant::now();
        }
        let withdrawal = if !is_stalled {
            Withdrawal::None
        } else if raft.current().state.is_leader() {
            step_down(&raft, &members, &disk).await
        } else if disk.can_vote() && last_led.elapsed() >= request_timeout {
            // This node may have the only log that can win an election, so let it campaign. It
            // hands over again once another node has that log.
            Withdrawal::None
        } else {
            Withdrawal::NoCampaign
        };
        disk.set_withdrawal(withdrawal);
    }
}

async fn step_down(raft: &RaftHandle, members: &Members, disk: &DiskHealth) -> Withdrawal {
    let is_silent = disk.withdrawal() == Withdrawal::Silent;
    if !others_would_do_better(raft, members, disk, is_silent).await {
        return Withdrawal::None;
    }
    if !is_silent {
        let handed_over = timeout(HANDOVER_TIMEOUT, hand_over(members, None)).await;
        match handed_over.unwrap_or_else(|_| Err(Error::failed("it takes too long"))) {
            Ok(leader) => tracing::warn!(to = leader.address, "handed over the leadership"),
            Err(error) => {
                tracing::warn!(%error, "cannot hand over; falling silent, so that another is elected")
            }
        }
    }
    // Even after a handover, Raft may treat this node as the leader until it can store its vote.
    Withdrawal::Silent
}

/// Whether voters whose disks are not slow can elect one of themselves. If all disks are slow, an
/// election would only add its own fsyncs to the wait.
async fn others_would_do_better(
    raft: &RaftHandle,
    members: &Members,
    disk: &DiskHealth,
    is_silent: bool,
) -> bool {
    let metrics = raft.current();
    let membership = &metrics.membership_config;
    // A follower answers a heartbeat only once its log is synced. So being in touch shows a working
    // disk, even for a release that does not report its disk's speed.
    let others = membership.voter_ids().filter(|id| *id != raft.id());
    let others = others.filter(|id| is_silent || is_in_touch(&metrics, *id));
    let mut others = members.answering(others.collect::<Vec<_>>()).await;
    others.retain(|_, it| it.disk_speed() == DiskSpeed::Normal);
    let votes = |id| others.contains_key(&id) || (id == raft.id() && disk.can_vote());
    !others.is_empty() && is_majority(&membership.membership().into(), votes)
}
