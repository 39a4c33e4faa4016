//! Finds out whether the other members could carry on without this node.

use std::collections::BTreeMap;

use engine::NodeId;
use futures::future::join_all;
use tokio::time::timeout;

use super::survey::Survey;
use crate::member::Member;
use crate::proto::{self, Description, DiskSpeed};
use crate::raft::LEASE;
use crate::rpc::Dialer;

/// What those of `members` say that answer right now, as themselves.
pub(crate) async fn describe_members(
    dialer: &Dialer,
    members: impl IntoIterator<Item = proto::Member>,
) -> BTreeMap<NodeId, Description> {
    let describe = async |member: proto::Member| {
        let description = timeout(LEASE, dialer.describe(&member.address)).await.ok()?.ok()?;
        (description.node.as_ref() == Some(&member)).then_some((member.id, description))
    };
    join_all(members.into_iter().map(describe)).await.into_iter().flatten().collect()
}

/// In a joint configuration, they must be a majority of each half.
pub(crate) fn is_majority(membership: &proto::Membership, counts: impl Fn(NodeId) -> bool) -> bool {
    let has_majority = |voters: &proto::Voters| {
        voters.ids.iter().filter(|id| counts(**id)).count() > voters.ids.len() / 2
    };
    !membership.voters.is_empty() && membership.voters.iter().all(has_majority)
}

/// Whether the cluster has a leader, and a majority without this node that has all it committed.
pub(crate) async fn can_be_spared(member: &Member) -> bool {
    let Some(leader) = describe_leader(member).await else { return false };
    let membership = leader.membership.unwrap_or_default();
    let others = membership.members.iter().filter(|it| it.id != member.id).cloned();
    let others = describe_members(&member.dialer, others).await;
    // Of two nodes that have both found damage, the one with the lower id goes first.
    let stands_in = |id: NodeId, it: &Description| {
        it.last_log_index >= leader.commit_index
            && it.leader == leader.node
            && !it.stopping
            && it.disk_speed() != DiskSpeed::Stalled
            && (!it.damage_found || (member.disks.damage_found() && id > member.id))
    };
    is_majority(&membership, |id| others.get(&id).is_some_and(|it| stands_in(id, it)))
}

/// A node that is far behind may not have heard that its leader is a member, so it asks around.
async fn describe_leader(member: &Member) -> Option<Description> {
    let leader = match member.leader() {
        Some(leader) => leader,
        None => {
            let peers = member.config.current_peers().await.ok()?;
            Survey::take(&member.dialer, &peers).await.leader(member.dialer.cluster())?.clone()
        }
    };
    let (_, description) = describe_members(&member.dialer, [leader]).await.pop_first()?;
    (description.leader == description.node).then_some(description)
}
