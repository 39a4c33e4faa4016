//! The memory that all of a node's clients share: for large requests, queued transactions, reads,
//! replies, and the messages that wait for subscribers.
//!
//! Small buffers never come here, and so never wait. [`ledger`] has the rules for the others.

mod ledger;
#[cfg(test)]
mod tests;

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU64, AtomicUsize};
use std::time::Duration;

use bytes::Bytes;
use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::time::{Instant, sleep};

pub(crate) use self::ledger::Pressure;
use self::ledger::{AccountId, Kind, Ledger, Place};

/// A client is stalled once it has kept its connection waiting for this long, without reading or
/// sending [`MIN_PROGRESS_BYTES`].
pub const STALLED_AFTER: Duration = Duration::from_secs(10);
const MIN_PROGRESS_BYTES: usize = 64 << 10;

/// Clones share the same pool.
#[derive(Clone)]
pub struct Pool(Arc<Mutex<Ledger>>);

/// One client's use of the pool. Clones share it.
#[derive(Clone)]
pub struct Account(Arc<AccountState>);

struct AccountState {
    pool: Pool,
    id: AccountId,
    held: AtomicUsize,
    pace: Mutex<Pace>,
}

#[derive(Default)]
struct Pace {
    /// Since the client last made progress: how long it was waited for, and what it moved.
    idle: Duration,
    moved_bytes: usize,
    /// How long its input has waited for memory.
    input_delay: Duration,
    is_spared: bool,
}

/// Memory that a client holds for one buffer, until this is dropped.
pub struct Share {
    account: Account,
    kind: Kind,
    /// It changes only under the ledger's lock.
    bytes: AtomicUsize,
}

/// Memory that is held for subscribers, until this is dropped.
pub(crate) struct Backlog {
    pool: Pool,
    bytes: usize,
}

/// Leaves the line when it is dropped.
struct InLine<'a>(&'a Pool, Place);

/// Marks a client as no longer stalled when it is dropped.
struct Stalled<'a>(Option<&'a Account>);

/// Adds the time until it is dropped to a figure of a client's pace.
struct Timing<'a>(&'a Account, fn(&mut Pace) -> &mut Duration, Instant);

impl Pool {
    pub fn new(bytes: usize) -> Self {
        Self(Arc::new(Mutex::new(Ledger::new(bytes))))
    }

    pub fn account(&self) -> Account {
        static OPENED: AtomicU64 = AtomicU64::new(0);
        let id = OPENED.fetch_add(1, Relaxed);
        Account(Arc::new(AccountState {
            pool: self.clone(),
            id,
            held: AtomicUsize::new(0),
            pace: Mutex::default(),
        }))
    }

    pub fn used_bytes(&self) -> usize {
        self.0.lock().used()
    }

    /// How many clients wait for memory.
    pub fn waiting(&self) -> usize {
        self.0.lock().waiting()
    }

    /// Counts memory for subscribers, whether or not there is room. See [`Self::pressure`].
    pub(crate) fn backlog(&self, bytes: usize) -> Backlog {
        self.0.lock().backlog += bytes;
        Backlog { pool: self.clone(), bytes }
    }

    /// The size of the whole backlog, and the share of the pool that it takes.
    pub(crate) fn backlog_bytes(&self) -> (usize, f64) {
        let ledger = self.0.lock();
        (ledger.backlog, ledger.backlog as f64 / ledger.limit as f64)
    }

    pub(crate) fn pressure(&self) -> Pressure {
        self.0.lock().pressure()
    }

    fn change<T>(&self, change: impl FnOnce(&mut Ledger) -> T) -> T {
        let mut ledger = self.0.lock();
        let outcome = change(&mut ledger);
        ledger.settle();
        outcome
    }
}

impl Account {
    /// An empty share, for a request whose size is known.
    pub fn for_request(&self) -> Share {
        self.share(Kind::Request)
    }

    /// An empty share, for input that grows a little at a time.
    pub fn for_queue(&self) -> Share {
        self.share(Kind::Queue)
    }

    /// An empty share, for what is made for the client.
    pub fn for_reply(&self) -> Share {
        self.share(Kind::Reply)
    }

    fn share(&self, kind: Kind) -> Share {
        Share { account: self.clone(), kind, bytes: AtomicUsize::new(0) }
    }

    /// Call this whenever the client has read or sent something.
    pub fn note_moved(&self, bytes: usize) {
        let mut pace = self.0.pace.lock();
        pace.moved_bytes += bytes;
        if pace.moved_bytes >= MIN_PROGRESS_BYTES || self.0.held.load(Relaxed) == 0 {
            (pace.idle, pace.moved_bytes) = (Duration::ZERO, 0);
        }
    }

    /// How long the client's input has waited for memory, since that was last [reset](Self::reset_input_delay).
    pub fn input_delay(&self) -> Duration {
        self.0.pace.lock().input_delay
    }

