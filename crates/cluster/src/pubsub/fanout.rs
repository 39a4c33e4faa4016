//! Hands each published message to this node's subscribers, as its batch is applied.
//!
//! Messages are numbered in log order. A subscription starts at the number that was next when the
//! leader learned of the subscription. So a subscriber gets exactly the messages whose `PUBLISH`
//! counted it as a receiver, however far behind this node is.

use std::sync::Arc;

use bytes::Bytes;
use commands::pubsub::{Message, Topic, TopicKind, Topics};
use foldhash::HashMap;
use parking_lot::Mutex;

use super::mailbox::{Delivery, Loss, Mailbox};
use super::shedding::shed;
use crate::error::Error;
use crate::host::pool::Pool;
use crate::host::ticks::{TICK, every};
use crate::write::forwarder::Forwarder;

/// The memory that a message takes beside its channel and payload.
const MESSAGE_OVERHEAD_BYTES: usize = 192;
/// The pool is checked each time that this much has been added to the backlog.
const BYTES_BETWEEN_CHECKS: usize = 1 << 20;

pub(crate) struct Fanout {
    state: Mutex<State>,
    pub(super) pool: Pool,
}

#[derive(Default)]
struct State {
    topics: Topics<Listeners>,
    /// The number of the next message.
    next: u64,
    unchecked_bytes: usize,
}

#[derive(Default)]
struct Listeners {
    by_mailbox: HashMap<u64, Listener>,
    /// How many listeners the leader should count. A listener that is unsubscribing is no longer
    /// counted, but stays until it has received the messages that did count it.
    counted: u64,
}

struct Listener {
    mailbox: Arc<Mailbox>,
    /// The number of the first message to deliver. `None` until the leader has reported it.
    start: Option<u64>,
    is_counted: bool,
}

impl State {
    fn listeners(&self) -> impl Iterator<Item = &Listener> {
        let topics = TopicKind::ALL.into_iter().flat_map(|kind| self.topics.of(kind).values());
        topics.flat_map(|listeners| listeners.by_mailbox.values())
    }

    fn mailboxes(&self) -> Vec<Arc<Mailbox>> {
        let distinct = HashMap::from_iter(self.listeners().map(|it| (it.mailbox.id, &it.mailbox)));
        distinct.into_values().cloned().collect()
    }
}

impl Fanout {
    pub(crate) fn new(pool: Pool) -> Self {
        Self { state: Mutex::default(), pool }
    }

    /// For the times when the pool becomes short though no message comes.
    pub(crate) async fn keep_backlog_small(self: Arc<Self>) -> Result<(), Error> {
        let mut ticks = every(TICK);
        loop {
            ticks.tick().await;
            shed(&self.pool, || self.state.lock().mailboxes());
        }
    }

    /// Delivers `messages`, which are numbered consecutively and end at `next - 1`.
    pub(crate) fn deliver(&self, messages: Vec<Message>, next: u64) {
        let mut state = self.state.lock();
        state.next = next;
        for (number, message) in (next - messages.len() as u64..).zip(messages) {
            let (mut shared, mut added) = (None, 0);
            for (kind, name, listeners) in state.topics.reached_by(&message) {
                let message = shared.get_or_insert_with(|| Arc::new(self.detached(&message)));
                let listeners = listeners.by_mailbox.values();
                for listener in listeners.filter(|it| it.start.is_none_or(|start| start <= number))
                {
                    let pattern = (kind == TopicKind::Patterns).then(|| name.clone());
                    listener.mailbox.push(Delivery { message: message.clone(), pattern, number });
                    added += size_of::<Delivery>();
                }
            }
            state.unchecked_bytes += added + shared.map_or(0, |it| it.payload.len());
            if state.unchecked_bytes >= BYTES_BETWEEN_CHECKS {
                state.unchecked_bytes = 0;
                shed(&self.pool, || state.mailboxes());
            }
        }
    }

    /// Continues from a snapshot. If that skips any messages, all subscribers are disconnected.
    pub(crate) fn skip_to(&self, next: u64) {
        if std::mem::replace(&mut self.state.lock().next, next) != next {
            self.disconnect(Loss::MissedMessages, |_| true);
        }
    }

    pub(crate) fn cut_off(&self) {
        // A subscription that has yet to start gets an error instead.
        self.disconnect(Loss::CutOff, |listener| listener.start.is_some());
    }

    pub(super) fn has_delivered(&self, messages: u64) -> bool {
        self.state.lock().next >= messages
    }

    pub(super) fn attach(&self, topic: &Topic, mailbox: &Arc<Mailbox>, forwarder: &Forwarder) {
        self.change(topic, |listeners| {
            let listener = Listener { mailbox: mailbox.clone(), start: None, is_counted: true };
            listeners.by_mailbox.insert(mailbox.id, listener);
            listeners.counted += 1;
            forwarder.set_subscribers(topic.clone(), listeners.counted);
        });
    }

    pub(super) fn start(&self, topic: &Topic, mailbox: &Mailbox, start: u64) {
        self.change(topic, |listeners| {
            listeners.by_mailbox.entry(mailbox.id).and_modify(|it| it.start = Some(start));
        });
    }

    pub(super) fn uncount(&self, topic: &Topic, mailbox: &Mailbox, forwarder: &Forwarder) {
        self.change(topic, |listeners| {
            let listener = listeners.by_mailbox.get_mut(&mailbox.id);
            if listener.is_some_and(|it| std::mem::take(&mut it.is_counted)) {
                listeners.counted -= 1;
                forwarder.set_subscribers(topic.clone(), listeners.counted);
            }
        });
    }

    pub(super) fn detach(&self, topic: &Topic, mailbox: &Mailbox, forwarder: &Forwarder) {
        self.uncount(topic, mailbox, forwarder);
        self.change(topic, |listeners| drop(listeners.by_mailbox.remove(&mailbox.id)));
    }

    fn change(&self, topic: &Topic, change: impl FnOnce(&mut Listeners)) {
        self.state.lock().topics.change(topic, |listeners| {
            change(listeners);
            !listeners.by_mailbox.is_empty()
        });
    }

    fn disconnect(&self, loss: Loss, affected: impl Fn(&&Listener) -> bool) {
        let state = self.state.lock();
        state.listeners().filter(affected).for_each(|listener| listener.mailbox.close(loss));
    }

    /// A copy that does not keep its batch in memory, and counts against the pool while its payload
    /// is in use.
    fn detached(&self, Message { sharded, channel, payload }: &Message) -> Message {
        let memory = self.pool.backlog(channel.len() + payload.len() + MESSAGE_OVERHEAD_BYTES);
        let payload = resp::guarded(Bytes::copy_from_slice(payload), memory);
        Message { sharded: *sharded, channel: Bytes::copy_from_slice(channel), payload }
    }
}
