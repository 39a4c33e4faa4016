//! The invalidations that wait for one client.

use std::collections::VecDeque;

use bytes::Bytes;
use parking_lot::Mutex;
use tokio::sync::Notify;

/// A client that is further behind is told to drop its whole cache instead.
const MAX_BYTES: usize = 1 << 20;
/// The memory that a waiting key takes beside its bytes.
const KEY_BYTES: usize = 48;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Invalidation {
    Keys(Vec<Bytes>),
    Everything,
    /// The client with this id, which was to get this one's invalidations, has missed some.
    RedirectBroken(u64),
}

#[derive(Default)]
pub struct Inbox {
    /// With their size.
    waiting: Mutex<(VecDeque<Invalidation>, usize)>,
    arrived: Notify,
}

impl Inbox {
    pub fn send(&self, invalidation: Invalidation) {
        self.push(invalidation);
        self.wake();
    }

    pub fn take(&self) -> VecDeque<Invalidation> {
        std::mem::take(&mut *self.waiting.lock()).0
    }

    /// Resolves after an invalidation has been sent, or sooner.
    pub async fn arrival(&self) {
        self.arrived.notified().await;
    }

    pub(super) fn push(&self, invalidation: Invalidation) {
        let (queue, bytes) = &mut *self.waiting.lock();
        *bytes += match &invalidation {
            _ if queue.back() == Some(&invalidation) => return,
            Invalidation::Keys(keys) => keys.iter().map(|key| key.len() + KEY_BYTES).sum(),
            _ => KEY_BYTES,
        };
        queue.push_back(invalidation);
        if *bytes > MAX_BYTES {
            let broken =
                queue.iter().rfind(|it| matches!(it, Invalidation::RedirectBroken(_))).cloned();
            (*queue, *bytes) = (broken.into_iter().chain([Invalidation::Everything]).collect(), 0);
        }
    }

    pub(super) fn wake(&self) {
        self.arrived.notify_one();
    }
}
