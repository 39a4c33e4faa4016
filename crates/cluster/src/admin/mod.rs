//! What operators, probes and monitoring can ask of a node.
//!
//! [`Admin`] answers for one node, and the cluster port serves it over gRPC. An [`Operator`] asks
//! the nodes for what concerns the whole cluster: the members, removals and the leadership. The
//! command line and [`Admin::cluster`] give the same `Operator`. [`backup`] and [`recovery`] also
//! have parts that work on the directory of a stopped node.

pub mod backup;
pub(crate) mod measure;
pub(crate) mod operator;
pub(crate) mod queues;
pub(crate) mod readiness;
pub(crate) mod recovery;
mod shard;

use std::sync::Arc;

use commands::{Import, KeyCount, Millis};
use tokio::task::spawn_blocking;

use self::backup::source::{Origin, Parts, send_backup, take_turn};
use self::measure::{Instruments, Measurements};
use self::operator::Operator;
use self::queues::QueueMonitor;
use self::readiness::{DiskHung, Probes, Unready};
use crate::error::Error;
use crate::membership::handover::hand_over;
use crate::membership::{Members, changes};
use crate::proto::{Description, Member};
use crate::raft::handle::Role;
use crate::transport::dialer::Dialer;

pub struct Admin {
    members: Arc<Members>,
    dialer: Arc<Dialer>,
    probes: Probes,
    instruments: Arc<Instruments>,
    queues: Arc<QueueMonitor>,
    shard_responder: shard::Responder,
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

impl Admin {
    pub(crate) fn new(
        members: Arc<Members>,
        dialer: Arc<Dialer>,
        probes: Probes,
        instruments: Instruments,
    ) -> Self {
        let instruments = Arc::new(instruments);
        let queues = QueueMonitor::new(instruments.clone(), probes.health.clone());
        Self { members, dialer, probes, instruments, queues, shard_responder: Default::default() }
    }

    pub fn status(&self) -> Status {
        let Probes { raft, forwarder, .. } = &self.probes;
        let applied = &self.instruments.applied;
        // Raft's metrics can lag behind the state that reads have already seen.
        let (metrics, applied_index) = (raft.current(), applied.index());
        Status {
            role: Role::of(&metrics),
            leader: raft.live_leader().map(|leader| leader.address),
            term: metrics.current_term,
            voters: metrics.membership_config.voter_ids().count(),
            commit_index: metrics.local_committed.map_or(0, |id| id.index).max(applied_index),
            applied_index,
            ready: forwarder.is_linked(),
            format: applied.format().number(),
        }
    }

    /// The readiness probe. It takes a round trip to the leader.
    pub async fn readiness(&self) -> Result<(), Unready> {
        self.probes.readiness().await
    }

    /// The liveness probe. It needs no other node, and does not touch the disk.
    pub fn liveness(&self) -> Result<(), DiskHung> {
        self.probes.liveness()
    }

    pub async fn measure(&self) -> Result<Measurements, Error> {
        // Measuring the disk blocks if the disk hangs, so it must not run on the async runtime.
        let instruments = self.instruments.clone();
        spawn_blocking(move || instruments.measure()).await?
    }

    /// Lists the members, removes one or moves the leadership, whichever node this is.
    pub fn cluster(&self) -> Operator {
        let (raft, addresses) = (&self.probes.raft, self.member_addresses().into_iter());
        Operator::within(
            self.dialer.clone(),
            addresses.chain([raft.own_member().address]).collect(),
        )
    }

    /// On the leader: removes the members that have `name` as their address or id.
    pub(crate) async fn remove_member(&self, name: &str) -> Result<(), Error> {
        changes::remove(&self.members, name).await
    }

    /// On the leader: hands over to the member called `name`, or to the most up-to-date voter.
    pub(crate) async fn transfer_leader(&self, name: Option<&str>) -> Result<Member, Error> {
        hand_over(&self.members, name).await
    }

    /// The queues as far as this node has applied the log, which needs no leader.
    pub fn queues(&self) -> &Arc<QueueMonitor> {
        &self.queues
    }

    /// How many keys each database holds, as far as this node has applied the log.
    pub async fn key_counts(&self) -> Vec<KeyCount> {
        let state = self.instruments.store.state();
        let counted = spawn_blocking(move || engine::key_counts(&state)).await;
        counted.ok().and_then(Result::ok).unwrap_or_default()
    }

    /// The live import, as far as this node has applied the log.
    pub async fn import(&self) -> Option<Import> {
        let state = self.instruments.store.state();
        spawn_blocking(move || engine::import(&state)).await.ok()?.ok()?
    }

    /// Starts to send a backup with every write that was acknowledged before this call.
    pub(crate) async fn backup(&self) -> Result<Parts, Error> {
        let turn = take_turn()?;
        let time = self.read_barrier().await?;
        let Probes { raft, describer, health, .. } = &self.probes;
        let origin = Origin {
            cluster: describer.describe().cluster.unwrap_or_default(),
            vote: raft.current().vote,
            time,
        };
        Ok(send_backup(turn, self.instruments.store.clone(), origin, health.clone()))
    }

    /// What other nodes and the [`Operator`] build their view of the cluster from.
    pub(crate) fn describe(&self) -> Description {
        self.probes.describer.describe()
    }

    pub(crate) async fn read_barrier(&self) -> Result<Millis, Error> {
        let time = self.probes.barrier.catch_up().await;
        time.map_err(|_| Error::failed("this node cannot reach a majority, or is far behind it"))
    }
}
