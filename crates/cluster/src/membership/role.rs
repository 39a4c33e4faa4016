//! Tells the engine and the clock about changes to this node's role, the voters, and their disks.

use std::sync::Arc;

use engine::Event;
use openraft::ServerState;
use openraft::async_runtime::WatchReceiver;
use prometheus_client::metrics::counter::Counter;
use tokio::time::timeout;

use super::{Members, upgrade};
use crate::error::Error;
use crate::host::clock::Clock;
use crate::host::disk_space::FullDisks;
use crate::host::throttle::Throttle;
use crate::host::ticks::{TICK, every};
use crate::raft::handle::is_leading;
use crate::raft::{HEARTBEAT_INTERVAL, LEASE};
use crate::state::thread::EngineHandle;

/// `elections` counts the new leaders that this node sees.
pub(crate) async fn follow_raft(
    members: Arc<Members>,
    engine: EngineHandle,
    clock: Arc<Clock>,
    full_disks: Arc<FullDisks>,
    elections: Counter,
) -> Result<(), Error> {
    let (mut changes, mut any_changes) = (members.raft.server_metrics(), members.raft.metrics());
    let (mut leading, mut disk_full, mut membership, mut leader) = (false, false, None, None);
    let (mut ticks, time_log) = (every(TICK), Throttle::default());
    loop {
        changes.borrow_and_update();
        let metrics = any_changes.borrow_and_update().clone();
        metrics.running_state.clone().map_err(Error::failed)?;

        if membership.as_ref() != Some(&metrics.membership_config) {
            let current = membership.insert(metrics.membership_config.clone());
            clock.set_other_voters(
                current.voter_ids().filter(|id| *id != members.raft.id()).collect(),
            );
        }
        if metrics.state != ServerState::Leader {
            clock.forget_reports();
        }
        // On every node, this call also provides the regular reading that `Clock::wall` needs.
        if clock.now().rewind_to.is_some() && leading {
            if members.own.active_format().lets_time_go_back() {
                engine.wake();
            } else if time_log.is_due() {
                tracing::warn!(
                    "the cluster's time is ahead of the clocks, and can go back only in format 3"
                );
            }
        }
        if std::mem::replace(
            &mut disk_full,
            full_disks.any_is_full(metrics.membership_config.voter_ids()),
        ) != disk_full
        {
            engine.send(Event::DiskFull(disk_full));
        }
        if std::mem::replace(&mut leading, is_leading(&metrics)) != leading {
            // Raise the format before the first reign, so that a new cluster starts with all
            // features.
            if engine.applied.progress().reign == 0 {
                timeout(2 * LEASE, upgrade::try_to_raise(&members)).await.ok();
            }
            engine.send(Event::Leading(leading));
        }
        if std::mem::replace(&mut leader, members.raft.leader()) != leader
            && let Some(leader) = &leader
        {
            tracing::info!(leader = leader.address, term = metrics.current_term, "new leader");
            elections.inc();
        }

        // The full metrics change with every entry, so they are watched only while a leader waits
        // to hear from its majority. The loss of a majority is noticed at the next tick.
        if metrics.state == ServerState::Leader && !leading {
            timeout(HEARTBEAT_INTERVAL, any_changes.changed()).await.ok();
        } else {
            tokio::select! {
                _ = changes.changed() => {}
                _ = ticks.tick() => {}
                () = full_disks.filled() => {}
            }
        }
    }
}
