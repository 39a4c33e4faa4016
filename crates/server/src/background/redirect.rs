//! Passes a client's invalidations on to the client that it has named with `REDIRECT`.

use std::sync::Arc;
use std::time::Duration;

use cluster::{Inbox, Invalidation};
use tokio::time::sleep;
use tokio_util::sync::{CancellationToken, DropGuard};

use crate::clients::Client;
use crate::relay;
use crate::shared::Shared;

const RETRY_DELAY: Duration = Duration::from_millis(500);

/// Returns the inbox that is passed on to `target`, for as long as the guard lives.
pub(crate) fn start(
    shared: Arc<Shared>,
    source: Arc<Client>,
    target: u64,
) -> (Arc<Inbox>, DropGuard) {
    let (inbox, stop) = (Arc::<Inbox>::default(), CancellationToken::new());
    let started = (inbox.clone(), stop.clone().drop_guard());
    let is_here = shared.clients.get(target).is_some();
    tokio::spawn(async move {
        while !stop.is_cancelled() {
            stop.run_until_cancelled(inbox.arrival()).await;
            let invalidations = Vec::from(inbox.take());
            if invalidations.is_empty() {
                continue;
            }
            let found = match is_here {
                true => Some(shared.clients.invalidate(target, &invalidations)),
                false => relay::invalidate(&shared, target, invalidations.clone()).await,
            };
            let was_broken = std::mem::replace(
                &mut source.state.lock().has_broken_redirect,
                found != Some(true),
            );
            if found == Some(false) || (found.is_none() && !was_broken) {
                source.inbox.send(Invalidation::RedirectBroken(target));
            }
            // The target may be on a node that did not answer.
            if found.is_none() {
                invalidations.into_iter().for_each(|invalidation| inbox.send(invalidation));
                stop.run_until_cancelled(sleep(RETRY_DELAY)).await;
            }
        }
    });
    started
}
