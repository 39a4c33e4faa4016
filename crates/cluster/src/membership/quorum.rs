//! Finds out whether the other members could carry on without this node.

use engine::NodeId;

use super::Members;
use super::peers::Peers;
use super::survey::{Survey, describe_members};
use crate::error::Error;
use crate::proto::join_request::Purpose;
use crate::proto::{self, Description, DiskSpeed};
use crate::transport::dialer::Dialer;

/// Whether the voters for which `counts` is true are a majority. In a joint configuration, they
/// must be a majority of each half.
pub(crate) fn is_majority(membership: &proto::Membership, counts: impl Fn(NodeId) -> bool) -> bool {
    let has_majority = |voters: &proto::Voters| {
        voters.ids.iter().filter(|id| counts(**id)).count() > voters.ids.len() / 2
    };
    !membership.voters.is_empty() && membership.voters.iter().all(has_majority)
}

/// Whether the cluster has a leader, and the other voters include a majority that has every
/// committed entry.
pub(crate) async fn can_be_spared(members: &Members) -> bool {
    let Some(leader) = describe_leader(members).await else { return false };
    let membership = leader.membership.unwrap_or_default();
    let others = membership.members.iter().filter(|it| it.id != members.raft.id()).cloned();
    let others = describe_members(&members.dialer, others).await;
    // Of two nodes that have both found damage, the one with the lower id goes first.
    let is_available = |id: NodeId, it: &Description| {
        it.last_log_index >= leader.commit_index
            && it.leader == leader.node
            && !it.stopping
            && it.disk_speed() != DiskSpeed::Stalled
            && (!it.damage_found || (members.own.describe().damage_found && id > members.raft.id()))
    };
    is_majority(&membership, |id| others.get(&id).is_some_and(|it| is_available(id, it)))
}

/// The leader's own description. A node that is far behind may not have the leader's address in its
/// membership yet, in which case it asks its peers.
async fn describe_leader(members: &Members) -> Option<Description> {
    let leader = match members.raft.leader() {
        Some(leader) => leader,
        None => {
            let peers = members.peers.current().await.ok()?;
            Survey::take(&members.dialer, &peers).await.leader(members.dialer.cluster())?.clone()
        }
    };
    let (_, description) = describe_members(&members.dialer, [leader]).await.pop_first()?;
    (description.leader == description.node).then_some(description)
}

/// Asks the leader to confirm that it has a majority. A node that is starting answers no calls, so
/// the confirmed majority does not include it. The leader of another cluster does not count, since
/// that cluster has no copy of this node's data.
pub(crate) async fn confirm_majority(
    dialer: &Dialer,
    peers: &Peers,
    cluster: Option<u64>,
) -> Result<(), Error> {
    let survey = Survey::take(dialer, &peers.current().await?).await;
    if survey.leader(cluster).is_none()
        && let Some(other) = survey.leader(None)
    {
        return Err(Error::Failed(format!(
            "the leader at {} is of another cluster; empty this node's data directory to join that",
            other.address
        )));
    }
    survey.ask_leader(dialer, cluster, proto::Member::default(), Purpose::Ask).await.map(drop)
}

/// Whether this running node may give up its data, because the others are a confirmed majority.
pub(crate) async fn may_give_up_data(members: &Members) -> bool {
    // The next start asks the leader again. Asking now avoids a restart that would fail that check.
    can_be_spared(members).await
        && confirm_majority(&members.dialer, &members.peers, members.dialer.cluster()).await.is_ok()
}
