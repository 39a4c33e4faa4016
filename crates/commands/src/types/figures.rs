//! The figures that monitoring shows of a queue.

use prost::Message;

#[derive(Clone, PartialEq, Message)]
pub struct Queues {
    /// Streams, then lists, then sorted sets, each by database and name.
    #[prost(message, repeated, tag = "1")]
    pub queues: Vec<Queue>,
    /// How many queues the limit left out.
    #[prost(uint64, tag = "2")]
    pub omitted_queues: u64,
    /// How many groups it left out, of the streams that are listed.
    #[prost(uint64, tag = "3")]
    pub omitted_groups: u64,
}

/// A stream, a list or a sorted set.
#[derive(Clone, PartialEq, Message)]
pub struct Queue {
    #[prost(uint32, tag = "1")]
    pub db: u32,
    /// The key, made [`printable`](crate::printable::printable).
    #[prost(string, tag = "2")]
    pub name: String,
    /// As `TYPE` gives it.
    #[prost(string, tag = "3")]
    pub kind: String,
    #[prost(uint64, tag = "4")]
    pub length: u64,
    #[prost(message, repeated, tag = "5")]
    pub groups: Vec<GroupFigures>,
    /// How many of a stream's messages wait for their time, and how late the first of them is.
    #[prost(uint64, tag = "6")]
    pub scheduled: u64,
    #[prost(uint64, tag = "7")]
    pub overdue_ms: u64,
}

/// A stream's consumer group.
#[derive(Clone, PartialEq, Message)]
pub struct GroupFigures {
    /// Made [`printable`](crate::printable::printable).
    #[prost(string, tag = "1")]
    pub name: String,
    #[prost(uint64, tag = "2")]
    pub consumers: u64,
    /// How many entries wait for a reader.
    #[prost(uint64, tag = "3")]
    pub lag: u64,
    #[prost(uint64, tag = "4")]
    pub pending: u64,
    /// The longest that a consumer has held an entry since it was last delivered, or zero.
    #[prost(uint64, tag = "5")]
    pub oldest_pending_ms: u64,
    /// How many of the pending entries wait for a reader, and how many for the dead-letter stream.
    #[prost(uint64, tag = "6")]
    pub released: u64,
    #[prost(uint64, tag = "7")]
    pub stuck: u64,
    /// How many deliveries have ever timed out, and how many entries became dead letters.
    #[prost(uint64, tag = "8")]
    pub timeouts: u64,
    #[prost(uint64, tag = "9")]
    pub dead_letters: u64,
    /// How many entries wait for the delay of a retry to end, and how many for their key's turn.
    #[prost(uint64, tag = "10")]
    pub delayed: u64,
    #[prost(uint64, tag = "11")]
    pub held: u64,
    #[prost(bool, tag = "12")]
    pub is_paused: bool,
}

/// How many more groups may be listed, and how many could not be.
pub(crate) struct GroupBudget {
    pub(crate) remaining: usize,
    pub(crate) omitted: u64,
}
