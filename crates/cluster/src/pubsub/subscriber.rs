//! One client's subscriptions.

use std::collections::BTreeSet;
use std::future::pending;
use std::sync::Arc;

use bytes::Bytes;
use commands::pubsub::{Topic, TopicKind};
use tokio_util::sync::CancellationToken;

use super::fanout::Fanout;
use super::mailbox::{Delivery, Loss, Mailbox, SubscriberLimits};
use crate::state::applied::AppliedState;
use crate::write::forwarder::Forwarder;
use crate::write::request::Unavailable;

/// What all of a node's subscribers share.
pub(crate) struct PubSub {
    pub(crate) fanout: Arc<Fanout>,
    /// Carries the number of subscribers to each topic to the leader.
    pub(crate) forwarder: Arc<Forwarder>,
    pub(crate) applied: AppliedState,
}

/// Dropping it ends its subscriptions.
pub struct Subscriber {
    pubsub: Arc<PubSub>,
    mailbox: Arc<Mailbox>,
    names: [BTreeSet<Bytes>; 3],
}

impl Subscriber {
    pub(crate) fn new(
        pubsub: Arc<PubSub>,
        limits: SubscriberLimits,
        on_loss: CancellationToken,
    ) -> Self {
        let mailbox = Arc::new(Mailbox::new(limits, &pubsub.fanout.pool, on_loss));
        Self { pubsub, mailbox, names: Default::default() }
    }

    pub fn names(&self, kind: TopicKind) -> &BTreeSet<Bytes> {
        &self.names[kind as usize]
    }

    /// Once this returns, every later `PUBLISH` counts the subscriptions and reaches them.
    pub async fn subscribe(&mut self, kind: TopicKind, names: &[Bytes]) -> Result<(), Unavailable> {
        let own = &mut self.names[kind as usize];
        let new = names.iter().filter(|name| own.insert((*name).clone()));
        let topics: BTreeSet<Topic> = new.map(|name| Topic { kind, name: name.clone() }).collect();
        if topics.is_empty() {
            return Ok(());
        }
        let PubSub { fanout, forwarder, .. } = &*self.pubsub;
        topics.iter().for_each(|topic| fanout.attach(topic, &self.mailbox, forwarder));

        let start = self.tell_leader().await;
        match start {
            Ok(start) => topics.iter().for_each(|topic| fanout.start(topic, &self.mailbox, start)),
            Err(_) => topics.iter().for_each(|topic| self.detach(topic)),
        }
        let first_wanted = start.unwrap_or(u64::MAX);
        self.mailbox.discard(|it| it.number < first_wanted && topics.contains(&it.topic()));
        start.map(drop).map_err(|_| Unavailable::ClusterDown)
    }

    /// Once this returns, every message that counted these subscriptions is in the mailbox.
    pub async fn unsubscribe(&mut self, kind: TopicKind, names: &[Bytes]) {
        let own = names.iter().filter(|name| self.names(kind).contains(*name));
        let topics: Vec<Topic> = own.map(|name| Topic { kind, name: name.clone() }).collect();
        let PubSub { fanout, forwarder, .. } = &*self.pubsub;
        topics.iter().for_each(|topic| fanout.uncount(topic, &self.mailbox, forwarder));
        if topics.is_empty() {
            return;
        }
        self.wait_for_earlier_messages().await;
        topics.iter().for_each(|topic| self.detach(topic));
    }

    /// Waits until every message published before now is in the mailbox. If that fails, the
    /// subscriber may have missed messages, so it is disconnected and this never returns.
    pub async fn wait_for_earlier_messages(&self) {
        let PubSub { fanout, applied, forwarder } = &*self.pubsub;
        let delivered = async {
            let end = self.tell_leader().await.ok()?;
            let mut applied = applied.watch_index();
            let delivered = applied.wait_for(|_| fanout.has_delivered(end));
            forwarder.timeout.limit(delivered).await.map(drop)
        };
        if delivered.await.is_none() {
            self.mailbox.close(Loss::CutOff);
            pending().await
        }
    }

    /// How many messages are waiting.
    pub fn waiting(&self) -> usize {
        self.mailbox.len()
    }

    pub fn next_delivery(&self) -> Option<Delivery> {
        self.mailbox.pop()
    }

    /// Call this whenever the client has read something.
    pub fn note_progress(&self) {
        self.mailbox.note_progress();
    }

    /// Call this once the messages that have been taken are written to the client.
    pub fn note_sent(&self) {
        self.mailbox.note_sent();
    }

    pub async fn wait_for_delivery(&self) {
        self.mailbox.wait().await;
    }

    /// Why `on_loss` was cancelled, or `None` if this subscriber was not the cause.
    pub fn loss(&self) -> Option<Loss> {
        self.mailbox.loss()
    }

    /// Sends an empty run, which reaches the leader after the subscriber counts. Returns the number
    /// of the next message to be published.
    async fn tell_leader(&self) -> Result<u64, Unavailable> {
        Ok(self.pubsub.forwarder.settle().await?.messages)
    }

    fn detach(&mut self, topic: &Topic) {
        let PubSub { fanout, forwarder, .. } = &*self.pubsub;
        fanout.detach(topic, &self.mailbox, forwarder);
        self.names[topic.kind as usize].remove(&topic.name);
    }
}

impl Drop for Subscriber {
    fn drop(&mut self) {
        for (kind, names) in TopicKind::ALL.into_iter().zip(std::mem::take(&mut self.names)) {
            names.into_iter().for_each(|name| self.detach(&Topic { kind, name }));
        }
    }
}
