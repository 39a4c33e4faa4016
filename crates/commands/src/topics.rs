//! Pub/Sub messages, and the topics that clients subscribe to.

use bytes::Bytes;
use foldhash::HashMap;

use crate::glob;
use crate::limits::NOTICE_OVERHEAD_BYTES;

/// Matching a pattern takes up to the product of two lengths in steps, and holds up every node.
pub(crate) const MAX_NAME_BYTES: usize = 4 << 10;

/// The three separate sets of names that a client can subscribe to.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum TopicKind {
    Channels,
    Patterns,
    ShardChannels,
}

impl TopicKind {
    pub const ALL: [TopicKind; 3] =
        [TopicKind::Channels, TopicKind::Patterns, TopicKind::ShardChannels];

    pub fn of_channels(sharded: bool) -> Self {
        if sharded { TopicKind::ShardChannels } else { TopicKind::Channels }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Topic {
    pub kind: TopicKind,
    pub name: Bytes,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Message {
    pub sharded: bool,
    pub channel: Bytes,
    pub payload: Bytes,
}

impl Message {
    /// The most that it takes in a log entry.
    pub fn logged_bytes(&self) -> usize {
        self.channel.len() + self.payload.len() + NOTICE_OVERHEAD_BYTES
    }
}

/// A value for each topic, which can be looked up by a message that the topic receives.
#[derive(Debug, Default)]
pub struct Topics<T>([HashMap<Bytes, T>; 3]);

/// How many subscribers each topic has, in the whole cluster. A topic with none is left out.
pub type Audience = Topics<u64>;

impl<T> Topics<T> {
    pub fn of(&self, kind: TopicKind) -> &HashMap<Bytes, T> {
        &self.0[kind as usize]
    }

    /// Changes what a topic has, and forgets the topic if `keep` then says so.
    pub fn change(&mut self, topic: &Topic, keep: impl FnOnce(&mut T) -> bool)
    where
        T: Default,
    {
        let topics = &mut self.0[topic.kind as usize];
        if !keep(topics.entry(topic.name.clone()).or_default()) {
            topics.remove(&topic.name);
        }
    }

    /// The topics that get a message: its channel, and then the patterns that match.
    pub fn reached_by<'a>(
        &'a self,
        message: &'a Message,
    ) -> impl Iterator<Item = (TopicKind, &'a Bytes, &'a T)> {
        let kind = TopicKind::of_channels(message.sharded);
        let exact =
            self.of(kind).get_key_value(&message.channel).map(|(name, it)| (kind, name, it));
        let patterns = self.of(TopicKind::Patterns).iter().take_while(|_| !message.sharded);
        let patterns = patterns.filter(|(pattern, _)| glob::matches(pattern, &message.channel));
        exact.into_iter().chain(patterns.map(|(pattern, it)| (TopicKind::Patterns, pattern, it)))
    }
}
