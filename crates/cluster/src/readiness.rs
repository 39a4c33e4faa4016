//! Whether a node is fit to be sent clients, and to be counted on while another restarts.
//!
//! Nothing here depends on another node being ready, so readiness cannot deadlock: nodes reach
//! each other whatever their probes say.

use std::time::Duration;

use tokio::time::timeout;

use crate::member::Member;
use crate::serving::reader::Reader;
use crate::upkeep::split::{Peers, Split};
use crate::upkeep::stall::Withdrawal;

/// A node that is further behind the leader than this has not caught up.
const CATCH_UP_TIMEOUT: Duration = Duration::from_secs(1);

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

pub(crate) async fn check(member: &Member, reader: &Reader) -> Result<(), Unready> {
    if member.is_stopping() || member.health.has_failed() {
        return Err(Unready::Stopping);
    }
    if member.disks.withdrawal() != Withdrawal::None {
        return Err(Unready::DiskStalled);
    }
    let peers = member.peers.lock().clone();
    match peers {
        Peers::Unchecked => return Err(Unready::PeersUnchecked),
        Peers::Split(split) => return Err(Unready::Split(split)),
        Peers::OneCluster => {}
    }
    if member.status().leader.is_none() {
        return Err(Unready::NoLeader);
    }
    // A follower is told only of commits that it already has, so it must ask how far there is to go.
    let caught_up = matches!(timeout(CATCH_UP_TIMEOUT, reader.catch_up()).await, Ok(Ok(_)));
    if !caught_up || !member.status().ready {
        return Err(Unready::Behind);
    }
    let metrics = member.metrics();
    let membership = &metrics.membership_config;
    if !membership.voter_ids().any(|id| id == member.id) {
        return Err(Unready::NotVoter);
    }
    let is_committed = membership.log_id() == metrics.committed_membership_config.log_id();
    if !is_committed || membership.get_joint_config().len() > 1 {
        return Err(Unready::MembershipChanging);
    }
    Ok(())
}
