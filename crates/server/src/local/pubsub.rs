//! A connection's side of Pub/Sub: subscribing, and writing out what arrives.

use std::collections::BTreeSet;

use bytes::Bytes;
use cluster::{Delivery, Subscriber};
use commands::pubsub::{Space, parse_name};
use commands::{Args, Error};
use resp::Protocol;

use super::local::Refusal;
use super::{Connection, End, HELD_REPLY_BYTES};

const MAX_SUBSCRIPTIONS: usize = 1_000_000;

/// Resolves when a message is waiting.
pub(super) async fn delivery_for(subscriber: &Option<Subscriber>) {
    match subscriber {
        Some(subscriber) => subscriber.wait_for_delivery().await,
        None => std::future::pending().await,
    }
}

impl Connection {
    /// RESP2 cannot tell a message from a reply, so a subscriber may send little else.
    pub(super) fn only_listens(&self) -> bool {
        self.reply.protocol() == Protocol::Resp2 && self.is_subscribed()
    }

    fn is_subscribed(&self) -> bool {
        Space::ALL.iter().any(|space| self.subscriptions(*space) > 0)
    }

    pub(super) fn subscriptions(&self, space: Space) -> usize {
        self.subscriber.as_ref().map_or(0, |subscriber| subscriber.names(space).len())
    }

    /// Lets `PING` serve a subscriber as a fence, as it does in Redis: the reply comes after every
    /// message that was published before.
    pub(super) async fn deliver_earlier_messages(&mut self) -> Result<(), End> {
        if let Some(subscriber) = self.subscriber.as_ref().filter(|_| self.is_subscribed()) {
            subscriber.catch_up().await;
        }
        self.send_waiting_messages().await
    }

    /// Sends the messages that are waiting now, a buffer at a time.
    async fn send_waiting_messages(&mut self) -> Result<(), End> {
        let mut waiting = self.subscriber.as_ref().map_or(0, Subscriber::waiting);
        while waiting > 0 {
            waiting = waiting.saturating_sub(self.write_deliveries());
            self.flush().await?;
            waiting = waiting.min(self.subscriber.as_ref().map_or(0, Subscriber::waiting));
        }
        Ok(())
    }

    /// Adds waiting messages to the replies until those fill a buffer. Returns how many.
    pub(super) fn write_deliveries(&mut self) -> usize {
        let mut written = 0;
        while self.reply.len() < HELD_REPLY_BYTES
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
            reply.bulk(&message.payload);
            written += 1;
        }
        written
    }

    /// The users are looked at after the message is taken, so that none gets out that was
    /// published after its channel was forbidden.
    fn next_delivery(&mut self) -> Option<Delivery> {
        let delivery = self.subscriber.as_ref()?.next_delivery()?;
        if self.users.has_changed().unwrap_or(false) {
            self.users.mark_unchanged();
            if !self.is_in_good_standing() {
                self.subscriber = None;
                self.session.card.killed.cancel();
                return None;
            }
        }
        Some(delivery)
    }

    pub(super) async fn subscribe(
        &mut self,
        space: Space,
        args: Args<'_>,
        alone: bool,
    ) -> Result<(), Refusal> {
        if space == Space::ShardChannels && !alone {
            return Err(
                Error::new("ERR SSUBSCRIBE isn't allowed for a DENY BLOCKING client").into()
            );
        }
        let names =
            args.rest().iter().map(|name| parse_name(name)).collect::<Result<Vec<_>, _>>()?;
        let (mut count, limits) =
            (self.reported_count(space), self.shared.config.subscriber_limits);
        let new_subscriber =
            || self.shared.node.subscriber(limits, self.session.card.killed.clone());
        let subscriber = self.subscriber.get_or_insert_with(new_subscriber);
        let mut new: BTreeSet<&Bytes> =
            names.iter().filter(|it| !subscriber.names(space).contains(*it)).collect();
        if Space::ALL.iter().map(|space| subscriber.names(*space).len()).sum::<usize>() + new.len()
            > MAX_SUBSCRIPTIONS
        {
            return Err(Error::new(format!(
                "ERR a client may have at most {MAX_SUBSCRIPTIONS} subscriptions"
            ))
            .into());
        }
        subscriber.subscribe(space, &names).await?;
        for name in &names {
            count += usize::from(new.remove(name));
            self.confirm(space, "subscribe", Some(name), count);
        }
        Ok(())
    }

    pub(super) async fn unsubscribe(
        &mut self,
        space: Space,
        args: Args<'_>,
        alone: bool,
    ) -> Result<(), Refusal> {
        let mut count = self.reported_count(space);
        let mut names: Vec<Bytes> =
            args.rest().iter().map(|name| Bytes::copy_from_slice(name)).collect();
        let mut ended = BTreeSet::new();
        if let Some(subscriber) = &mut self.subscriber {
            if names.is_empty() {
                names.extend(subscriber.names(space).iter().cloned());
            }
            ended.extend(names.iter().filter(|it| subscriber.names(space).contains(*it)));
            subscriber.unsubscribe(space, &names).await;
        }
        if alone {
            self.send_waiting_messages().await?;
        }
        if names.is_empty() {
            self.confirm(space, "unsubscribe", None, count);
        }
        for name in &names {
            count -= usize::from(ended.remove(name));
            self.confirm(space, "unsubscribe", Some(name), count);
        }
        Ok(())
    }

    /// Shard channels are counted by themselves, and the other two together.
    fn reported_count(&self, space: Space) -> usize {
        match space {
            Space::ShardChannels => self.subscriptions(space),
            _ => self.subscriptions(Space::Channels) + self.subscriptions(Space::Patterns),
        }
    }

    fn confirm(&mut self, space: Space, verb: &str, name: Option<&Bytes>, count: usize) {
        let prefix = match space {
            Space::Channels => "",
            Space::Patterns => "p",
            Space::ShardChannels => "s",
        };
        self.reply.push(3);
        self.reply.bulk(format!("{prefix}{verb}"));
        match name {
            Some(name) => self.reply.bulk(name),
            None => self.reply.null(),
        }
        self.reply.integer(count);
    }
}
