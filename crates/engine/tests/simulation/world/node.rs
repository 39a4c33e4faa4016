//! What one node holds.

use std::collections::VecDeque;
use std::time::Duration;

use bytes::Bytes;
use engine::proto::Answer;
use engine::{Engine, LinkId, Outbox};
use store::Store;

use crate::clients::Call;

pub struct Node {
    pub store: Store,
    pub engine: Engine,
    pub applied: usize,
    pub boot: u64,
    pub outbox: Outbox<Call>,
    pub unanswered: Vec<u64>,
    /// Answers with pops, which it has yet to write to their clients.
    pub delivering: Vec<(Call, Answer)>,
    /// How many pops it has sent since it started, less those that it has delivered.
    pub open_pops: usize,
    /// Its current link, the reign that this is for, and whether the leader has accepted it.
    pub link: Option<(LinkId, u64, bool)>,
    pub proposals: VecDeque<(u64, Bytes)>,
    /// A nonce, and how long the log was when the confirmation was asked for.
    pub confirmations: VecDeque<(u64, usize)>,
}

impl Node {
    pub fn boot(id: u64, boot: u64, store: Store, applied: usize, seed: u64) -> Self {
        Self {
            engine: Engine::new(id, store.clone(), seed, jumpy_watchdog(seed)).unwrap(),
            store,
            applied,
            boot,
            outbox: Outbox::new(id, boot),
            unanswered: Vec::new(),
            delivering: Vec::new(),
            open_pops: 0,
            link: None,
            proposals: VecDeque::new(),
            confirmations: VecDeque::new(),
        }
    }
}

/// Its clock makes some commands slow, so that rounds end early and runs change places.
fn jumpy_watchdog(seed: u64) -> commands::Watchdog {
    let state = std::sync::Mutex::new((fastrand::Rng::with_seed(seed), Duration::ZERO));
    let clock = move || {
        let (random, now) = &mut *state.lock().unwrap();
        *now += Duration::from_millis(random.choice([0, 0, 0, 0, 0, 0, 1, 30]).unwrap());
        *now
    };
    commands::Watchdog::new(clock, Duration::from_hours(1))
}
