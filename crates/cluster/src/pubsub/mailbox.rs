//! The queue of messages for one subscriber. Adding a message never waits, so a slow subscriber
//! delays no one else: it is disconnected instead.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

use bytes::Bytes;
use commands::pubsub::{Message, Topic, TopicKind};
use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio_util::sync::CancellationToken;

use crate::host::pool::{Backlog, Pool};

/// A delivery's size in memory or on the wire, excluding its pattern, channel and payload.
const OVERHEAD_BYTES: usize = 48;
/// The room that an empty queue keeps. It does not count against the pool.
const IDLE_DELIVERIES: usize = 64;

/// How far a subscriber may fall behind.
#[derive(Clone, Copy, Debug)]
pub struct SubscriberLimits {
    pub hard_bytes: usize,
    /// A subscriber may exceed this limit for at most `soft_duration`.
    pub soft_bytes: usize,
    pub soft_duration: Duration,
}

#[derive(Debug)]
pub struct Delivery {
    pub message: Arc<Message>,
    /// The pattern that matched, if the subscription is to one.
    pub pattern: Option<Bytes>,
    pub(super) number: u64,
}

/// Why a subscriber will not get every message, and must be disconnected so that it knows.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Loss {
    #[error("the subscriber fell too far behind")]
    TooSlow,
    #[error("the subscriber is behind, and others need the memory")]
    HoldsMemory,
    #[error("this node caught up by snapshot, and so missed messages")]
    MissedMessages,
    #[error("this node has lost touch with the cluster")]
    CutOff,
}

pub(super) struct Mailbox {
    pub(super) id: u64,
    pub(super) limits: SubscriberLimits,
    queue: Mutex<Queue>,
    arrived: Notify,
    closed: CancellationToken,
}

struct Queue {
    deliveries: VecDeque<Delivery>,
    /// For the queue itself. Each message counts once, however many subscribers wait for it.
    memory: Backlog,
    bytes: usize,
    /// What has been taken, and is not yet written to the client.
    sending_bytes: usize,
    /// When the client last read something, or last had nothing to read.
    progress_at: Instant,
    over_soft_limit_since: Option<Instant>,
    loss: Option<Loss>,
}

/// How far a subscriber is behind.
pub(super) struct Lag {
    pub(super) bytes: usize,
    /// `None` if it is being disconnected already.
    pub(super) stalled_for: Option<Duration>,
}

impl Delivery {
    pub(super) fn topic(&self) -> Topic {
        match &self.pattern {
            Some(pattern) => Topic { kind: TopicKind::Patterns, name: pattern.clone() },
            None => Topic {
                kind: TopicKind::of_channels(self.message.sharded),
                name: self.message.channel.clone(),
            },
        }
    }

    fn bytes(&self) -> usize {
        let pattern = self.pattern.as_ref().map_or(0, Bytes::len);
        pattern + self.message.channel.len() + self.message.payload.len() + OVERHEAD_BYTES
    }
}

impl Queue {
    fn count_memory(&mut self) {
        let counted = self.deliveries.capacity().saturating_sub(IDLE_DELIVERIES);
        self.memory.resize(counted * size_of::<Delivery>());
    }
}

impl Mailbox {
    pub(super) fn new(limits: SubscriberLimits, pool: &Pool, closed: CancellationToken) -> Self {
        static MADE: AtomicU64 = AtomicU64::new(0);
        let id = MADE.fetch_add(1, Ordering::Relaxed);
        let queue = Mutex::new(Queue {
            deliveries: VecDeque::new(),
            memory: pool.backlog(0),
            bytes: 0,
            sending_bytes: 0,
            progress_at: Instant::now(),
            over_soft_limit_since: None,
            loss: None,
        });
        Self { id, limits, queue, arrived: Notify::new(), closed }
    }

    pub(super) fn push(&self, delivery: Delivery) {
        let mut queue = self.queue.lock();
        if queue.loss.is_some() {
            return;
        }
        if queue.bytes + queue.sending_bytes == 0 {
            queue.progress_at = Instant::now();
        }
        queue.bytes += delivery.bytes();
        queue.deliveries.push_back(delivery);
        queue.count_memory();
        let too_long = queue.bytes > self.limits.soft_bytes
            && queue.over_soft_limit_since.get_or_insert_with(Instant::now).elapsed()
                > self.limits.soft_duration;
        let too_slow = too_long || queue.bytes > self.limits.hard_bytes;
        drop(queue);
        if too_slow { self.close(Loss::TooSlow) } else { self.arrived.notify_one() }
    }

    pub(super) fn pop(&self) -> Option<Delivery> {
        let mut queue = self.queue.lock();
        let Some(delivery) = queue.deliveries.pop_front() else {
            queue.deliveries.shrink_to(IDLE_DELIVERIES);
            queue.count_memory();
            return None;
        };
        queue.bytes -= delivery.bytes();
        queue.sending_bytes += delivery.bytes();
        if queue.bytes <= self.limits.soft_bytes {
            queue.over_soft_limit_since = None;
        }
        Some(delivery)
    }

    pub(super) fn note_progress(&self) {
        self.queue.lock().progress_at = Instant::now();
    }

    pub(super) fn note_sent(&self) {
        self.queue.lock().sending_bytes = 0;
    }

    pub(super) fn lag(&self) -> Lag {
        let queue = self.queue.lock();
        let stalled_for = queue.loss.is_none().then(|| queue.progress_at.elapsed());
        Lag { bytes: queue.bytes + queue.sending_bytes, stalled_for }
    }

    pub(super) fn len(&self) -> usize {
        self.queue.lock().deliveries.len()
    }

    pub(super) fn discard(&self, unwanted: impl Fn(&Delivery) -> bool) {
        let mut queue = self.queue.lock();
        queue.deliveries.retain(|delivery| !unwanted(delivery));
        queue.bytes = queue.deliveries.iter().map(Delivery::bytes).sum();
    }

    pub(super) async fn wait(&self) {
        while self.queue.lock().deliveries.is_empty() {
            self.arrived.notified().await;
        }
    }

    pub(super) fn close(&self, loss: Loss) {
        let mut queue = self.queue.lock();
        (queue.deliveries, queue.bytes) = (VecDeque::new(), 0);
        queue.count_memory();
        queue.loss.get_or_insert(loss);
        self.closed.cancel();
    }

    pub(super) fn loss(&self) -> Option<Loss> {
        self.queue.lock().loss
    }
}
