//! This node's openraft, with the questions that the rest of the node asks of it.

use std::fmt;
use std::ops::Deref;
use std::sync::Arc;
use std::time::Duration;

use engine::NodeId;
use openraft::async_runtime::WatchReceiver;
use openraft::{Instant, ServerState};

use super::{LEASE, Metrics, Raft};
use crate::proto;

/// A handle to openraft, whose own methods are reached through [`Deref`]. Clones share it.
#[derive(Clone)]
pub(crate) struct RaftHandle {
    raft: Raft,
    id: NodeId,
    address: Arc<str>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    Leader,
    Follower,
    Candidate,
    /// Not a voter: catching up, or not a member at all.
    Learner,
}

impl RaftHandle {
    /// `address` is where other nodes reach this one.
    pub(crate) fn new(raft: Raft, id: NodeId, address: &str) -> Self {
        Self { raft, id, address: address.into() }
    }

    pub(crate) fn id(&self) -> NodeId {
        self.id
    }

    /// A copy of Raft's current metrics.
    pub(crate) fn current(&self) -> Metrics {
        self.raft.metrics().borrow_watched().clone()
    }

    pub(crate) fn own_member(&self) -> proto::Member {
        proto::Member { id: self.id, address: self.address.to_string() }
    }

    /// A member's id with its address.
    pub(crate) fn member(&self, id: NodeId) -> Option<proto::Member> {
        if id == self.id {
            return Some(self.own_member());
        }
        let membership = self.raft.metrics().borrow_watched().membership_config.clone();
        Some(proto::Member { id, address: membership.get_node(&id)?.addr.clone() })
    }

    /// Counted over both halves of a joint configuration.
    pub(crate) fn voters(&self) -> usize {
        self.raft.metrics().borrow_watched().membership_config.voter_ids().count()
    }

    /// The node that Raft believes to be the leader, which may be out of date.
    pub(crate) fn leader_id(&self) -> Option<NodeId> {
        self.raft.server_metrics().borrow_watched().current_leader
    }

    /// The leader's id and address. `None` also if this node has just joined and lacks the address.
    pub(crate) fn leader(&self) -> Option<proto::Member> {
        self.member(self.leader_id()?)
    }

    /// The leader, if this node has heard from it lately, or leads and has heard from a majority.
    pub(crate) fn live_leader(&self) -> Option<proto::Member> {
        self.leader().filter(|_| has_live_leader(&self.current()))
    }

    /// Resolves once the node that Raft believes to be the leader is no longer `leader`.
    pub(crate) async fn leader_is_not(&self, leader: Option<NodeId>) {
        let mut metrics = self.raft.server_metrics();
        while metrics.borrow_watched().current_leader == leader {
            if metrics.changed().await.is_err() {
                return std::future::pending().await;
            }
        }
    }
}

impl Deref for RaftHandle {
    type Target = Raft;

    fn deref(&self) -> &Raft {
        &self.raft
    }
}

impl Role {
    pub(crate) fn of(metrics: &Metrics) -> Self {
        match metrics.state {
            ServerState::Leader if has_live_leader(metrics) => Role::Leader,
            ServerState::Leader | ServerState::Candidate => Role::Candidate,
            ServerState::Follower => Role::Follower,
            _ => Role::Learner,
        }
    }
}

fn has_live_leader(metrics: &Metrics) -> bool {
    is_leading(metrics) || is_recent(metrics.last_leader_contact.as_deref())
}

/// Whether this node leads, and has lately heard from a majority.
pub(crate) fn is_leading(metrics: &Metrics) -> bool {
    let alone = || metrics.membership_config.voter_ids().eq([metrics.id]);
    metrics.state == ServerState::Leader
        && (is_recent(metrics.last_quorum_acked.as_deref()) || alone())
}

/// On the leader: whether a member has lately answered.
pub(crate) fn is_in_touch(metrics: &Metrics, node: NodeId) -> bool {
    let answered = metrics.heartbeat.as_ref().and_then(|answers| answers.get(&node));
    node == metrics.id || is_recent(answered.and_then(Option::as_deref))
}

/// On the leader: the index of the last entry that a member is known to have.
pub(crate) fn matched(metrics: &Metrics, node: NodeId) -> Option<u64> {
    Some(metrics.replication.as_ref()?.get(&node)?.as_ref()?.index)
}

/// How long it is since a leader heard from its majority, or a follower from its leader.
pub(crate) fn silence(metrics: &Metrics) -> Option<Duration> {
    let last = match metrics.state {
        _ if is_leading(metrics) => return None,
        ServerState::Leader => metrics.last_quorum_acked,
        _ => metrics.last_leader_contact,
    };
    Some(last?.elapsed())
}

fn is_recent(moment: Option<&openraft::TokioInstant>) -> bool {
    const RECENT: Duration = LEASE.saturating_mul(2);
    moment.is_some_and(|moment| moment.elapsed() < RECENT)
}

impl fmt::Display for Role {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Role::Leader => "leader",
            Role::Follower => "follower",
            Role::Candidate => "candidate",
            Role::Learner => "learner",
        })
    }
}
