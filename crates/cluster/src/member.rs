//! The parts of a running node, which its tasks and services share.

use std::collections::BTreeMap;
use std::fmt;
use std::hash::{BuildHasher, RandomState};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use bytes::Bytes;
use engine::NodeId;
use futures::future::BoxFuture;
use openraft::async_runtime::WatchReceiver;
use openraft::{Instant, ReadPolicy, ServerState};
use parking_lot::Mutex;
use store::{Format, Store};

use crate::clock::Clock;
use crate::data_dir::DataDir;
use crate::gauge::Gauge;
use crate::health::Health;
use crate::log::Log;
use crate::raft::{LEASE, Metrics, Raft};
use crate::rpc::Dialer;
use crate::serving::driver::Driver;
use crate::upkeep::disk::Disks;
use crate::upkeep::{quorum, split, stall};
use crate::{Config, Error, proto};

type Responder = dyn Fn(Bytes) -> BoxFuture<'static, Bytes> + Send + Sync;

pub(crate) struct Member {
    pub(crate) id: NodeId,
    pub(crate) config: Config,
    pub(crate) data_dir: Arc<DataDir>,
    pub(crate) raft: Raft,
    pub(crate) log: Log,
    pub(crate) store: Store,
    pub(crate) driver: Driver,
    pub(crate) dialer: Arc<Dialer>,
    pub(crate) clock: Arc<Clock>,
    pub(crate) disks: Arc<Disks>,
    pub(crate) health: Health,
    pub(crate) meters: crate::measure::Meters,
    /// While this node is empty: its peers' ids, if they are all empty too.
    pub(crate) roll: Mutex<Vec<NodeId>>,
    pub(crate) peers: Mutex<split::Peers>,
    /// Answers what other nodes ask about this one's clients.
    pub(crate) responder: OnceLock<Box<Responder>>,
    /// Held while changing the membership, so that each change sees the one before.
    pub(crate) changing: tokio::sync::Mutex<()>,
    pub(crate) stopping: AtomicBool,
    pub(crate) connected_clients: Gauge,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    Leader,
    Follower,
    Candidate,
    /// Not a voter: catching up, or not a member at all.
    Learner,
}

/// A node's own view of the cluster.
#[derive(Clone, Debug)]
pub struct Status {
    pub role: Role,
    /// The leader's advertised address.
    pub leader: Option<String>,
    pub term: u64,
    /// Counted over both halves of a joint configuration.
    pub voters: usize,
    pub commit_index: u64,
    pub applied_index: u64,
    /// Whether the node has a link to a leader.
    pub ready: bool,
    /// The active format version.
    pub format: u32,
}

impl Member {
    pub(crate) fn metrics(&self) -> Metrics {
        self.raft.metrics().borrow_watched().clone()
    }

    pub(crate) fn is_stopping(&self) -> bool {
        self.stopping.load(Ordering::Relaxed)
    }

    /// The cluster's format version, as far as this node has applied the log.
    pub(crate) fn active_format(&self) -> Format {
        self.driver.clients.progress.borrow().active_format()
    }

    pub(crate) fn own_entry(&self) -> proto::Member {
        proto::Member { id: self.id, address: self.config.advertise.clone() }
    }

    /// A member's id with its address.
    pub(crate) fn entry_of(&self, id: NodeId) -> Option<proto::Member> {
        if id == self.id {
            return Some(self.own_entry());
        }
        let membership = self.raft.metrics().borrow_watched().membership_config.clone();
        Some(proto::Member { id, address: membership.get_node(&id)?.addr.clone() })
    }

    /// Whom Raft takes for the leader, rightly or not.
    pub(crate) fn leader_id(&self) -> Option<NodeId> {
        self.raft.server_metrics().borrow_watched().current_leader
    }

    /// A node that has just joined knows the leader's id before it knows its address.
    pub(crate) fn leader(&self) -> Option<proto::Member> {
        self.entry_of(self.leader_id()?)
    }

    /// What those of `nodes` say that answer right now, as themselves.
    pub(crate) async fn answering(
        &self,
        nodes: impl IntoIterator<Item = NodeId>,
    ) -> BTreeMap<NodeId, proto::Description> {
        let (own, others): (Vec<_>, Vec<_>) = nodes.into_iter().partition(|id| *id == self.id);
        let others: Vec<_> = others.into_iter().flat_map(|id| self.entry_of(id)).collect();
        let mut answers = quorum::describe_members(&self.dialer, others).await;
        answers.extend(own.into_iter().map(|id| (id, self.describe())));
        answers
    }

    pub(crate) fn status(&self) -> Status {
        let metrics = self.metrics();
        let in_touch = is_leading(&metrics) || is_recent(metrics.last_leader_contact.as_deref());
        // Raft's own figures can lag behind what reads have seen.
        let applied_index = *self.driver.clients.applied_index.borrow();
        Status {
            role: match metrics.state {
                ServerState::Leader if in_touch => Role::Leader,
                ServerState::Leader | ServerState::Candidate => Role::Candidate,
                ServerState::Follower => Role::Follower,
                _ => Role::Learner,
            },
            leader: self.leader().filter(|_| in_touch).map(|leader| leader.address),
            term: metrics.current_term,
            voters: metrics.membership_config.voter_ids().count(),
            commit_index: metrics.local_committed.map_or(0, |id| id.index).max(applied_index),
            applied_index,
            ready: self.driver.clients.forwarder.is_linked(),
            format: self.active_format().number(),
        }
    }

    pub(crate) fn describe(&self) -> proto::Description {
        let status = self.status();
        proto::Description {
            node: Some(self.own_entry()),
            cluster: self.dialer.cluster(),
            roll: self.roll.lock().clone(),
            leader: status.leader.and_then(|_| self.leader()),
            membership: Some(self.metrics().membership_config.membership().into()),
            term: status.term,
            commit_index: status.commit_index,
            applied_index: status.applied_index,
            role: status.role.to_string(),
            disk_full: self.disks.own_is_full(),
            last_log_index: self.metrics().last_log_index.unwrap_or(0),
            stopping: self.is_stopping(),
            active_format: status.format,
            newest_format: Format::NEWEST.number(),
            holds_format: self.config.hold_format,
            disk_speed: stall::disk_speed(self).into(),
            damage_found: self.disks.damage_found(),
        }
    }

    /// On the leader: how far a node must have applied before it may read, and the time.
    pub(crate) async fn read_index(&self) -> Result<proto::ReadIndexReply, Error> {
        let linearizer = self.raft.get_read_linearizer(ReadPolicy::ReadIndex).await;
        let index = linearizer.map_err(Error::failed)?.read_log_id().index();
        let metrics = self.raft.data_metrics().borrow_watched().replication.clone();
        let synced = metrics.into_iter().flatten().filter_map(|(_, matched)| Some(matched?.index));
        Ok(proto::ReadIndexReply { index, time: self.clock.now().time.0, synced: synced.collect() })
    }

    /// Resolves once Raft takes another node than `leader` for the leader.
    pub(crate) async fn leader_is_not(&self, leader: Option<NodeId>) {
        let mut metrics = self.raft.server_metrics();
        while metrics.borrow_watched().current_leader == leader {
            if metrics.changed().await.is_err() {
                return std::future::pending().await;
            }
        }
    }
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

/// Seeded by the operating system, so that machines started from one image draw different ids.
pub(crate) fn random_id() -> u64 {
    RandomState::new().hash_one(()).max(1)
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
