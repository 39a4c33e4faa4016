//! Conversions between the other crates' types and their protobuf messages.

use commands::Touched;
use commands::pubsub::{Message, Topic, TopicKind};
use commands::throughput::{QueueId, Throughput};

use crate::proto::{self, subscribers};

impl From<proto::Touched> for Touched {
    fn from(touched: proto::Touched) -> Self {
        Self {
            db: u8::try_from(touched.db).unwrap_or_default(),
            key: touched.key,
            expired: touched.expired,
            author: touched.author,
        }
    }
}

impl From<Touched> for proto::Touched {
    fn from(Touched { db, key, expired, author }: Touched) -> Self {
        Self { db: db.into(), key, expired, author }
    }
}

impl From<Message> for proto::Published {
    fn from(Message { sharded, channel, payload }: Message) -> Self {
        Self { sharded, channel, payload }
    }
}

impl From<proto::Published> for Message {
    fn from(proto::Published { sharded, channel, payload }: proto::Published) -> Self {
        Self { sharded, channel, payload }
    }
}

impl proto::Subscribers {
    pub(crate) fn new(topic: Topic, count: u64) -> Self {
        let kind = match topic.kind {
            TopicKind::Channels => subscribers::Kind::Channels,
            TopicKind::Patterns => subscribers::Kind::Patterns,
            TopicKind::ShardChannels => subscribers::Kind::ShardChannels,
        };
        Self { kind: kind.into(), name: topic.name, count }
    }

    /// The name is copied, so that it does not keep a whole message from the network alive.
    pub(crate) fn topic(&self) -> Topic {
        let kind = match self.kind() {
            subscribers::Kind::Channels => TopicKind::Channels,
            subscribers::Kind::Patterns => TopicKind::Patterns,
            subscribers::Kind::ShardChannels => TopicKind::ShardChannels,
        };
        Topic { kind, name: bytes::Bytes::copy_from_slice(&self.name) }
    }
}

impl From<(Option<QueueId>, Throughput)> for proto::Throughput {
    fn from((queue, Throughput { added, removed }): (Option<QueueId>, Throughput)) -> Self {
        let (db, key) = queue.map_or((0, None), |queue| (queue.db.into(), Some(queue.key)));
        Self { db, key, added, removed }
    }
}

impl From<&proto::Throughput> for (Option<QueueId>, Throughput) {
    fn from(&proto::Throughput { db, ref key, added, removed }: &proto::Throughput) -> Self {
        (key.clone().map(|key| QueueId { db: db as u8, key }), Throughput { added, removed })
    }
}
