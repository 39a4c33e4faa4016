//! Writes the Pub/Sub messages that arrive for a connection.

use cluster::{Delivery, Subscriber};
use commands::pubsub::TopicKind;
use resp::Protocol;

use super::{Connection, End};
use crate::login;

/// Resolves when a message is waiting.
pub(crate) async fn delivery_for(subscriber: &Option<Subscriber>) {
    match subscriber {
        Some(subscriber) => subscriber.wait_for_delivery().await,
        None => std::future::pending().await,
    }
}

impl Connection {
    /// RESP2 cannot tell a message from a reply, so a subscriber may send little else.
    pub fn is_in_subscriber_mode(&self) -> bool {
        self.reply.protocol() == Protocol::Resp2 && self.is_subscribed()
    }

    fn is_subscribed(&self) -> bool {
        TopicKind::ALL.iter().any(|kind| self.subscriptions(*kind) > 0)
    }

    pub fn subscriptions(&self, kind: TopicKind) -> usize {
        let switches = self.switches.as_ref().map_or(0, |it| it.names[kind as usize].len());
        self.subscriber.as_ref().map_or(switches, |subscriber| subscriber.names(kind).len())
    }

    /// For `PING`. As in Redis, a subscriber gets that reply after every message that was published
    /// before it.
    pub async fn deliver_earlier_messages(&mut self) -> Result<(), End> {
        if let Some(subscriber) = self.subscriber.as_ref().filter(|_| self.is_subscribed()) {
            subscriber.wait_for_earlier_messages().await;
        }
        self.send_waiting_messages().await
    }

    /// Sends the messages that are waiting now, a buffer at a time.
    pub async fn send_waiting_messages(&mut self) -> Result<(), End> {
        let mut waiting = self.subscriber.as_ref().map_or(0, Subscriber::waiting);
        while waiting > 0 {
            waiting = waiting.saturating_sub(self.write_deliveries());
            self.flush().await?;
            waiting = waiting.min(self.subscriber.as_ref().map_or(0, Subscriber::waiting));
        }
        Ok(())
    }

    /// Adds waiting messages to the replies until those fill a buffer. Returns how many.
    pub fn write_deliveries(&mut self) -> usize {
        self.write_invalidations();
        let mut written = 0;
        while !self.has_full_buffer()
            && let Some(Delivery { message, pattern, .. }) = self.next_delivery()
        {
            let reply = &mut self.reply;
            reply.push(3 + usize::from(pattern.is_some()));
            match pattern {
                Some(pattern) => {
                    reply.bulk("pmessage");
                    reply.bulk(pattern);
                }
                None => reply.bulk(if message.sharded { "smessage" } else { "message" }),
            }
            reply.bulk(&message.channel);
            reply.bulk_header(message.payload.len());
            self.append_shared(message.payload.clone());
            self.reply.raw(b"\r\n");
            written += 1;
        }
        written
    }

    /// The permissions are checked after the message is taken, so that no message is delivered that
    /// was published after the user lost its channel.
    fn next_delivery(&mut self) -> Option<Delivery> {
        let delivery = self.subscriber.as_ref()?.next_delivery()?;
        if self.users.has_changed().unwrap_or(false) {
            self.users.mark_unchanged();
            if !self.is_still_authorized() {
                self.subscriber = None;
                self.session.client.killed.cancel();
                return None;
            }
        }
        Some(delivery)
    }

    /// Whether its user is still there, and may still have all its subscriptions.
    pub fn is_still_authorized(&self) -> bool {
        let Some(rights) = login::rights_of(&self.shared, &self.session.client) else {
            return !self.session.is_authenticated();
        };
        let Some(subscriber) = &self.subscriber else { return true };
        TopicKind::ALL.into_iter().all(|kind| {
            let mut names = subscriber.names(kind).iter();
            names.all(|name| rights.may_subscribe(name, kind == TopicKind::Patterns))
        })
    }
}
