//! Transfers the leadership to another voter without an election timeout.

use std::time::Duration;

use super::Members;
use super::changes::find;
use crate::error::Error;
use crate::proto;
use crate::proto::DiskSpeed;
use crate::raft::handle::{is_in_touch, matched};
use crate::raft::{HEARTBEAT_INTERVAL, LEASE, Metrics};

const HANDOVER_TIMEOUT: Duration = Duration::from_secs(2);

/// Hands over to the member called `name`, or else to the most up-to-date of the voters with the
/// healthiest disks. Returns the new leader.
pub(crate) async fn hand_over(
    members: &Members,
    name: Option<&str>,
) -> Result<proto::Member, Error> {
    let metrics = members.raft.current();
    if !metrics.state.is_leader() {
        return Err(Error::failed("this node is not the leader"));
    }
    let voters = metrics.membership_config.get_joint_config().last().cloned().unwrap_or_default();
    let in_touch = voters.into_iter().filter(|id| is_in_touch(&metrics, *id));
    let mut candidates = members.answering(in_touch).await;
    match name {
        Some(name) => {
            let named = find(&metrics, name)?;
            candidates.retain(|id, _| named.contains(id));
        }
        None => candidates.retain(|id, _| *id != members.raft.id()),
    }
    let who = name.map_or("the best successor".to_owned(), |name| format!("{name:?}"));
    if candidates.is_empty() {
        return Err(Error::Config(format!("{who} is not a voter in touch with the leader")));
    }
    let best_disk = candidates.values().map(|it| it.disk_speed()).min();
    if best_disk == Some(DiskSpeed::Stalled) {
        return Err(Error::Config(format!("{who} has a disk that does not answer")));
    }
    candidates.retain(|_, it| Some(it.disk_speed()) == best_disk);

    // Writes stop from the start of a transfer until its end, so the successor must be ready.
    let committed = metrics.local_committed.map(|id| id.index);
    let furthest = |now: &Metrics| {
        let caught_up = candidates.keys().copied().filter(|id| matched(now, *id) >= committed);
        caught_up.max_by_key(|id| matched(now, *id))
    };
    let ready =
        members.raft.wait(Some(LEASE)).metrics(|now| furthest(now).is_some(), "catching up").await;
    let successor = ready.ok().and_then(|now| furthest(&now));
    let successor = successor.ok_or_else(|| Error::Config(format!("{who} has yet to catch up")))?;

    let successor =
        members.raft.member(successor).ok_or_else(|| Error::failed("the successor has left"))?;
    if successor.id != members.raft.id() {
        members.raft.trigger().transfer_leader(successor.id).await.map_err(Error::failed)?;
        let succeeded = |metrics: &Metrics| metrics.current_leader == Some(successor.id);
        let wait = members.raft.wait(Some(HANDOVER_TIMEOUT));
        tokio::select! {
            waited = wait.metrics(succeeded, "handover") => {
                waited.map_err(|_| Error::Config("the successor did not take over in time".into()))?;
            }
            outcome = until_leading(members, &successor) => outcome?,
        }
    }
    Ok(successor)
}

/// Polls the successor until it says that it leads. Raft does not learn of the new leader while
/// this node cannot store its vote. Polling also fails fast if the successor has stopped, as
/// happens when a whole cluster is stopped at once.
async fn until_leading(members: &Members, successor: &proto::Member) -> Result<(), Error> {
    while let Ok(description) = members.dialer.describe(&successor.address).await {
        tokio::time::sleep(HEARTBEAT_INTERVAL / 2).await;
        if description.leader.as_ref() == Some(successor) {
            return Ok(());
        }
    }
    Err(Error::failed("the successor has stopped"))
}
