//! Runs a shard's own tasks, and disconnects the subscribers that have missed messages of other shards.

use std::future::pending;

use crate::shared::Shared;

/// It never returns.
pub(crate) async fn run(shared: &Shared) {
    let Some(shard) = &shared.shard else { return pending().await };
    tokio::join!(shard.run(), watch_gaps(shared));
}

async fn watch_gaps(shared: &Shared) {
    let mut states = shared.shard_state.clone();
    let mut gaps = states.borrow_and_update().as_ref().map_or(0, |state| state.gaps);
    while states.changed().await.is_ok() {
        let now = states.borrow_and_update().as_ref().map_or(0, |state| state.gaps);
        if std::mem::replace(&mut gaps, now) != now {
            tracing::warn!(
                "this shard has missed messages of another, so its subscribers are disconnected"
            );
            shared.clients.disconnect_subscribers();
        }
    }
}
