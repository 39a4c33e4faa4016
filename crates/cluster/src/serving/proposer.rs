//! Between the engine and Raft: tells the engine when it leads, and does what it asks of Raft.

use std::sync::Arc;
use std::time::Instant;

use bytes::Bytes;
use engine::Event;
use futures::stream::FuturesUnordered;
use futures::{FutureExt, StreamExt};
use openraft::async_runtime::WatchReceiver;
use openraft::impls::ProgressResponder;
use openraft::{ReadPolicy, ServerState};
use tokio::sync::mpsc::UnboundedReceiver;
use tokio::time::timeout;

use crate::log::Proposal;
use crate::member::{Member, is_leading};
use crate::raft::{HEARTBEAT_INTERVAL, LEASE};
use crate::ticks::{TICK, every};
use crate::upkeep::upgrade;
use crate::{Error, Throttle};

pub(crate) enum RaftJob {
    Propose { nonce: u64, proposal: Bytes },
    Confirm { nonce: u64 },
}

pub(crate) async fn run_jobs(
    member: Arc<Member>,
    mut jobs: UnboundedReceiver<RaftJob>,
) -> Result<(), Error> {
    let raft = &member.raft;
    let mut outcomes = FuturesUnordered::new();
    loop {
        tokio::select! {
            Some(outcome) = outcomes.next() => {
                if let Some(event) = outcome {
                    member.driver.send(event);
                }
            }
            job = jobs.recv() => match job.ok_or_else(|| Error::failed("the engine has stopped"))? {
                RaftJob::Propose { nonce, proposal } => {
                    let (started, commits) = (Instant::now(), &member.meters.commits);
                    let (responder, written) = ProgressResponder::complete_only();
                    let proposed = raft.client_write_ff(Proposal::new(proposal), Some(responder));
                    proposed.await.map_err(Error::failed)?;
                    // Success needs no event: the engine sees the entry applied.
                    let outcome = written.map(move |written| {
                        if !matches!(written, Ok(Ok(_))) {
                            return Some(Event::Failed { nonce });
                        }
                        commits.observe(started.elapsed().as_secs_f64());
                        None
                    });
                    outcomes.push(outcome.left_future());
                }
                RaftJob::Confirm { nonce } => {
                    let outcome = raft.ensure_linearizable(ReadPolicy::ReadIndex).map(move |it| {
                        Some(if it.is_ok() { Event::Confirmed { nonce } } else { Event::Failed { nonce } })
                    });
                    outcomes.push(outcome.right_future());
                }
            },
        }
    }
}

/// Keeps the engine and the clock told of this node's role and of the membership.
pub(crate) async fn follow_raft(member: Arc<Member>) -> Result<(), Error> {
    let (mut changes, mut any_changes) = (member.raft.server_metrics(), member.raft.metrics());
    let (mut leading, mut disk_full, mut membership, mut leader) = (false, false, None, None);
    let (mut ticks, time_log) = (every(TICK), Throttle::default());
    loop {
        changes.borrow_and_update();
        let metrics = any_changes.borrow_and_update().clone();
        metrics.running_state.clone().map_err(Error::failed)?;

        if membership.as_ref() != Some(&metrics.membership_config) {
            let current = membership.insert(metrics.membership_config.clone());
            member
                .clock
                .set_other_voters(current.voter_ids().filter(|id| *id != member.id).collect());
        }
        if metrics.state != ServerState::Leader {
            member.clock.forget_reports();
        }
        // On every node, this is also the regular reading that the clock needs.
        if member.clock.now().rewind_to.is_some() && leading {
            if member.active_format().lets_time_go_back() {
                member.driver.wake();
            } else if time_log.is_due() {
                tracing::warn!(
                    "the cluster's time is ahead of the clocks, and can go back only in format 3"
                );
            }
        }
        if std::mem::replace(
            &mut disk_full,
            member.disks.any_is_full(metrics.membership_config.voter_ids()),
        ) != disk_full
        {
            member.driver.send(Event::DiskFull(disk_full));
        }
        if std::mem::replace(&mut leading, is_leading(&metrics)) != leading {
            // A new cluster should have all its features from its first command on.
            if member.driver.clients.progress.borrow().reign == 0 {
                timeout(2 * LEASE, upgrade::try_to_raise(&member)).await.ok();
            }
            member.driver.send(Event::Leading(leading));
        }
        if std::mem::replace(&mut leader, member.leader()) != leader
            && let Some(leader) = &leader
        {
            tracing::info!(leader = leader.address, term = metrics.current_term, "new leader");
            member.meters.elections.inc();
        }

        // The full metrics change with every entry, so they are followed only while a leader
        // waits to hear from its majority. A tick notices the loss of one.
        if metrics.state == ServerState::Leader && !leading {
            timeout(HEARTBEAT_INTERVAL, any_changes.changed()).await.ok();
        } else {
            tokio::select! {
                _ = changes.changed() => {}
                _ = ticks.tick() => {}
                () = member.disks.filled.notified() => {}
            }
        }
    }
}
