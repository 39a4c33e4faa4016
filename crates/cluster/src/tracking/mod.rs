//! Client-side caching: tells this node's clients when keys that they have read change.
//!
//! Every node applies every change, so nothing about tracking is sent to the leader or lost with it.
//! A run's answer says which keys it has read, and after which batch. The node [tracks](Tracker::track)
//! those keys before it replies, and invalidates at once any that may have changed since that batch.

mod inbox;
mod table;

use std::sync::Arc;

use bytes::Bytes;
use commands::Touched;
use engine::Position;
use engine::proto::KeysRead;
use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;

pub use self::inbox::{Inbox, Invalidation};
pub use self::table::TrackingFigures;
use self::table::{Client, Table};

#[derive(Default)]
pub(crate) struct Tracking(Mutex<Table>);

/// The keys that a run has read.
#[derive(Clone, Debug, Default)]
pub struct Reads(pub(crate) Option<KeysRead>);

/// One client's tracking, which lasts until this is dropped.
pub struct Tracker {
    tracking: Arc<Tracking>,
    id: u64,
}

impl Tracking {
    /// Queues the invalidations for some changes, of which the last is at `position`. The clients
    /// are woken only after `meanwhile`, so that the reply to a write can come before its invalidation.
    pub(crate) fn applied(
        &self,
        touched: &[Touched],
        position: Position,
        meanwhile: impl FnOnce(),
    ) {
        let inboxes = self.0.lock().invalidate(touched, position);
        meanwhile();
        inboxes.iter().for_each(|inbox| inbox.wake());
    }

    /// For a snapshot, which does not say what has changed.
    pub(crate) fn skip_to(&self, position: Position) {
        let touched = Touched { db: 0, key: None, expired: false, author: 0 };
        self.applied(&[touched], position, || {});
    }

    /// A node that has lost the cluster cannot know what changes.
    pub(crate) fn cut_off(&self) {
        for Client { inbox, on_loss, .. } in self.0.lock().clients() {
            inbox.send(Invalidation::Everything);
            on_loss.cancel();
        }
    }

    pub(crate) fn figures(&self) -> TrackingFigures {
        self.0.lock().figures()
    }
}

impl Tracker {
    pub(crate) fn new(
        tracking: Arc<Tracking>,
        id: u64,
        on_loss: CancellationToken,
        inbox: Arc<Inbox>,
    ) -> Self {
        tracking.0.lock().add(id, on_loss, inbox);
        Self { tracking, id }
    }

    /// Sets where its invalidations go.
    pub fn send_to(&self, inbox: Arc<Inbox>) {
        self.tracking.0.lock().set_inbox(self.id, inbox);
    }

    /// From now on, it is told of every key that begins with `prefix`. Its prefixes must not overlap.
    pub fn broadcast(&self, prefix: Bytes) {
        self.tracking.0.lock().add_prefix(self.id, prefix);
    }

    /// Call this before the run's replies are written, and write no invalidation in between.
    pub fn track(&self, Reads(reads): Reads) {
        if let Some(KeysRead { keys, reign, sequence }) = reads {
            self.tracking.0.lock().track(self.id, keys, Position { reign, sequence });
        }
    }
}

impl Drop for Tracker {
    fn drop(&mut self) {
        self.tracking.0.lock().remove(self.id);
    }
}
