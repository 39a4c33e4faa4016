//! Raises the cluster's format version once every member supports a newer one.
//!
//! The leader asks all members, and proposes the upgrade as a log entry. Each node records the new
//! version in its data directory before it applies that entry. From then on an older program cannot
//! open the directory, accept calls from members, or join.

use std::sync::Arc;
use std::time::Duration;

use store::Format;

use super::Members;
use crate::error::Error;
use crate::host::data_dir::DataDir;
use crate::host::ticks::every;
use crate::log::proposal::Proposal;
use crate::proto::Description;
use crate::raft::handle::is_leading;
use crate::transport::dialer::Dialer;

const CHECK_INTERVAL: Duration = Duration::from_secs(1);

pub(crate) async fn raise_when_supported(members: Arc<Members>) -> Result<(), Error> {
    let mut ticks = every(CHECK_INTERVAL);
    while members.own.active_format() < Format::NEWEST {
        ticks.tick().await;
        try_to_raise(&members).await;
    }
    Ok(())
}

/// Does nothing unless this node leads, and every member, learners included, answers and agrees.
pub(crate) async fn try_to_raise(members: &Members) -> Option<()> {
    let membership = Some(members.raft.current()).filter(is_leading)?.membership_config;
    let answers =
        members.answering(membership.nodes().map(|(id, _)| *id).collect::<Vec<_>>()).await;
    // A member that gave no answer yields `None`, which is the minimum and prevents the upgrade.
    let format = membership.nodes().map(|(id, _)| answers.get(id).map(accepted_format)).min()??;

    // Under this lock, no older node can join between the check and the upgrade.
    let _changing = members.changing.lock().await;
    if format > members.own.active_format()
        && members.raft.current().membership_config == membership
    {
        members.raft.client_write(Proposal::new(engine::upgrade_to(format))).await.ok()?;
    }
    Some(())
}

/// The newest version that a node would let the cluster use.
fn accepted_format(node: &Description) -> Format {
    Format::from_field(if node.holds_format { node.active_format } else { node.newest_format })
}

/// Records `format` on disk. This must succeed before the state stores anything in that format.
pub(crate) fn record(data_dir: &DataDir, dialer: &Dialer, format: Format) -> Result<(), Error> {
    if format > data_dir.identity().format {
        data_dir.update(|identity| identity.format = format)?;
        dialer.require_format(format);
        tracing::info!("format version {format} is now active");
    }
    Ok(())
}
