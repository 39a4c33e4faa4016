//! Passes the leadership on in good order.

use std::time::Duration;

use super::membership::find;
use crate::member::{Member, is_in_touch, matched};
use crate::raft::{HEARTBEAT_INTERVAL, Metrics};
use crate::{Error, proto};

const HANDOVER_TIMEOUT: Duration = Duration::from_secs(2);

/// Hands over to the member called `name`, or to the voter that is furthest on. Returns the new
/// leader.
pub(crate) async fn hand_over(member: &Member, name: Option<&str>) -> Result<proto::Member, Error> {
    let metrics = member.metrics();
    if !metrics.state.is_leader() {
        return Err(Error::failed("this node is not the leader"));
    }
    let voters = metrics.membership_config.get_joint_config().last().cloned().unwrap_or_default();
    let in_touch = voters.into_iter().filter(|id| is_in_touch(&metrics, *id));
    let mut able = member.answering(in_touch).await.into_iter();
    let successor = match name {
        Some(name) => {
            let named = find(&metrics, name)?;
            able.find(|id| named.contains(id)).ok_or_else(|| {
                Error::Config(format!("{name:?} is not a voter in touch with the leader"))
            })?
        }
        None => able
            .filter(|id| *id != member.id)
            .max_by_key(|id| matched(&metrics, *id))
            .ok_or_else(|| Error::Config("no other voter is in touch with the leader".into()))?,
    };

    let successor =
        member.entry_of(successor).ok_or_else(|| Error::failed("the successor has left"))?;
    if successor.id != member.id {
        member.raft.trigger().transfer_leader(successor.id).await.map_err(Error::failed)?;
        let succeeded = |metrics: &Metrics| metrics.current_leader == Some(successor.id);
        let wait = member.raft.wait(Some(HANDOVER_TIMEOUT));
        tokio::select! {
            waited = wait.metrics(succeeded, "handover") => {
                waited.map_err(|_| Error::failed("the successor did not take over in time"))?;
            }
            () = until_gone(member, &successor) => return Err(Error::failed("the successor has stopped")),
        }
    }
    Ok(successor)
}

/// When a whole cluster is stopped at once, there is no one to wait for.
async fn until_gone(member: &Member, node: &proto::Member) {
    while member.dialer.describe(&node.address).await.is_ok() {
        tokio::time::sleep(HEARTBEAT_INTERVAL / 2).await;
    }
}
