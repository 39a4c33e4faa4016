//! Replaces a crashed leader without waiting out its lease.
//!
//! A process that dies closes its connections, so its followers know at once. openraft has no
//! call for that, but a follower drops its lease when told of a transfer to some other node. With
//! the leases gone, the followers campaign one after the other, by pre-vote: so if the leader is
//! alive after all, those who still hear it refuse, and nothing changes.

use std::time::Duration;

use engine::NodeId;
use openraft::raft::TransferLeaderRequest;
use tokio::time::{sleep, timeout};

use crate::member::Member;

/// A dead process's port refuses at once. Silence is left to Raft's own timeouts.
const PROBE_TIMEOUT: Duration = Duration::from_millis(100);
/// Time for one node's campaign, before the next in order starts its own.
const TURN: Duration = Duration::from_millis(25);
/// The first campaign may come before the others have noticed.
const ROUNDS: usize = 3;

/// Called when the link to `leader` has broken.
pub(crate) async fn replace_if_dead(member: &Member, leader: NodeId) -> Option<()> {
    let metrics = member.metrics();
    let entry = member.leader().filter(|current| current.id == leader && leader != member.id)?;
    let answer = timeout(PROBE_TIMEOUT, member.dialer.describe(&entry.address)).await.ok()?;
    if answer.is_ok_and(|description| description.node == Some(entry)) {
        return None;
    }

    let to_no_one = TransferLeaderRequest::new(metrics.vote, leader, None);
    member.raft.handle_transfer_leader(to_no_one).await.ok()?.ok()?;
    let voters: Vec<NodeId> =
        metrics.membership_config.voter_ids().filter(|id| *id != leader).collect();
    let place = voters.iter().position(|id| *id == member.id)?;
    sleep(TURN / 5 + TURN * place as u32).await;
    for _ in 0..ROUNDS {
        if member.metrics().vote != metrics.vote {
            break;
        }
        member.raft.trigger().elect(true).await.ok()?;
        sleep(TURN * voters.len() as u32).await;
    }
    Some(())
}
