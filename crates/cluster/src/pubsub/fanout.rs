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
use crate::write::forwarder::Forwarder;

/// A smaller payload is copied, so that it does not keep its whole batch in memory.
const SHARED_PAYLOAD_BYTES: usize = 1 << 20;

#[derive(Default)]
pub(crate) struct Fanout(Mutex<State>);

#[derive(Default)]
struct State {
    topics: Topics<Listeners>,
    /// The number of the next message.
    next: u64,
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

impl Fanout {
    /// Delivers `messages`, which are numbered consecutively and end at `next - 1`.
    pub(crate) fn deliver(&self, messages: Vec<Message>, next: u64) {
        let mut state = self.0.lock();
        state.next = next;
        for (number, message) in (next - messages.len() as u64..).zip(messages) {
            let mut shared = None;
            for (kind, name, listeners) in state.topics.reached_by(&message) {
                let message = shared.get_or_insert_with(|| Arc::new(detached(&message)));
                let listeners = listeners.by_mailbox.values();
                for listener in listeners.filter(|it| it.start.is_none_or(|start| start <= number))
                {
                    let pattern = (kind == TopicKind::Patterns).then(|| name.clone());
                    listener.mailbox.push(Delivery { message: message.clone(), pattern, number });
                }
            }
        }
    }

    /// Continues from a snapshot. If that skips any messages, all subscribers are disconnected.
    pub(crate) fn skip_to(&self, next: u64) {
        if std::mem::replace(&mut self.0.lock().next, next) != next {
            self.disconnect(Loss::MissedMessages, |_| true);
        }
    }

    pub(crate) fn cut_off(&self) {
        // A subscription that has yet to start gets an error instead.
        self.disconnect(Loss::CutOff, |listener| listener.start.is_some());
    }

    pub(super) fn has_delivered(&self, messages: u64) -> bool {
        self.0.lock().next >= messages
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
        self.0.lock().topics.change(topic, |listeners| {
            change(listeners);
            !listeners.by_mailbox.is_empty()
        });
    }

    fn disconnect(&self, loss: Loss, affected: impl Fn(&&Listener) -> bool) {
        let state = self.0.lock();
        let topics = TopicKind::ALL.into_iter().flat_map(|kind| state.topics.of(kind).values());
        let listeners = topics.flat_map(|listeners| listeners.by_mailbox.values());
        listeners.filter(affected).for_each(|listener| listener.mailbox.close(loss));
    }
}

fn detached(message: &Message) -> Message {
    let payload = match message.payload.len() {
        ..SHARED_PAYLOAD_BYTES => Bytes::copy_from_slice(&message.payload),
        _ => message.payload.clone(),
    };
    Message { sharded: message.sharded, channel: Bytes::copy_from_slice(&message.channel), payload }
}
