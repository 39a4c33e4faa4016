//! Recognises a message that its producer sends again (`IDMP` and `IDMPAUTO`).
//!
//! A stream remembers each producer's latest messages, until their entries' ids are older than the
//! configured duration. Nothing runs in the background: an expired message is ignored at once, and
//! later appends delete it.

use std::borrow::Cow;
use std::collections::HashMap;

use bytes::Bytes;
use prost::Message;
use store::{Key, Txn};
use xxhash_rust::xxh3::{xxh3_64, xxh3_128_with_seed};

use super::failed_or;
use super::header::Stream;
use super::id::StreamId;
use super::layout::name_and_id;
use crate::error::{Error, Result};
use crate::time::Millis;
use crate::types::payload::require;

pub const MAX_IDMP_SECONDS: u64 = 86_400;
pub const MAX_IDMP_MESSAGES: u64 = 10_000;
const DEFAULT_SECONDS: u64 = 100;
const DEFAULT_MAX_MESSAGES: u64 = 100;
/// How many expired messages an append forgets. An append adds only one, so the expired ones cannot
/// pile up.
const FORGET_PER_APPEND: usize = 8;

/// The part of a stream's header that concerns idempotent messages.
#[derive(Clone, Copy, PartialEq, Message)]
pub struct Idempotence {
    #[prost(uint64, optional, tag = "1")]
    configured_seconds: Option<u64>,
    #[prost(uint64, optional, tag = "2")]
    configured_max_messages: Option<u64>,
    /// What is stored, expired or not.
    #[prost(uint64, tag = "3")]
    producers: u64,
    #[prost(uint64, tag = "4")]
    messages: u64,
    /// The time in the newest message's entry id.
    #[prost(uint64, tag = "5")]
    newest_ms: u64,
    #[prost(uint64, tag = "6")]
    pub added: u64,
    #[prost(uint64, tag = "7")]
    pub duplicates: u64,
}

impl Idempotence {
    /// How long a message is remembered.
    pub fn seconds(&self) -> u64 {
        self.configured_seconds.unwrap_or(DEFAULT_SECONDS)
    }

    /// How many messages are remembered for each producer.
    pub fn max_messages(&self) -> u64 {
        self.configured_max_messages.unwrap_or(DEFAULT_MAX_MESSAGES)
    }

    pub fn dumped(&self) -> rdb::Idempotence {
        let (seconds, max_messages) = (self.seconds(), self.max_messages());
        rdb::Idempotence { seconds, max_messages, added: self.added, duplicates: self.duplicates }
    }

    fn has_expired(&self, ms: u64, now: Millis) -> bool {
        now.since(Millis(ms)) > self.seconds() * 1000
    }
}

/// What makes two messages the same.
#[derive(Debug)]
pub struct Identity<'a> {
    pub producer: &'a [u8],
    pub message: Cow<'a, [u8]>,
}

impl<'a> Identity<'a> {
    /// Identifies a message by its fields and values, in whatever order the pairs come.
    pub fn of_content(producer: &'a [u8], words: &[&[u8]]) -> Self {
        let hashes = words
            .as_chunks()
            .0
            .iter()
            .map(|[field, value]| xxh3_128_with_seed(value, xxh3_64(field)));
        let sum = hashes.fold(0, u128::wrapping_add);
        Self { producer, message: sum.to_be_bytes().to_vec().into() }
    }
}

/// What is stored of a message. Its first two fields are those of an id.
#[derive(Message)]
struct Remembered {
    #[prost(fixed64, tag = "1")]
    ms: u64,
    #[prost(uint64, tag = "2")]
    seq: u64,
    /// The handle of a scheduled message, whose id only says when it was sent.
    #[prost(message, optional, tag = "3")]
    handle: Option<StreamId>,
}

/// How much is remembered and has not expired.
#[derive(Clone, Copy, Debug, Default)]
pub struct Tracked {
    pub producers: u64,
    pub messages: u64,
}

