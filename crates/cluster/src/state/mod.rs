//! The replicated state, as one node runs it.
//!
//! [`thread`] runs the engine, which applies committed entries and, on the leader, executes writes.
//! [`applied`] tells the rest of the node how far it has come.

pub(crate) mod applied;
pub(crate) mod thread;
pub(crate) mod throughput;

use prost::Message;
use store::{View, layout};

use crate::log::types::{SnapshotMeta, StoredMembership};
use crate::proto;

/// How far a state has applied the log.
pub(crate) fn position(view: &View) -> store::Result<SnapshotMeta> {
    let damaged = store::Error::damaged;
    let applied = view.get(&layout::applied())?.map(proto::LogId::decode);
    let stored = view.get(&layout::membership())?.unwrap_or_default();
    let stored = proto::AppliedMembership::decode(stored).map_err(damaged)?;
    let membership = stored.membership.unwrap_or_default().into();
    Ok(SnapshotMeta {
        last_log_id: applied.transpose().map_err(damaged)?.map(Into::into),
        last_membership: StoredMembership::new(stored.id.map(Into::into), membership),
    })
}
