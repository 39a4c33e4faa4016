//! The figures that monitoring shows of a queue.

use bytes::Bytes;
use prost::Message;

use crate::throughput::QueueId;

#[derive(Clone, PartialEq, Message)]
pub struct Queues {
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
    #[prost(bytes = "bytes", tag = "8")]
    pub key: Bytes,
    /// The age of a list's oldest element, if that is known.
    #[prost(uint64, optional, tag = "9")]
    pub oldest_waiting_ms: Option<u64>,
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
    #[prost(bytes = "bytes", tag = "13")]
    pub raw_name: Bytes,
    /// The age of the oldest entry that is unread, held or released, or zero if there is none. It is
    /// unknown if that entry's id is not a time.
    #[prost(uint64, optional, tag = "14")]
    pub oldest_waiting_ms: Option<u64>,
    /// How many entries it has ever acknowledged, given up on or dropped.
    #[prost(uint64, tag = "15")]
    pub finished: u64,
    /// How many of the consumers are waiting in a read, or have read lately.
    #[prost(uint64, tag = "16")]
    pub live_consumers: u64,
    /// How long ago any consumer is known to have read.
    #[prost(uint64, optional, tag = "17")]
    pub last_read_ms: Option<u64>,
    #[prost(bytes = "bytes", optional, tag = "18")]
    pub dead_letter_key: Option<Bytes>,
    /// How many of its dead letters are there now. It is `None` to a user who may not see that.
    #[prost(uint64, optional, tag = "19")]
    pub dead_now: Option<u64>,
    /// How many entries are unread, held or pending.
    #[prost(uint64, tag = "20")]
    pub backlog: u64,
    /// How often the pending entry with the lowest id has been delivered. One that fails for ever comes
    /// to be that entry.
    #[prost(uint64, tag = "21")]
    pub first_pending_deliveries: u64,
}

impl Queue {
    pub fn id(&self) -> QueueId {
        QueueId { db: self.db as u8, key: self.key.clone() }
    }

    /// How many messages are still to be processed. In a stream, that is what its slowest group has left.
    pub fn backlog(&self) -> u64 {
        match self.is_stream() {
            true => self.groups.iter().map(|group| group.backlog).max().unwrap_or(0),
            false => self.length,
        }
    }

    /// The longest that any of those has waited.
    pub fn oldest_ms(&self) -> Option<u64> {
        self.groups.iter().filter_map(GroupFigures::oldest_ms).max().or(self.oldest_waiting_ms)
    }

    pub fn is_stream(&self) -> bool {
        self.kind == "stream"
    }
}

impl GroupFigures {
    /// The longest that an entry has waited, for a reader or for its acknowledgement.
    pub fn oldest_ms(&self) -> Option<u64> {
        let pending = (self.pending > 0).then_some(self.oldest_pending_ms);
        pending.max(self.oldest_waiting_ms).filter(|_| self.backlog > 0)
    }
}
