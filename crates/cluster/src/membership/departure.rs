//! How nodes leave a cluster that has a [`Roster`].
//!
//! A node that is told to stop, and is no longer on the roster, first asks the leader to remove it.
//! A node that has already stopped is removed by the leader unasked. So no node is removed while it
//! still has clients.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use tokio::time::{sleep, timeout};

use super::roster::Roster;
use super::survey::Survey;
use super::{Members, changes};
use crate::error::Error;
use crate::host::throttle::Throttle;
use crate::proto::join_request::Purpose;
use crate::proto::{Description, DiskSpeed, MemberRequest};
use crate::raft::handle::{is_in_touch, is_leading};
use crate::transport::call;

/// The longest that stopping is delayed. A node waits for its turn or for its removal, never both.
const MAX_STOP_DELAY: Duration = Duration::from_secs(40);
const RETRY_DELAY: Duration = Duration::from_millis(250);
const CHECK_INTERVAL: Duration = Duration::from_secs(1);
const ROSTER_ATTEMPTS: usize = 3;

/// Delays the restart of a node while the majority depends on that node. This is needed because
/// Kubernetes starts a rolling update even if a pod is down.
pub(crate) async fn wait_for_turn(members: &Members) {
    let Some(roster) = &members.peers.roster else { return };
    let waiting = async {
        let (throttle, mut committed) =
            (Throttle::after_grace(), members.own.describe().commit_index);
        while is_needed(members, committed).await
            && roster.recent().await.is_ok_and(|nodes| nodes.contains(&members.peers.own))
        {
            throttle
                .log_waiting("without this node, the voters that have caught up are no majority");
            committed = members.own.describe().commit_index;
            sleep(RETRY_DELAY).await;
        }
    };
    if timeout(MAX_STOP_DELAY, waiting).await.is_err() {
        tracing::warn!("stopping, although the majority depends on this node");
    }
}

/// Whether the cluster has a majority now, but would lose it without this node. A cluster of fewer
/// than three voters can never spare one, so waiting would not help and this returns false.
async fn is_needed(members: &Members, committed: u64) -> bool {
    let voters: Vec<_> = members.raft.current().membership_config.voter_ids().collect();
    if voters.len() < 3
        || !voters.contains(&members.raft.id())
        || members.raft.live_leader().is_none()
    {
        return false;
    }
    let is_available = |it: &&Description| {
        !it.stopping && it.last_log_index >= committed && it.disk_speed() != DiskSpeed::Stalled
    };
    let others: Vec<_> = voters.iter().copied().filter(|id| *id != members.raft.id()).collect();
    members.answering(others).await.values().filter(is_available).count() <= voters.len() / 2
}

/// Asks the leader to remove this node, if the roster lists other nodes but not this one.
pub(crate) async fn leave_if_off_roster(members: &Members) {
    let (Some(roster), Some(cluster)) = (&members.peers.roster, members.dialer.cluster()) else {
        return;
    };
    let leaving = async {
        let throttle = Throttle::after_grace();
        while let Some(staying) = staying_without(members, roster).await {
            // The removal needs a leader, and this node may have the only log that can win.
            members.raft.runtime_config().elect(true);
            match ask_for_removal(members, cluster, staying).await {
                Ok(()) => return tracing::info!("left the cluster, which is being made smaller"),
                Err(error) => throttle.log_waiting(format!("cannot leave the cluster: {error}")),
            }
            sleep(RETRY_DELAY).await;
        }
    };
    if timeout(MAX_STOP_DELAY, leaving).await.is_err() {
        tracing::warn!("stopping without having left the cluster");
    }
}

/// The roster, if it has nodes and this is not one of them.
async fn staying_without(members: &Members, roster: &Roster) -> Option<BTreeSet<String>> {
    for attempt in 1..=ROSTER_ATTEMPTS {
        match roster.fresh().await {
            Ok(nodes) if nodes.is_empty() || nodes.contains(&members.peers.own) => break,
            Ok(nodes) => return Some(nodes),
            Err(_) if attempt < ROSTER_ATTEMPTS => sleep(2 * RETRY_DELAY).await,
            Err(error) => tracing::warn!("{error}; this node stays a member"),
        }
    }
    None
}

/// Succeeds only once the leader has confirmed that no configuration in force has this node.
async fn ask_for_removal(
    members: &Members,
    cluster: u64,
    staying: BTreeSet<String>,
) -> Result<(), Error> {
    let survey = Survey::take(&members.dialer, &staying).await;
    let mut refusal = "the removal is not committed yet".to_owned();
    if let Some(leader) = survey.leader(Some(cluster)) {
        let request = MemberRequest { member: format!("{:016x}", members.raft.id()) };
        if let Err(status) =
            call(members.dialer.admin(&leader.address)?.remove_member(request)).await
        {
            status.message().clone_into(&mut refusal);
        }
    }
    let asked =
        survey.ask_leader(&members.dialer, Some(cluster), members.raft.own_member(), Purpose::Ask);
    asked.await?.map_or(Ok(()), |_| Err(Error::Failed(refusal)))
}

/// On the leader: removes the members that are off the roster and do not answer.
pub(crate) async fn remove_departed(members: Arc<Members>) -> Result<(), Error> {
    let Some(roster) = &members.peers.roster else { return Ok(()) };
    loop {
        sleep(CHECK_INTERVAL).await;
        let metrics = members.raft.current();
        let nodes = metrics.membership_config.nodes();
        let silent: Vec<_> = nodes.filter(|(id, _)| !is_in_touch(&metrics, **id)).collect();
        if !is_leading(&metrics) || silent.is_empty() {
            continue;
        }
        // The roster is read after the membership, so that it lists any member that a resize added.
        let Some(nodes) = roster.fresh().await.ok().filter(|it| !it.is_empty()) else { continue };
        for (id, node) in silent {
            if !nodes.contains(&node.addr)
                && members.answering([*id]).await.is_empty()
                && let Err(error) = changes::remove(&members, &format!("{id:016x}")).await
            {
                tracing::debug!(%error, node = node.addr, "cannot remove a departed node yet");
            }
        }
    }
}
