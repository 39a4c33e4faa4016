//! Replaces a crashed leader without waiting out its lease.
//!
//! A process that dies closes its connections, so its followers know at once. openraft has no call
//! to report a dead leader, but a follower drops its lease when it is told of a transfer to another
//! node. With their leases dropped, the followers campaign one after another, starting with a
//! pre-vote. If the leader is alive after all, the followers that still hear from it refuse the
//! pre-vote, and nothing changes.

use std::time::Duration;

use engine::NodeId;
use openraft::raft::TransferLeaderRequest;
use tokio::time::{sleep, timeout};

use super::Raft;
use super::handle::RaftHandle;
use crate::log::types::Vote;
use crate::transport::dialer::Dialer;

/// A dead process's port refuses connections at once. If the probe times out instead, the failure
/// is left to Raft's own timeouts.
const PROBE_TIMEOUT: Duration = Duration::from_millis(100);
/// Time for one node's campaign, before the next in order starts its own.
const TURN: Duration = Duration::from_millis(25);
/// Each node campaigns several times, since the others may not have noticed the crash at first.
const ROUNDS: usize = 3;

/// Called when the link to `leader` has broken.
pub(crate) async fn replace_if_dead(
    raft: &RaftHandle,
    dialer: &Dialer,
    leader: NodeId,
) -> Option<()> {
    let metrics = raft.current();
    let entry = raft.leader().filter(|current| current.id == leader && leader != raft.id())?;
    let answer = timeout(PROBE_TIMEOUT, dialer.describe(&entry.address)).await.ok()?;
    if answer.is_ok_and(|description| description.node == Some(entry)) {
        return None;
    }

    drop_lease(raft, metrics.vote).await?;
    let voters: Vec<NodeId> =
        metrics.membership_config.voter_ids().filter(|id| *id != leader).collect();
    let place = voters.iter().position(|id| *id == raft.id())?;
    sleep(TURN / 5 + TURN * place as u32).await;
    for _ in 0..ROUNDS {
        if raft.current().vote != metrics.vote {
            break;
        }
        raft.trigger().elect(true).await.ok()?;
        sleep(TURN * voters.len() as u32).await;
    }
    Some(())
}

async fn drop_lease(raft: &Raft, leader: Vote) -> Option<()> {
    let to_itself = TransferLeaderRequest::new(leader, leader.leader_id.node_id, None);
    raft.handle_transfer_leader(to_itself).await.ok()?.ok()
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use openraft::raft::{AppendEntriesRequest, VoteRequest};

    use super::*;
    use crate::raft::tests::{network, new_storage};

    /// openraft does not document this, so an upgrade could change it.
    #[test]
    fn a_follower_that_has_dropped_its_lease_votes_at_once() {
        tokio::runtime::Runtime::new().unwrap().block_on(campaign_before_and_after());
        testkit::wait_until_engines_end();
    }

    async fn campaign_before_and_after() {
        let (_directory, log, state_machine) = new_storage();
        let endless_lease = openraft::Config {
            election_timeout_max: 3_600_000,
            quorum_loss_probe_interval: None,
            ..crate::raft::settings()
        };
        let raft =
            Raft::new(1, Arc::new(endless_lease), network(), log, state_machine).await.unwrap();
        let vote = Vote::new_committed(1, 2);
        let heartbeat =
            AppendEntriesRequest { vote, prev_log_id: None, entries: vec![], leader_commit: None };
        raft.append_entries(heartbeat).await.unwrap().unwrap();

        let campaign = || VoteRequest::new(Vote::new(2, 3), None);
        assert!(!raft.pre_vote(campaign()).await.unwrap().vote_granted);
        drop_lease(&raft, vote).await.unwrap();
        assert!(raft.pre_vote(campaign()).await.unwrap().vote_granted);
        assert!(raft.vote(campaign()).await.unwrap().vote_granted);
    }
}
