//! Runs a shard's own tasks, and disconnects the subscribers that miss messages of other shards.

use std::future::pending;
use std::sync::Arc;

use commands::sharding::ShardState;

use crate::shared::Shared;

/// It never returns.
pub(crate) async fn run(shared: &Shared) {
    let Some(shard) = &shared.shard else { return pending().await };
    tokio::join!(shard.run(), watch_gaps(shared));
}

async fn watch_gaps(shared: &Shared) {
    let mut states = shared.shard_state.clone();
    let misses = |state: &Option<Arc<ShardState>>| {
        state.as_ref().map_or((0, false), |it| (it.gaps, it.is_outside()))
    };
    let mut before = misses(&states.borrow_and_update());
    while states.changed().await.is_ok() {
        let now = misses(&states.borrow_and_update());
        if std::mem::replace(&mut before, now) < now {
            tracing::warn!(
                "this shard misses messages of another, so its subscribers are disconnected"
            );
            shared.clients.disconnect_subscribers();
        }
    }
}
