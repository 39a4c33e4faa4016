//! Does what the executor asks of Raft, and tells it of any failure.

use std::time::Instant;

use engine::Event;
use futures::stream::FuturesUnordered;
use futures::{FutureExt, StreamExt};
use openraft::ReadPolicy;
use openraft::impls::ProgressResponder;
use prometheus_client::metrics::histogram::Histogram;
use tokio::sync::mpsc::UnboundedReceiver;

use crate::error::Error;
use crate::log::proposal::Proposal;
use crate::raft::handle::RaftHandle;
use crate::state::thread::{EngineHandle, RaftJob};

/// `commits` times each batch from its proposal until it is applied.
pub(crate) async fn run_jobs(
    raft: RaftHandle,
    engine: EngineHandle,
    commits: Histogram,
    mut jobs: UnboundedReceiver<RaftJob>,
) -> Result<(), Error> {
    let mut outcomes = FuturesUnordered::new();
    loop {
        tokio::select! {
            Some(outcome) = outcomes.next() => {
                if let Some(event) = outcome {
                    engine.send(event);
                }
            }
            job = jobs.recv() => match job.ok_or_else(|| Error::failed("the engine has stopped"))? {
                RaftJob::Propose { nonce, proposal } => {
                    let (started, commits) = (Instant::now(), &commits);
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
