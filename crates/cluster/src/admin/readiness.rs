//! The probes. A *ready* node is fit to be sent clients, and to be counted on while another
//! restarts. A node that is not *live* needs a restart.
//!
//! Nothing here depends on another node being ready, so readiness cannot deadlock: nodes reach
//! each other whatever their probes say.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::timeout;

use crate::host::disk_health::{DiskHealth, Withdrawal};
use crate::host::health::Health;
use crate::membership::description::Describer;
use crate::membership::split::{PeerClusters, Split};
use crate::raft::handle::RaftHandle;
use crate::read::barrier::Barrier;
use crate::write::forwarder::Forwarder;

/// A node that is further behind the leader than this has not caught up.
const CATCH_UP_TIMEOUT: Duration = Duration::from_secs(1);
/// The liveness probe fails after this many stall limits, which is six request timeouts.
const STALL_LIMITS_UNTIL_DEAD: u32 = 12;

/// Why a node is not ready.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Unready {
    #[error("this node is stopping")]
    Stopping,
    #[error("this node is not in touch with a leader")]
    NoLeader,
    #[error("this node has not caught up with the leader")]
    Behind,
    #[error("this node is not a voter")]
    NotVoter,
    #[error("the membership is changing")]
    MembershipChanging,
    #[error("this node's disk does not answer")]
    DiskStalled,
    #[error("this node has yet to ask its peers which cluster they are in")]
    PeersUnchecked,
    #[error(transparent)]
    Split(Split),
}

/// Why a node should be restarted.
#[derive(Clone, Copy, Debug, thiserror::Error)]
#[error("this node's disk has not answered for {} s", .0.as_secs())]
pub struct DiskHung(Duration);

/// What the two probes look at.
pub(crate) struct Probes {
    pub(crate) raft: RaftHandle,
    pub(crate) describer: Arc<Describer>,
    pub(crate) peer_clusters: Arc<Mutex<PeerClusters>>,
    pub(crate) barrier: Barrier,
    pub(crate) forwarder: Arc<Forwarder>,
    pub(crate) disk: Arc<DiskHealth>,
    pub(crate) health: Health,
}

impl Probes {
    pub(super) fn liveness(&self) -> Result<(), DiskHung> {
        let waited = self.disk.outstanding();
        let is_hung = waited >= self.disk.stall_limit() * STALL_LIMITS_UNTIL_DEAD;
        if is_hung { Err(DiskHung(waited)) } else { Ok(()) }
    }

    pub(super) async fn readiness(&self) -> Result<(), Unready> {
        if self.describer.is_stopping() || self.health.has_failed() {
            return Err(Unready::Stopping);
        }
        if self.disk.withdrawal() != Withdrawal::None {
            return Err(Unready::DiskStalled);
        }
        let peers = self.peer_clusters.lock().clone();
        match peers {
            PeerClusters::Unchecked => return Err(Unready::PeersUnchecked),
            PeerClusters::Split(split) => return Err(Unready::Split(split)),
            PeerClusters::OneCluster => {}
        }
        if self.raft.live_leader().is_none() {
            return Err(Unready::NoLeader);
        }
        // A follower learns only of the commits of entries that it already has, so it must ask the
        // leader how far behind it is.
        let caught_up =
            matches!(timeout(CATCH_UP_TIMEOUT, self.barrier.catch_up()).await, Ok(Ok(_)));
        if !caught_up || !self.forwarder.is_linked() {
            return Err(Unready::Behind);
        }
        let metrics = self.raft.current();
        let membership = &metrics.membership_config;
        if !membership.voter_ids().any(|id| id == self.raft.id()) {
            return Err(Unready::NotVoter);
        }
        let is_committed = membership.log_id() == metrics.committed_membership_config.log_id();
        if !is_committed || membership.get_joint_config().len() > 1 {
            return Err(Unready::MembershipChanging);
        }
        Ok(())
    }
}
