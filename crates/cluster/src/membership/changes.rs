//! The leader's side of membership.
//!
//! A node joins as a learner. Every leader then works towards the same goal from whatever state it
//! finds: no joint configuration, every learner that has caught up promoted to voter, and only one
//! member for each address.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use engine::NodeId;
use openraft::{BasicNode, ChangeMembers, ReadPolicy};
use store::Format;

use super::Members;
use super::handover::hand_over;
use crate::error::Error;
use crate::host::ticks::{TICK, every};
use crate::proto::join_request::Purpose;
use crate::proto::{DiskSpeed, JoinRequest};
use crate::raft::Metrics;
use crate::raft::handle::{is_in_touch, is_leading, matched};

type Change = ChangeMembers<NodeId, BasicNode>;

pub(crate) async fn keep_reconciled(members: Arc<Members>) -> Result<(), Error> {
    let mut committed_before = None;
    let mut ticks = every(TICK);
    loop {
        ticks.tick().await;
        let _changing = members.changing.lock().await;
        let metrics = members.raft.current();
        if is_leading(&metrics)
            && let Some(change) = next_change(&members, &metrics, committed_before)
            && let Err(error) = apply(&members, change).await
        {
            tracing::debug!(%error, "cannot change the membership yet");
        }
        committed_before = metrics.local_committed.map(|id| id.index);
    }
}

/// The next change to make, if any. A learner has caught up once it has `committed_before`, the
/// commit index at the previous tick.
fn next_change(
    members: &Members,
    metrics: &Metrics,
    committed_before: Option<u64>,
) -> Option<Change> {
    let membership = metrics.membership_config.membership();
    let voters = membership.get_joint_config().last()?;
    if membership.get_joint_config().len() > 1 {
        return Some(Change::ReplaceAllVoters(voters.clone()));
    }
    // The only node of a cluster may be restarted at another address.
    let own = BasicNode::new(&members.peers.own);
    if membership.get_node(&members.raft.id()).is_some_and(|node| *node != own) {
        return Some(Change::SetNodes(BTreeMap::from([(members.raft.id(), own)])));
    }
    let caught_up = |id: &NodeId| {
        is_in_touch(metrics, *id) && matched(metrics, *id) >= committed_before.or(Some(0))
    };
    let learner = membership.non_write_voter_ids().find(caught_up)?;
    let others =
        voters.iter().filter(|id| membership.get_node(id) != membership.get_node(&learner));
    Some(Change::ReplaceAllVoters(others.copied().chain([learner]).collect()))
}

/// Says whether a node is a member, after adding it if it asks for that.
pub(crate) async fn join(members: &Members, request: JoinRequest) -> Result<bool, Error> {
    if members.dialer.cluster() != Some(request.cluster) {
        return Err(Error::Config("this node is in another cluster".into()));
    }
    let _changing = members.changing.lock().await;
    // A node may give up its data because of this answer, so a deposed leader must not give it.
    members.raft.ensure_linearizable(ReadPolicy::ReadIndex).await.map_err(Error::failed)?;
    let (active, supported) =
        (members.own.active_format(), Format::from_field(request.newest_format));
    if supported < active {
        return Err(Error::Config(format!(
            "the cluster uses format {active}, and this version of raftmq reads only up to format \
             {supported}; upgrade this node"
        )));
    }
    let (purpose, node) = (request.purpose(), request.node.unwrap_or_default());
    let metrics = members.raft.current();
    let is_member = all_members(&metrics).contains(&node.id);
    if is_member || purpose == Purpose::Ask {
        return Ok(is_member);
    }

    let found = members.dialer.describe(&node.address).await.ok().and_then(|it| it.node);
    if found.as_ref() != Some(&node) {
        let address = node.address;
        return Err(Error::Config(format!("the leader cannot reach this node at {address}")));
    }
    let membership = metrics.membership_config.membership();
    let joiner = BasicNode::new(node.address);
    let superseded =
        membership.non_write_voter_ids().filter(|id| membership.get_node(id) == Some(&joiner));
    let changes = vec![
        Change::RemoveNodes(superseded.collect()),
        Change::AddNodes(BTreeMap::from([(node.id, joiner)])),
    ];
    apply(members, Change::Batch(changes)).await?;
    Ok(true)
}

/// Removes the members with this address or id, unless the rest could not carry on.
pub(crate) async fn remove(members: &Members, name: &str) -> Result<(), Error> {
    let _changing = members.changing.lock().await;
    members.raft.ensure_linearizable(ReadPolicy::ReadIndex).await.map_err(Error::failed)?;
    let metrics = members.raft.current();
    let leaving = find(&metrics, name)?;
    let staying: BTreeSet<NodeId> =
        metrics.membership_config.voter_ids().filter(|id| !leaving.contains(id)).collect();
    let answers = members.answering(staying.iter().copied()).await;
    let in_touch = answers.values().filter(|it| it.disk_speed() != DiskSpeed::Stalled).count();
    if in_touch <= staying.len() / 2 {
        return Err(Error::Config(format!(
            "without {name:?}, {in_touch} of {} voters would be in touch, which is no majority",
            staying.len()
        )));
    }
    if leaving.contains(&members.raft.id()) {
        hand_over(members, None).await?;
        return Err(Error::failed(
            "this node has handed over, so that the next leader can remove it",
        ));
    }
    let learners = metrics.membership_config.membership().non_write_voter_ids();
    let learners = learners.filter(|id| leaving.contains(id)).collect();
    apply(
        members,
        Change::Batch(vec![Change::RemoveNodes(learners), Change::ReplaceAllVoters(staying)]),
    )
    .await
}

/// The members that have `name` as their address or id. An address has two while one replaces
/// the other.
pub(super) fn find(metrics: &Metrics, name: &str) -> Result<BTreeSet<NodeId>, Error> {
    let named = |(id, node): &(&NodeId, &BasicNode)| {
        node.addr.eq_ignore_ascii_case(name) || format!("{id:016x}").eq_ignore_ascii_case(name)
    };
    let found: BTreeSet<NodeId> =
        metrics.membership_config.nodes().filter(named).map(|(id, _)| *id).collect();
    if found.is_empty() {
        return Err(Error::Config(format!("no member has the address or id {name:?}")));
    }
    Ok(found)
}

/// The members of both the latest and the committed configuration, since a change that is not
/// committed may still be undone.
fn all_members(metrics: &Metrics) -> BTreeSet<NodeId> {
    let both = metrics.membership_config.nodes().chain(metrics.committed_membership_config.nodes());
    both.map(|(id, _)| *id).collect()
}

async fn apply(members: &Members, change: Change) -> Result<(), Error> {
    members.raft.change_membership(change, false).await.map_err(Error::failed)?;
    let membership = members.raft.current().membership_config;
    let address = |id: NodeId| membership.get_node(&id).map(|node| node.addr.as_str());
    let voters: Vec<_> = membership.voter_ids().filter_map(address).collect();
    let learners: Vec<_> =
        membership.membership().non_write_voter_ids().filter_map(address).collect();
    tracing::info!(?voters, ?learners, "changed the membership");
    Ok(())
}
