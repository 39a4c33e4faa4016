//! Bounds the memory that all connections together hold in large buffers.
//!
//! A small buffer never counts and never waits, so a few greedy clients do not slow the others.

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use bytes::Bytes;
use tokio::sync::{Mutex, watch};

/// A buffer counts from this size on.
pub const LARGE_BYTES: usize = 128 << 10;

/// A memory budget. Clones share the same budget.
#[derive(Clone)]
pub struct Budget(Arc<State>);

struct State {
    total: usize,
    used: watch::Sender<usize>,
    /// Held by the first waiter in the queue, so that smaller requests cannot starve a large one.
    line: Mutex<()>,
    waiting: AtomicUsize,
}

/// Part of a budget, until it is dropped.
pub struct Share {
    budget: Budget,
    bytes: usize,
}

struct Waiting<'a>(&'a AtomicUsize);

struct BudgetedBuffer {
    buffer: Bytes,
    _share: Share,
}

impl Budget {
    pub fn new(total: usize) -> Self {
        let (used, line, waiting) = Default::default();
        Self(Arc::new(State { total, used, line, waiting }))
    }

    /// Waits for room. A request larger than the whole budget succeeds once nothing else is held.
    pub async fn take(&self, bytes: usize) -> Share {
        if let Some(share) = self.try_take(bytes) {
            return share;
        }
        self.0.waiting.fetch_add(1, Relaxed);
        let _waiting = Waiting(&self.0.waiting);
        let (_first, mut changes) = (self.0.line.lock().await, self.0.used.subscribe());
        loop {
            if let Some(share) = self.take_if_there_is_room(bytes) {
                return share;
            }
            changes.changed().await.ok();
        }
    }

    pub fn try_take(&self, bytes: usize) -> Option<Share> {
        if self.is_wanted() { None } else { self.take_if_there_is_room(bytes) }
    }

    /// A share of zero bytes, to be [resized](Share::resize).
    pub fn empty_share(&self) -> Share {
        Share { budget: self.clone(), bytes: 0 }
    }

    /// Counts a buffer that exists already, if it is large, whether or not there is room.
    pub fn count(&self, buffer: Bytes) -> Bytes {
        if buffer.len() < LARGE_BYTES { buffer } else { self.empty_share().attach(buffer) }
    }

    /// Whether anyone is waiting for room.
    pub fn is_wanted(&self) -> bool {
        self.0.waiting.load(Relaxed) > 0
    }

    fn take_if_there_is_room(&self, bytes: usize) -> Option<Share> {
        let fits = self.0.used.send_if_modified(|used| {
            let fits = *used == 0 || *used + bytes <= self.0.total;
            *used += if fits { bytes } else { 0 };
            fits
        });
        fits.then(|| Share { budget: self.clone(), bytes })
    }
}

impl Share {
    pub fn bytes(&self) -> usize {
        self.bytes
    }

    /// Changes the share's size without waiting, so the budget may be exceeded.
    pub fn resize(&mut self, bytes: usize) {
        self.budget.0.used.send_modify(|used| *used = *used - self.bytes + bytes);
        self.bytes = bytes;
    }

    /// Resizes the share to fit `buffer`, and holds the share until the returned buffer is dropped.
    pub(crate) fn attach(mut self, buffer: Bytes) -> Bytes {
        self.resize(buffer.len());
        Bytes::from_owner(BudgetedBuffer { buffer, _share: self })
    }
}

impl Drop for Share {
    fn drop(&mut self) {
        self.resize(0);
    }
}

impl Drop for Waiting<'_> {
    fn drop(&mut self) {
        self.0.fetch_sub(1, Relaxed);
    }
}

impl AsRef<[u8]> for BudgetedBuffer {
    fn as_ref(&self) -> &[u8] {
        &self.buffer
    }
}

#[cfg(test)]
mod tests {
    use std::pin::pin;

    use futures::FutureExt;

    use super::*;

    #[test]
    fn room_goes_to_those_in_line_in_their_order_and_whatever_their_size() {
        let budget = Budget::new(2 * LARGE_BYTES);
        let held = budget.count(vec![0; LARGE_BYTES].into());
        let (mut huge, mut small) = (pin!(budget.take(9 * LARGE_BYTES)), pin!(budget.take(1)));
        assert!((&mut huge).now_or_never().is_none() && (&mut small).now_or_never().is_none());

        drop(held);
        let huge = huge.now_or_never().unwrap();
        assert!(budget.is_wanted() && (&mut small).now_or_never().is_none());
        drop(huge);
        assert!(small.now_or_never().is_some() && !budget.is_wanted());
    }
}