    pub fn reset_input_delay(&self) {
        self.0.pace.lock().input_delay = Duration::ZERO;
    }

    /// A client that is spared is the last of the stalled ones to give way.
    pub fn set_spared(&self, is_spared: bool) {
        self.0.pace.lock().is_spared = is_spared;
    }

    /// Resolves if the client is stalled and must give its memory to others, by being disconnected.
    /// Race this against each read from the client and each write to it.
    pub async fn evicted(&self) {
        let AccountState { pool, id, held, pace } = &*self.0;
        if held.load(Relaxed) == 0 {
            return std::future::pending().await;
        }
        let (_idle, so_far) = (Timing(self, |it| &mut it.idle, Instant::now()), pace.lock().idle);
        Box::pin(sleep(STALLED_AFTER.saturating_sub(so_far))).await;
        let (evict, mut stalled) = (Arc::new(Notify::new()), Stalled(Some(self)));
        let is_spared = pace.lock().is_spared;
        pool.change(|ledger| ledger.set_stalled(*id, Some(evict.clone()), is_spared));
        evict.notified().await;
        // It stays the largest until its memory is free, so that no other is evicted meanwhile.
        stalled.0 = None;
    }
}

impl Share {
    pub fn bytes(&self) -> usize {
        self.bytes.load(Relaxed)
    }

    /// Waits until the share may be this large. Cancelling it changes nothing.
    pub async fn grow_to(&self, bytes: usize) {
        if bytes <= self.bytes() {
            return;
        }
        let (pool, wake) = (&self.account.0.pool, Arc::new(Notify::new()));
        let _delay = (self.kind != Kind::Reply)
            .then(|| Timing(&self.account, |it| &mut it.input_delay, Instant::now()));
        let in_line = InLine(pool, pool.change(|ledger| self.enter(ledger, bytes, wake.clone())));
        while !self.grow_if_first(&mut pool.0.lock(), in_line.1, bytes) {
            wake.notified().await;
        }
    }

    /// As [`Self::grow_to`], but returns false instead of waiting.
    pub fn try_grow_to(&self, bytes: usize) -> bool {
        self.account.0.pool.change(|ledger| {
            let place = self.enter(ledger, bytes, Arc::default());
            let has_grown = self.grow_if_first(ledger, place, bytes);
            ledger.leave(place);
            has_grown
        })
    }

    /// Changes the size without waiting, for memory that is in use already.
    pub fn resize(&self, bytes: usize) {
        if bytes != self.bytes() {
            self.account.0.pool.change(|ledger| self.set(ledger, bytes));
        }
    }

    /// Gives the share the size of `buffer`, and keeps it until the returned buffer is dropped.
    pub fn attach(self, buffer: Bytes) -> Bytes {
        self.resize(buffer.len());
        resp::guarded(buffer, self)
    }

    fn enter(&self, ledger: &mut Ledger, bytes: usize, wake: Arc<Notify>) -> Place {
        ledger.enter(self.account.0.id, self.kind, bytes.saturating_sub(self.bytes()), wake)
    }

    fn grow_if_first(&self, ledger: &mut Ledger, place: Place, bytes: usize) -> bool {
        let may_go = ledger.may_go(place);
        if may_go {
            self.set(ledger, bytes.max(self.bytes()));
            // At once, since a holder that is still in line would seem to wait.
            ledger.leave(place);
        }
        may_go
    }

    fn set(&self, ledger: &mut Ledger, bytes: usize) {
        let (AccountState { id, held, .. }, before) =
            (&*self.account.0, self.bytes.swap(bytes, Relaxed));
        held.store(held.load(Relaxed) - before + bytes, Relaxed);
        match bytes.checked_sub(before) {
            Some(0) => {}
            Some(more) => ledger.add(*id, self.kind, more),
            None => ledger.subtract(*id, before - bytes),
        }
    }
}

impl Drop for Share {
    fn drop(&mut self) {
        self.resize(0);
    }
}

impl Backlog {
    pub(crate) fn resize(&mut self, bytes: usize) {
        let before = std::mem::replace(&mut self.bytes, bytes);
        if bytes != before {
            self.pool.change(|ledger| ledger.backlog = ledger.backlog - before + bytes);
        }
    }
}

impl Drop for Backlog {
    fn drop(&mut self) {
        self.resize(0);
    }
}

impl Drop for Timing<'_> {
    fn drop(&mut self) {
        *self.1(&mut self.0.0.pace.lock()) += self.2.elapsed();
    }
}

impl Drop for InLine<'_> {
    fn drop(&mut self) {
        self.0.change(|ledger| ledger.leave(self.1));
    }
}

impl Drop for Stalled<'_> {
    fn drop(&mut self) {
        if let Some(Account(state)) = self.0 {
            state.pool.change(|ledger| ledger.set_stalled(state.id, None, false));
        }
    }
}
