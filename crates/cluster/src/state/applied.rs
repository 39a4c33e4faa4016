//! What the engine's thread publishes about the entries that it has applied.

use std::sync::Arc;

use commands::GivenBack;
use commands::acl::Users;
use commands::sharding::ShardState;
use engine::proto::Progress;
use parking_lot::Mutex;
use store::Format;
use tokio::sync::watch;

use super::throughput::Throughputs;

/// Read access to what the engine's thread has published. Clones share it.
#[derive(Clone)]
pub(crate) struct AppliedState(pub(super) Arc<Published>);

pub(super) struct Published {
    pub(super) index: watch::Sender<u64>,
    pub(super) progress: watch::Sender<Progress>,
    pub(super) users: watch::Sender<Arc<Users>>,
    pub(super) shard: watch::Sender<Option<Arc<ShardState>>>,
    pub(super) exchange: watch::Sender<()>,
    pub(super) given_back: Mutex<GivenBack>,
    pub(super) throughputs: Mutex<Throughputs>,
}

impl AppliedState {
    /// The index of the last entry applied.
    pub(crate) fn index(&self) -> u64 {
        *self.0.index.borrow()
    }

    pub(crate) fn watch_index(&self) -> watch::Receiver<u64> {
        self.0.index.subscribe()
    }

    /// The last batch applied.
    pub(crate) fn progress(&self) -> Progress {
        *self.0.progress.borrow()
    }

    /// Signals a change only when the node must open a new link: to another reign, in another
    /// format version, or after a snapshot, which skips receipts.
    pub(crate) fn watch_reign(&self) -> watch::Receiver<Progress> {
        self.0.progress.subscribe()
    }

    /// The cluster's active format version.
    pub(crate) fn format(&self) -> Format {
        self.progress().active_format()
    }

    pub(crate) fn users(&self) -> watch::Receiver<Arc<Users>> {
        self.0.users.subscribe()
    }

    pub(crate) fn shard(&self) -> watch::Receiver<Option<Arc<ShardState>>> {
        self.0.shard.subscribe()
    }

    pub(crate) fn exchange(&self) -> watch::Receiver<()> {
        self.0.exchange.subscribe()
    }

    pub(crate) fn throughputs(&self) -> Throughputs {
        self.0.throughputs.lock().clone()
    }

    /// What became of the elements of pops that reached no client, since this node started.
    pub(crate) fn given_back(&self) -> GivenBack {
        *self.0.given_back.lock()
    }
}
