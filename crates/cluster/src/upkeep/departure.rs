//! How nodes go, in a cluster that has a [`Roster`].
//!
//! A node that is told to stop, and is no longer on the roster, has itself removed first. One that
//! is gone already is removed by the leader. So no node is removed while it still has clients.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use tokio::time::{sleep, timeout};

use super::membership;
use super::survey::{Reminder, Survey};
use crate::member::{Member, is_in_touch, is_leading};
use crate::proto::join_request::Purpose;
use crate::proto::{Description, DiskSpeed, MemberRequest};
use crate::rpc::call;
use crate::{Error, Roster};

/// The longest that a stop is held up. A node waits for its turn or for its removal, not both.
const PATIENCE: Duration = Duration::from_secs(40);
const RETRY_DELAY: Duration = Duration::from_millis(250);
const SWEEP_INTERVAL: Duration = Duration::from_secs(1);
const ROSTER_ATTEMPTS: usize = 3;

/// Holds back a node that is to be restarted while the majority depends on it. Kubernetes starts a
/// rolling update even if a pod is down.
pub(crate) async fn wait_for_turn(member: &Member) {
    let Some(roster) = &member.config.roster else { return };
    let waiting = async {
        let (mut reminder, mut committed) = (Reminder::new(), member.status().commit_index);
        while is_needed(member, committed).await
            && roster.recent().await.is_ok_and(|nodes| nodes.contains(&member.config.advertise))
        {
            reminder.waiting("without this node, the voters that have caught up are no majority");
            committed = member.status().commit_index;
            sleep(RETRY_DELAY).await;
        }
    };
    if timeout(PATIENCE, waiting).await.is_err() {
        tracing::warn!("stopping, although the majority depends on this node");
    }
}

/// Whether the cluster works now, and without this node would not. Fewer than three voters can
/// never spare one, so there is nothing to wait for.
async fn is_needed(member: &Member, committed: u64) -> bool {
    let voters: Vec<_> = member.metrics().membership_config.voter_ids().collect();
    if voters.len() < 3 || !voters.contains(&member.id) || member.status().leader.is_none() {
        return false;
    }
    let stands_in = |it: &&Description| {
        !it.stopping && it.last_log_index >= committed && it.disk_speed() != DiskSpeed::Stalled
    };
    let others: Vec<_> = voters.iter().copied().filter(|id| *id != member.id).collect();
    member.answering(others).await.values().filter(stands_in).count() <= voters.len() / 2
}

/// Has this node removed, if the roster goes on without it.
pub(crate) async fn leave_if_dismissed(member: &Member) {
    let (Some(roster), Some(cluster)) = (&member.config.roster, member.dialer.cluster()) else {
        return;
    };
    let leaving = async {
        let mut reminder = Reminder::new();
        while let Some(staying) = staying_without(member, roster).await {
            // The removal needs a leader, and this node may have the only log that can win.
            member.raft.runtime_config().elect(true);
            match ask_for_removal(member, cluster, staying).await {
                Ok(()) => return tracing::info!("left the cluster, which is being made smaller"),
                Err(error) => reminder.waiting(format!("cannot leave the cluster: {error}")),
            }
            sleep(RETRY_DELAY).await;
        }
    };
    if timeout(PATIENCE, leaving).await.is_err() {
        tracing::warn!("stopping without having left the cluster");
    }
}

/// The roster, if it has nodes and this is not one of them.
async fn staying_without(member: &Member, roster: &Roster) -> Option<BTreeSet<String>> {
    for attempt in 1..=ROSTER_ATTEMPTS {
        match roster.fresh().await {
            Ok(nodes) if nodes.is_empty() || nodes.contains(&member.config.advertise) => break,
            Ok(nodes) => return Some(nodes),
            Err(_) if attempt < ROSTER_ATTEMPTS => sleep(2 * RETRY_DELAY).await,
            Err(error) => tracing::warn!("{error}; this node stays a member"),
        }
    }
    None
}

/// Succeeds only once the leader has confirmed that no configuration in force has this node.
async fn ask_for_removal(
    member: &Member,
    cluster: u64,
    staying: BTreeSet<String>,
) -> Result<(), Error> {
    let survey = Survey::take(&member.dialer, &staying).await;
    let mut refusal = "the removal is not committed yet".to_owned();
    if let Some(leader) = survey.leader(Some(cluster)) {
        let request = MemberRequest { member: format!("{:016x}", member.id) };
        if let Err(status) =
            call(member.dialer.admin(&leader.address)?.remove_member(request)).await
        {
            status.message().clone_into(&mut refusal);
        }
    }
    let asked = survey.ask_leader(&member.dialer, Some(cluster), member.own_entry(), Purpose::Ask);
    asked.await?.map_or(Ok(()), |_| Err(Error::Failed(refusal)))
}

/// On the leader: removes the members that are off the roster and do not answer.
pub(crate) async fn sweep(member: Arc<Member>) -> Result<(), Error> {
    let Some(roster) = &member.config.roster else { return Ok(()) };
    loop {
        sleep(SWEEP_INTERVAL).await;
        let metrics = member.metrics();
        let members = metrics.membership_config.nodes();
        let silent: Vec<_> = members.filter(|(id, _)| !is_in_touch(&metrics, **id)).collect();
        if !is_leading(&metrics) || silent.is_empty() {
            continue;
        }
        // Read after the membership, so that it has every node that has joined since a resize.
        let Some(nodes) = roster.fresh().await.ok().filter(|it| !it.is_empty()) else { continue };
        for (id, node) in silent {
            if !nodes.contains(&node.addr)
                && member.answering([*id]).await.is_empty()
                && let Err(error) = membership::remove(&member, &format!("{id:016x}")).await
            {
                tracing::debug!(%error, node = node.addr, "cannot remove a departed node yet");
            }
        }
    }
}