impl Stream<'_> {
    /// Changes the settings, and returns whether they differ. If so, all messages are forgotten.
    pub(super) fn configure_idempotence(
        &mut self,
        txn: &mut Txn,
        seconds: Option<u64>,
        max_messages: Option<u64>,
    ) -> Result<bool> {
        let state = &mut self.meta.idempotence;
        let old = (state.seconds(), state.max_messages());
        state.configured_seconds = seconds.or(state.configured_seconds);
        state.configured_max_messages = max_messages.or(state.configured_max_messages);
        let changed = old != (state.seconds(), state.max_messages());
        if changed {
            self.forget_all_messages(txn)?;
        }
        Ok(changed)
    }

    /// The id or the handle that this message got when it was first sent. Counts it as a duplicate.
    pub(super) fn recognise(
        &mut self,
        txn: &mut Txn,
        identity: &Identity,
        now: Millis,
    ) -> Result<Option<StreamId>> {
        let earlier = self.recall(txn, identity, now)?;
        self.meta.idempotence.duplicates += u64::from(earlier.is_some());
        Ok(earlier)
    }

    /// The same, without counting it.
    pub(super) fn recall(
        &mut self,
        txn: &mut Txn,
        identity: &Identity,
        now: Millis,
    ) -> Result<Option<StreamId>> {
        let key = self.keys().idempotence().message(identity.producer, &identity.message);
        let Some(stored) = txn.get(&key)? else { return Ok(None) };
        let Remembered { ms, seq, handle } = Remembered::decode(stored)?;
        let id = StreamId { ms, seq };
        if self.meta.idempotence.has_expired(id.ms, now) {
            // The message has expired, but no append has deleted it yet.
            self.forget_message(txn, identity.producer, id)?;
            return Ok(None);
        }
        Ok(handle.or(Some(id)))
    }

    /// Forgets a message, if it is remembered.
    pub(super) fn forget(&mut self, txn: &mut Txn, identity: &Identity) -> Result<()> {
        self.recall(txn, identity, Millis(u64::MAX)).map(drop)
    }

    /// Remembers a new message, in place of its producer's oldest if there is no room.
    pub(super) fn remember(
        &mut self,
        txn: &mut Txn,
        identity: &Identity,
        id: StreamId,
        handle: Option<StreamId>,
    ) -> Result<()> {
        let Identity { producer, message } = identity;
        let keys = self.keys().idempotence();
        // Only after `XSETID` has moved the last id back can an id come twice.
        if let Some((key, earlier)) = keys.by_age().first_from(txn, &id.to_bytes())?
            && *key == id.to_bytes()
        {
            self.forget_message(txn, &earlier, id)?;
        }
        txn.put(
            &keys.message(producer, message),
            Remembered { ms: id.ms, seq: id.seq, handle }.encode_to_vec(),
        );
        keys.by_producer().put(txn, &name_and_id(producer, id), message)?;
        keys.by_age().put(txn, &id.to_bytes(), producer)?;

        let state = &mut self.meta.idempotence;
        (state.added, state.newest_ms) = (state.added + 1, state.newest_ms.max(id.ms));
        if self.count_messages(txn, producer, 1)? > self.meta.idempotence.max_messages() {
            self.forget_message(txn, producer, StreamId::ZERO)?;
        }
        Ok(())
    }

    /// Forgets a few expired messages, or all if none is left to keep.
    pub(super) fn forget_expired(&mut self, txn: &mut Txn, now: Millis) -> Result<()> {
        let state = self.meta.idempotence;
        if state.messages == 0 {
            return Ok(());
        }
        if state.has_expired(state.newest_ms, now) {
            return self.forget_all_messages(txn);
        }
        let expired = self.expired_messages(txn, now).take(FORGET_PER_APPEND);
        for (id, producer) in expired.collect::<Result<Vec<_>>>()? {
            self.forget_message(txn, &producer, id)?;
        }
        Ok(())
    }

    pub(super) fn tracked_messages(&self, txn: &Txn, now: Millis) -> Result<Tracked> {
        let state = self.meta.idempotence;
        if state.has_expired(state.newest_ms, now) {
            return Ok(Tracked::default());
        }
        let mut expired = HashMap::<Bytes, u64>::new();
        for message in self.expired_messages(txn, now) {
            *expired.entry(message?.1).or_default() += 1;
        }
        let mut tracked = Tracked { producers: state.producers, messages: state.messages };
        for (producer, expired) in expired {
            tracked.messages -= expired;
            tracked.producers -= u64::from(expired == self.messages_of(txn, &producer)?);
        }
        Ok(tracked)
    }

    /// The entry ids and producers of the expired messages that are still stored.
    fn expired_messages<'a>(
        &self,
        txn: &'a Txn<'a>,
        now: Millis,
    ) -> impl Iterator<Item = Result<(StreamId, Bytes)>> + use<'a> {
        let state = self.meta.idempotence;
        let items = self.keys().idempotence().by_age().items_from(txn, b"");
        items
            .map(|item| {
                let (key, producer) = item?;
                Ok((StreamId::from_key(&key)?, producer))
            })
            .take_while(failed_or(move |(id, _): &(StreamId, _)| state.has_expired(id.ms, now)))
    }

    /// Forgets a producer's first message whose entry id is at least `from`.
    fn forget_message(&mut self, txn: &mut Txn, producer: &[u8], from: StreamId) -> Result<()> {
        let keys = self.keys().idempotence();
        let found = keys.by_producer().first_from(txn, &name_and_id(producer, from))?;
        let (key, message) = found.ok_or_else(missing_message)?;
        txn.delete(&keys.message(producer, &message));
        keys.by_producer().delete(txn, &key)?;
        keys.by_age().delete(txn, &StreamId::from_key(&key)?.to_bytes())?;
        self.count_messages(txn, producer, -1).map(drop)
    }

    fn forget_all_messages(&mut self, txn: &mut Txn) -> Result<()> {
        let state = &mut self.meta.idempotence;
        (state.producers, state.messages, state.newest_ms) = (0, 0, 0);
        Ok(txn.delete_range(self.keys().idempotence().all())?)
    }

    fn messages_of(&self, txn: &Txn, producer: &[u8]) -> Result<u64> {
        Ok(u64::decode(txn.get(&self.keys().idempotence().count(producer))?.unwrap_or_default())?)
    }

    /// Keeps the counters in step, and returns how many messages the producer has now.
    fn count_messages(&mut self, txn: &mut Txn, producer: &[u8], change: i64) -> Result<u64> {
        let before = self.messages_of(txn, producer)?;
        let after = before.checked_add_signed(change).ok_or_else(missing_message)?;
        let key = self.keys().idempotence().count(producer);
        match after {
            0 => txn.delete(&key),
            _ => txn.put(&key, after.encode_to_vec()),
        }
        let state = &mut self.meta.idempotence;
        state.messages = state.messages + after - before;
        state.producers = state.producers + u64::from(after > 0) - u64::from(before > 0);
        Ok(after)
    }
}

