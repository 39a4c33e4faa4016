//! What one shard has for others. It is stored with the command that makes it, under a number that only
//! rises, and a receiver stores the last number that it has had. So each arrives once and in order,
//! whichever leaders fail.

use bytes::Bytes;
use prost::Message;
use store::{Direction, Key, Txn, layout};

const MAX_READ_BYTES: usize = 1 << 20;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    /// A published message. It is for all shards, and is dropped if one is away for long.
    Message = b'm' as isize,
    /// Anything else. It is for one shard, and waits for as long as it takes.
    Letter = b'l' as isize,
}

/// It has one of `published`, `command` and `returned`.
#[derive(Clone, PartialEq, Message)]
pub struct Envelope {
    #[prost(uint64, tag = "1")]
    pub number: u64,
    /// The cluster's time when it was made.
    #[prost(uint64, tag = "2")]
    pub time: u64,
    #[prost(string, tag = "3")]
    pub to: String,
    #[prost(message, optional, tag = "4")]
    pub(crate) published: Option<Published>,
    /// The frame of a command that changes users, functions or rules.
    #[prost(bytes = "bytes", optional, tag = "5")]
    pub command: Option<Bytes>,
    #[prost(message, optional, tag = "6")]
    pub returned: Option<Returned>,
    #[prost(message, required, tag = "7")]
    pub(crate) origin: Origin,
}

/// Where a change of settings was made. Each shard that gets one passes it on to the others, ahead of its own
/// later changes. So a shard that has been away gets two changes in the order in which they were made, whichever
/// shards they were made in.
#[derive(Clone, PartialEq, Message)]
pub(crate) struct Origin {
    #[prost(string, tag = "1")]
    pub(crate) shard: String,
    #[prost(fixed64, tag = "2")]
    pub(crate) cluster: u64,
    /// It rises with each change that is made there.
    #[prost(uint64, tag = "3")]
    pub(crate) number: u64,
}

#[derive(Clone, PartialEq, Message)]
pub(crate) struct Published {
    #[prost(bytes = "bytes", tag = "1")]
    pub(crate) channel: Bytes,
    #[prost(bytes = "bytes", tag = "2")]
    pub(crate) payload: Bytes,
}

/// Popped elements that reached no client, and whose key has moved on since.
#[derive(Clone, PartialEq, Message)]
pub struct Returned {
    /// Where they came from, as a receipt says it.
    #[prost(bytes = "vec", tag = "1")]
    pub(crate) popped: Vec<u8>,
    #[prost(bytes = "vec", repeated, tag = "2")]
    pub(crate) words: Vec<Vec<u8>>,
}

impl Kind {
    pub fn prefix(self) -> Key {
        layout::exchange().byte(self as u8)
    }
}

pub(crate) fn counter_key(kind: Kind) -> Key {
    layout::exchange().byte(b'n').byte(kind as u8)
}

pub(crate) fn received_key(kind: Kind, from: &str) -> Key {
    layout::exchange().byte(b'r').byte(kind as u8).tail(from.as_bytes())
}

/// Holds the number of the last change from that cluster that has been made here.
pub(crate) fn origin_key(origin: &Origin) -> Key {
    layout::exchange().byte(b'o').number(origin.cluster)
}

/// The first envelopes whose numbers are above `after`.
pub fn outgoing(txn: &Txn, kind: Kind, after: u64) -> store::Result<Vec<Envelope>> {
    let (mut envelopes, mut bytes) = (Vec::new(), 0);
    for record in
        txn.scan(kind.prefix().number(after + 1)..kind.prefix().prefix_end(), Direction::Forward)
    {
        let (_, value) = record?;
        bytes += value.len();
        envelopes.push(Envelope::decode(value).map_err(store::Error::inconsistent)?);
        if bytes >= MAX_READ_BYTES {
            break;
        }
    }
    Ok(envelopes)
}
