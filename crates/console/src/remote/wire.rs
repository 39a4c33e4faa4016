//! What one shard's console asks of another's, and the answers.

use bytes::Bytes;
use commands::queues::{Queue, Summary};
use commands::throughput::QueueId;
use prost::{Message, Oneof};

use crate::view::plot::Sample;

/// The node that asks has checked who the user is.
#[derive(Message)]
pub struct Call {
    #[prost(bytes = "vec", tag = "1")]
    pub user: Vec<u8>,
    /// The browser's address.
    #[prost(string, tag = "2")]
    pub peer: String,
    #[prost(oneof = "Question", tags = "3, 4, 5, 6, 7, 8, 9")]
    pub question: Option<Question>,
}

/// Each is answered by the field of [`Answer`] that has its name.
#[derive(Clone, Oneof)]
pub enum Question {
    #[prost(message, tag = "3")]
    Page(Request),
    #[prost(message, tag = "4")]
    Census(()),
    /// The answer also has the latest sample of each.
    #[prost(message, tag = "5")]
    Queues(Keys),
    /// The sum over all queues.
    #[prost(message, tag = "6")]
    Samples(()),
    #[prost(message, tag = "7")]
    Report(()),
    #[prost(message, tag = "8")]
    Clients(()),
    #[prost(message, tag = "9")]
    SlowLog(()),
}

/// What a browser has sent.
#[derive(Clone, Message)]
pub struct Request {
    #[prost(string, tag = "1")]
    pub path: String,
    #[prost(string, tag = "2")]
    pub query: String,
    /// Only a `POST` has one.
    #[prost(bytes = "bytes", optional, tag = "3")]
    pub form: Option<Bytes>,
}

/// A shard has only database 0.
#[derive(Clone, Message)]
pub struct Keys {
    #[prost(bytes = "bytes", repeated, tag = "1")]
    pub keys: Vec<Bytes>,
}

#[derive(Message)]
pub struct Answer {
    #[prost(message, required, tag = "1")]
    pub page: RenderedPage,
    #[prost(message, repeated, tag = "2")]
    pub census: Vec<SentSummary>,
    #[prost(message, repeated, tag = "3")]
    pub queues: Vec<Queue>,
    #[prost(message, repeated, tag = "4")]
    pub samples: Vec<Sample>,
    /// As JSON.
    #[prost(string, tag = "5")]
    pub report: String,
    #[prost(string, tag = "6")]
    pub clients: String,
    #[prost(bytes = "bytes", repeated, tag = "7")]
    pub slow_log: Vec<Bytes>,
}

#[derive(Message)]
pub struct RenderedPage {
    #[prost(uint32, tag = "1")]
    pub status: u32,
    #[prost(int32, tag = "2")]
    pub section: i32,
    #[prost(string, tag = "3")]
    pub title: String,
    #[prost(string, tag = "4")]
    pub html: String,
}

/// The fields of a [`Summary`].
#[derive(Message)]
pub struct SentSummary {
    #[prost(bytes = "bytes", tag = "1")]
    key: Bytes,
    #[prost(string, tag = "2")]
    kind: String,
    #[prost(uint64, tag = "3")]
    length: u64,
    #[prost(uint64, tag = "4")]
    backlog: u64,
    #[prost(uint64, optional, tag = "5")]
    oldest_ms: Option<u64>,
    #[prost(bool, tag = "6")]
    has_groups: bool,
    #[prost(bool, tag = "7")]
    has_dead_letters: bool,
    #[prost(bool, tag = "8")]
    is_held_up: bool,
}

impl From<&Summary> for SentSummary {
    fn from(summary: &Summary) -> Self {
        let Summary {
            length, backlog, oldest_ms, has_groups, has_dead_letters, is_held_up, ..
        } = *summary;
        let (key, kind) = (summary.id.key.clone(), summary.kind.to_owned());
        Self { key, kind, length, backlog, oldest_ms, has_groups, has_dead_letters, is_held_up }
    }
}

impl From<SentSummary> for Summary {
    fn from(sent: SentSummary) -> Self {
        let SentSummary {
            length,
            backlog,
            oldest_ms,
            has_groups,
            has_dead_letters,
            is_held_up,
            ..
        } = sent;
        let (id, kind) = (QueueId { db: 0, key: sent.key }, Summary::kind_called(&sent.kind));
        Self { id, kind, length, backlog, oldest_ms, has_groups, has_dead_letters, is_held_up }
    }
}
