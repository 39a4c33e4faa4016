//! Who listens to what.

use bytes::Bytes;
use foldhash::HashMap;

use crate::glob;

/// The three separate sets of names that a client can subscribe to.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Space {
    Channels,
    Patterns,
    ShardChannels,
}

impl Space {
    pub const ALL: [Space; 3] = [Space::Channels, Space::Patterns, Space::ShardChannels];

    pub fn of_channels(sharded: bool) -> Self {
        if sharded { Space::ShardChannels } else { Space::Channels }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Topic {
    pub space: Space,
    pub name: Bytes,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Message {
    pub sharded: bool,
    pub channel: Bytes,
    pub payload: Bytes,
}

/// Something for each topic, to be found by the messages that are for it.
#[derive(Debug, Default)]
pub struct Topics<T>([HashMap<Bytes, T>; 3]);

/// How many subscribers each topic has, in the whole cluster. None has zero.
pub type Audience = Topics<u64>;

impl<T> Topics<T> {
    pub fn of(&self, space: Space) -> &HashMap<Bytes, T> {
        &self.0[space as usize]
    }

    /// Changes what a topic has, and forgets the topic if `keep` then says so.
    pub fn change(&mut self, topic: &Topic, keep: impl FnOnce(&mut T) -> bool)
    where
        T: Default,
    {
        let topics = &mut self.0[topic.space as usize];
        if !keep(topics.entry(topic.name.clone()).or_default()) {
            topics.remove(&topic.name);
        }
    }

    /// The topics that get a message: its channel, and then the patterns that match.
    pub fn reached_by<'a>(
        &'a self,
        message: &'a Message,
    ) -> impl Iterator<Item = (Space, &'a Bytes, &'a T)> {
        let space = Space::of_channels(message.sharded);
        let exact =
            self.of(space).get_key_value(&message.channel).map(|(name, it)| (space, name, it));
        let patterns = self.of(Space::Patterns).iter().take_while(|_| !message.sharded);
        let patterns = patterns.filter(|(pattern, _)| glob::matches(pattern, &message.channel));
        exact.into_iter().chain(patterns.map(|(pattern, it)| (Space::Patterns, pattern, it)))
    }
}
