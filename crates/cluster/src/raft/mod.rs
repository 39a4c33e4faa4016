//! openraft's types and settings, and what it needs from us besides the log.

pub(crate) mod network;
mod pacing;
pub(crate) mod snapshot;
pub(crate) mod state_machine;
mod window;
pub(crate) mod wire;

use std::time::Duration;

use engine::NodeId;
use openraft::type_config::alias;
use openraft::{BasicNode, SnapshotPolicy};

use crate::log::Proposal;

openraft::declare_raft_types!(pub(crate) Types: D = Proposal, R = (), Node = BasicNode);

pub(crate) type Raft = openraft::Raft<Types, state_machine::StateMachine>;
pub(crate) type LeaderId = openraft::impls::leader_id_adv::LeaderId<u64, NodeId>;
pub(crate) type Entry = openraft::Entry<LeaderId, openraft::EntryPayload<Proposal, Membership>>;
pub(crate) type LogId = openraft::LogId<LeaderId>;
pub(crate) type Vote = openraft::Vote<LeaderId>;
pub(crate) type Membership = openraft::Membership<NodeId, BasicNode>;
pub(crate) type StoredMembership = alias::StoredMembershipOf<Types>;
pub(crate) type SnapshotMeta = alias::SnapshotMetaOf<Types>;
pub(crate) type Metrics = openraft::RaftMetrics<Types>;

pub(crate) const HEARTBEAT_INTERVAL: Duration = Duration::from_millis(100);
const MIN_ELECTION_TIMEOUT: Duration = Duration::from_millis(300);
/// How long a follower stands by a silent leader. It then waits an election timeout more, which
/// is at most this long too.
pub(crate) const LEASE: Duration = Duration::from_millis(700);

pub(crate) fn settings() -> openraft::Config {
    let millis = |duration: Duration| duration.as_millis() as u64;
    openraft::Config {
        cluster_name: "raftmq".into(),
        heartbeat_interval: millis(HEARTBEAT_INTERVAL),
        election_timeout_min: millis(MIN_ELECTION_TIMEOUT),
        election_timeout_max: millis(LEASE),
        // A node that returns cannot unseat a healthy leader.
        enable_pre_vote: Some(true),
        // A leader that can send but not hear falls silent, so that the others can replace it.
        quorum_loss_probe_interval: Some(millis(2 * LEASE)),
        backoff: Some("10ms 20ms ...200ms".into()),
        // openraft would count entries. `upkeep::disk` goes by bytes.
        snapshot_policy: SnapshotPolicy::Never,
        max_in_snapshot_log_to_keep: u64::MAX,
        max_payload_entries: 4096,
        ..openraft::Config::default()
    }
}
