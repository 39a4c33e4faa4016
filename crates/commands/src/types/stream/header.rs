//! A stream as a whole: opening it, and the counters in its header.

use bytes::Bytes;
use prost::Message;
use store::Txn;

use super::id::StreamId;
use super::idempotence::Idempotence;
use super::layout::StreamKeys;
use super::mq::{Retention, RetentionPolicy};
use super::span::Span;
use crate::command::Context;
use crate::error::{Error, Result};
use crate::keyspace::{self, Kind, Meta, Object};

/// All that an append needs to know, so that it reads nothing else.
#[derive(Clone, PartialEq, Message)]
pub struct Header {
    #[prost(uint64, tag = "1")]
    pub length: u64,
    /// New ids are above this one, even once its entry is gone.
    #[prost(message, required, tag = "2")]
    pub last_id: StreamId,
    #[prost(uint64, tag = "3")]
    pub entries_added: u64,
    /// The highest id deleted by name, as opposed to trimmed.
    #[prost(message, required, tag = "4")]
    pub max_deleted_id: StreamId,
    /// An encoded span, or nothing.
    #[prost(bytes = "bytes", tag = "5")]
    tail: Bytes,
    #[prost(uint64, tag = "6")]
    pub chunks: u64,
    /// The size of the entry appended last, as a guess at the size of the others.
    #[prost(uint64, tag = "7")]
    pub entry_bytes: u64,
    #[prost(uint64, tag = "8")]
    pub groups: u64,
    #[prost(message, required, tag = "9")]
    pub idempotence: Idempotence,
    #[prost(message, optional, tag = "10")]
    pub retention: Option<Retention>,
    /// How many messages wait for their time.
    #[prost(uint64, tag = "11")]
    pub scheduled: u64,
    /// Some group has had `ORDERBY` or `MAXPENDING`, so deleting an entry may let another go out.
    #[prost(bool, tag = "12")]
    pub has_limited_groups: bool,
    /// The stamp of the rules that `retention` follows. Unless that is zero, the next field has
    /// the stream's own settings.
    #[prost(fixed64, tag = "13")]
    pub rule_stamp: u64,
    #[prost(message, optional, tag = "14")]
    pub own_retention: Option<RetentionPolicy>,
}

impl Header {
    /// The span that ends with the entry appended last, unless that entry is gone.
    pub(super) fn tail(&self) -> store::Result<Option<Span>> {
        (!self.tail.is_empty()).then(|| Span::decode(&self.tail)).transpose()
    }

    pub(super) fn set_tail(&mut self, tail: Option<Span>) {
        self.tail = tail.map(|tail| tail.encode().into()).unwrap_or_default();
    }
}

impl Meta for Header {
    const KIND: Kind = Kind::Stream;

    fn queue_length(&self) -> u64 {
        self.length + self.scheduled
    }
}

/// An open stream. Whoever changes its header must pass it to [`save`].
pub type Stream<'k> = Object<'k, Header>;

impl<'k> Stream<'k> {
    pub(super) fn open(ctx: &mut Context, name: &'k [u8]) -> Result<Option<Self>> {
        keyspace::open(ctx, name)
    }

    pub(super) fn open_existing(ctx: &mut Context, name: &'k [u8]) -> Result<Self> {
        keyspace::open(ctx, name)?.ok_or_else(Error::no_such_key)
    }

    pub(super) fn keys(&self) -> StreamKeys {
        StreamKeys(self.elements())
    }

    /// Overwrites the counters, as when a stream is restored from a copy.
    pub(super) fn set_counters(
        &mut self,
        txn: &Txn,
        last_id: StreamId,
        entries_added: Option<u64>,
        max_deleted_id: Option<StreamId>,
    ) -> Result<()> {
        if last_id < self.meta.max_deleted_id {
            return Err(Error::new(
                "ERR The ID specified in XSETID is smaller than current max_deleted_entry_id",
            ));
        }
        if self.newest_id(txn)?.is_some_and(|newest| last_id < newest) {
            return Err(Error::new(
                "ERR The ID specified in XSETID is smaller than the target stream top item",
            ));
        }
        if entries_added.is_some_and(|added| added < self.meta.length) {
            return Err(Error::new(
                "ERR The entries_added specified in XSETID is smaller than the target \
                 stream length",
            ));
        }
        self.meta.last_id = last_id;
        self.meta.entries_added = entries_added.unwrap_or(self.meta.entries_added);
        self.meta.max_deleted_id = max_deleted_id.unwrap_or(self.meta.max_deleted_id);
        Ok(())
    }
}

/// Adds one to a counter that clients can set, and that replies show as a signed number.
pub fn increment(counter: u64) -> u64 {
    counter.saturating_add(1).min(i64::MAX as u64)
}
