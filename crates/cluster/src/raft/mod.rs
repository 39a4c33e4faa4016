//! The running openraft: its settings, and what it needs from us besides the log.

pub(crate) mod failover;
pub(crate) mod handle;
pub(crate) mod network;
mod pacing;
pub(crate) mod snapshot;
pub(crate) mod state_machine;
#[cfg(test)]
mod tests;
mod window;
mod wire;

use std::time::Duration;

use openraft::SnapshotPolicy;

use self::state_machine::StateMachine;
use crate::log::types::Types;

pub(crate) type Raft = openraft::Raft<Types, StateMachine>;
pub(crate) type Metrics = openraft::RaftMetrics<Types>;

pub(crate) const HEARTBEAT_INTERVAL: Duration = Duration::from_millis(100);
const MIN_ELECTION_TIMEOUT: Duration = Duration::from_millis(300);
/// How long a follower keeps following a leader that has gone silent. The follower then also waits
/// for an election timeout, which is at most this long.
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
        // openraft's policy counts entries, so `maintenance` triggers snapshots by bytes instead.
        snapshot_policy: SnapshotPolicy::Never,
        max_in_snapshot_log_to_keep: u64::MAX,
        max_payload_entries: 4096,
        ..openraft::Config::default()
    }
}
