//! Takes a node out of the leadership while its disk does not answer.
//!
//! Raft alone would leave it there, since a leader's heartbeats need no disk. The disk has
//! *stalled* when one operation on the log, or one write to the state, has been outstanding for
//! half the request timeout. The other half is left for the next leader to answer in.

use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio::time::{sleep, timeout};

use super::handover::hand_over;
use super::quorum::is_majority;
use crate::member::{Member, is_in_touch};
use crate::proto::DiskSpeed;
use crate::ticks::{TICK, every};
use crate::{Error, Node};

/// A leader that has not been succeeded by then falls silent, and is replaced by an election.
const HANDOVER_PATIENCE: Duration = Duration::from_millis(500);
/// After this many times the limit, which is six request timeouts, the node wants a restart.
const LIMITS_UNTIL_DEAD: u32 = 12;

/// How far this node keeps out of the leadership.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Withdrawal {
    #[default]
    None,
    /// It starts no election.
    NoCampaign,
    /// It also sends nothing as a leader, so that the followers' leases run out.
    Silent,
}

/// Why a node should be restarted.
#[derive(Clone, Copy, Debug, thiserror::Error)]
#[error("this node's disk has not answered for {} s", .0.as_secs())]
pub struct DiskHung(Duration);

impl Node {
    /// Needs no other node, and does not touch the disk.
    pub fn liveness(&self) -> Result<(), DiskHung> {
        let waited = outstanding(&self.member);
        let is_hung = waited >= limit(&self.member) * LIMITS_UNTIL_DEAD;
        if is_hung { Err(DiskHung(waited)) } else { Ok(()) }
    }
}

/// The floor keeps a very short timeout from moving the leadership at every fsync.
fn limit(member: &Member) -> Duration {
    (member.config.request_timeout / 2).max(TICK)
}

/// A flush that hangs shows as a write to the state, once RocksDB's buffers are full. Until then
/// it holds up no client.
pub(crate) fn outstanding(member: &Member) -> Duration {
    member.log.disk_waits.outstanding().max(member.driver.applying.outstanding())
}

pub(crate) fn disk_speed(member: &Member) -> DiskSpeed {
    let recent = member.log.disk_waits.recent().max(member.driver.applying.recent());
    match limit(member) {
        limit if outstanding(member) >= limit => DiskSpeed::Stalled,
        limit if recent >= limit / 2 => DiskSpeed::Slow,
        _ => DiskSpeed::Normal,
    }
}

pub(crate) async fn withdraw_while_stalled(member: Arc<Member>) -> Result<(), Error> {
    let (limit, mut ticks) = (limit(&member), every(TICK));
    let (mut was_stalled, mut last_led) = (false, Instant::now());
    loop {
        match limit.checked_sub(outstanding(&member)) {
            Some(left) if left < TICK && left < limit => sleep(left).await,
            _ => _ = ticks.tick().await,
        }
        // An executor that is busy may be computing, or reading from a disk that hangs. It writes
        // nothing to the log in either case, so an fsync is asked for to tell them apart.
        if member.driver.executing.outstanding() >= TICK {
            member.log.probe();
        }

        let is_stalled = outstanding(&member) >= limit;
        match (std::mem::replace(&mut was_stalled, is_stalled), is_stalled) {
            (false, true) => tracing::warn!("the disk has not answered for {limit:?}"),
            (true, false) => tracing::info!("the disk answers again"),
            _ => {}
        }
        if !is_stalled || member.status().leader.is_some() {
            last_led = Instant::now();
        }
        let withdrawal = if !is_stalled {
            Withdrawal::None
        } else if member.metrics().state.is_leader() {
            step_down(&member).await
        } else if can_vote(&member) && last_led.elapsed() >= member.config.request_timeout {
            // It may have the only log that can win. It then hands over, once another has that log.
            Withdrawal::None
        } else {
            Withdrawal::NoCampaign
        };
        member.disks.set_withdrawal(withdrawal);
    }
}

/// A vote is written to the log, so it is still to be had if only the state has stalled.
fn can_vote(member: &Member) -> bool {
    member.log.disk_waits.outstanding() < limit(member) / 2
}

async fn step_down(member: &Member) -> Withdrawal {
    let is_silent = member.disks.withdrawal() == Withdrawal::Silent;
    if !others_would_do_better(member, is_silent).await {
        return Withdrawal::None;
    }
    if !is_silent {
        let handed_over = timeout(HANDOVER_PATIENCE, hand_over(member, None)).await;
        match handed_over.unwrap_or_else(|_| Err(Error::failed("it takes too long"))) {
            Ok(leader) => tracing::warn!(to = leader.address, "handed over the leadership"),
            Err(error) => {
                tracing::warn!(%error, "cannot hand over; falling silent, so that another is elected")
            }
        }
    }
    // Even after a handover Raft may take this node for the leader, until it can store its vote.
    Withdrawal::Silent
}

/// Whether voters whose disks are not slow can elect one of themselves. If all disks are slow, an
/// election would only add its own fsyncs to the wait.
async fn others_would_do_better(member: &Member, is_silent: bool) -> bool {
    let metrics = member.metrics();
    let membership = &metrics.membership_config;
    // A follower answers a heartbeat only once its log is synced. That tells of the disks of
    // versions that report no speed.
    let others = membership.voter_ids().filter(|id| *id != member.id);
    let others = others.filter(|id| is_silent || is_in_touch(&metrics, *id));
    let mut others = member.answering(others.collect::<Vec<_>>()).await;
    others.retain(|_, it| it.disk_speed() == DiskSpeed::Normal);
    let votes = |id| others.contains_key(&id) || (id == member.id && can_vote(member));
    !others.is_empty() && is_majority(&membership.membership().into(), votes)
}