/// `DUMP` and `RESTORE`.
impl Stream<'_> {
    /// The messages that have not expired, by producer, without the scheduled ones.
    pub(super) fn dumped_messages<'a>(
        &'a self,
        txn: &'a Txn<'a>,
        now: Millis,
    ) -> impl Iterator<Item = Result<rdb::IdempotentMessage>> + 'a {
        let dumped = move |item: store::Result<(Bytes, Bytes)>| {
            let (key, message) = item?;
            let producer = Key::default().parts_of(&key)?.name()?;
            let stored = txn.get(&self.keys().idempotence().message(&producer, &message))?;
            let Remembered { ms, seq, handle } =
                Remembered::decode(stored.ok_or_else(missing_message)?)?;
            let (message, id) = (message.into(), rdb::StreamId { ms, seq });
            let is_kept = handle.is_none() && !self.meta.idempotence.has_expired(ms, now);
            Ok(is_kept.then_some(rdb::IdempotentMessage { producer, message, id }))
        };
        let items = self.keys().idempotence().by_producer().items_from(txn, b"");
        items.map(dumped).filter_map(Result::transpose)
    }

    pub(super) fn restore_idempotence(
        &mut self,
        txn: &mut Txn,
        dumped: rdb::Idempotence,
    ) -> Result<()> {
        require((1..=MAX_IDMP_SECONDS).contains(&dumped.seconds))?;
        require((1..=MAX_IDMP_MESSAGES).contains(&dumped.max_messages))?;
        require(dumped.added.max(dumped.duplicates) < 1 << 62)?;
        self.configure_idempotence(txn, Some(dumped.seconds), Some(dumped.max_messages))?;
        let state = &mut self.meta.idempotence;
        (state.added, state.duplicates) = (dumped.added, dumped.duplicates);
        Ok(())
    }

    pub(super) fn restore_message(
        &mut self,
        txn: &mut Txn,
        dumped: &rdb::IdempotentMessage,
        now: Millis,
    ) -> Result<()> {
        if self.meta.idempotence.has_expired(dumped.id.ms, now) {
            return Ok(());
        }
        let identity = Identity { producer: &dumped.producer, message: (&dumped.message).into() };
        self.forget(txn, &identity)?;
        self.remember(txn, &identity, dumped.id.into(), None)
    }
}

fn missing_message() -> Error {
    store::Error::inconsistent("an idempotent message is missing").into()
}
