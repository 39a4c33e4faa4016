//! Messages that wait on disk for their time, and are then appended.
//!
//! A *handle* has the form of an id: the message's time, and a number that no other message has
//! had. So handles sort in the order of delivery, and an old one never names a new message.

use store::Txn;

use super::timers::{RETRY_AFTER, Work};
use crate::command::Context;
use crate::error::Result;
use crate::time::Millis;
use crate::types::stream::chunk::{self, Entry};
use crate::types::stream::failed_or;
use crate::types::stream::header::Stream;
use crate::types::stream::id::{IdRange, StreamId};

impl Stream<'_> {
    /// Returns the message's handle. The caller must save the stream.
    pub fn schedule(&mut self, ctx: &mut Context, at: Millis, words: &[&[u8]]) -> Result<StreamId> {
        let handle = StreamId { ms: at.0, seq: ctx.next_id()? };
        self.store_scheduled(ctx, handle, chunk::encode_body(words)).map(|()| handle)
    }

    /// No message of this stream may have the handle yet.
    pub(super) fn store_scheduled(
        &mut self,
        ctx: &mut Context,
        handle: StreamId,
        body: Vec<u8>,
    ) -> Result<()> {
        self.keys().schedule().put(&mut ctx.txn, &handle.to_bytes(), b"")?;
        ctx.txn.put(&self.keys().scheduled_body(handle), body);
        self.meta.scheduled += 1;
        self.wake_by(ctx, Millis(handle.ms))
    }

    pub(super) fn is_scheduled(&self, txn: &Txn, handle: StreamId) -> Result<bool> {
        Ok(self.first_handle_from(txn, handle)? == Some(handle))
    }

    /// Returns whether the message was still waiting. If so, the caller must save the stream.
    pub fn cancel(&mut self, txn: &mut Txn, handle: StreamId) -> Result<bool> {
        let is_waiting = self.is_scheduled(txn, handle)?;
        if is_waiting {
            self.unschedule(txn, handle)?;
        }
        Ok(is_waiting)
    }

    /// The messages whose handles are in `range`, each with its handle in place of an id.
    pub fn scheduled<'a>(
        &'a self,
        txn: &'a Txn<'a>,
        range: IdRange,
    ) -> impl Iterator<Item = Result<Entry>> + 'a {
        let items = self.keys().schedule().items_from(txn, &range.start().to_bytes());
        items
            .map(|item| StreamId::from_key(&item?.0))
            .take_while(failed_or(move |handle: &StreamId| range.contains(handle)))
            .map(move |handle| self.scheduled_message(txn, handle?))
    }

    /// When the first message is due.
    pub fn next_scheduled(&self, txn: &Txn) -> Result<Option<Millis>> {
        Ok(self.first_handle_from(txn, StreamId::ZERO)?.map(|handle| Millis(handle.ms)))
    }

    /// Appends the messages that are due, and returns when there are more. A disk that is nearly
    /// full does not stop this, since they only move.
    pub(super) fn append_due(
        &mut self,
        ctx: &mut Context,
        work: &mut Work,
    ) -> Result<Option<Millis>> {
        work.begin_task(&ctx.txn);
        while let Some(handle) = self.first_handle_from(&ctx.txn, StreamId::ZERO)? {
            if handle.ms > ctx.now.0 || !work.step(&ctx.txn) {
                return Ok(Some(Millis(handle.ms)));
            }
            let message = self.scheduled_message(&ctx.txn, handle)?;
            if !self.push(ctx, &message.words()?)? {
                return Ok(Some(ctx.now + RETRY_AFTER));
            }
            self.unschedule(&mut ctx.txn, handle)?;
            ctx.touch(self.name);
            work.changed = true;
        }
        Ok(None)
    }

    fn first_handle_from(&self, txn: &Txn, from: StreamId) -> Result<Option<StreamId>> {
        if self.meta.scheduled == 0 {
            return Ok(None);
        }
        let first = self.keys().schedule().first_from(txn, &from.to_bytes())?;
        first.map(|(key, _)| StreamId::from_key(&key)).transpose()
    }

    fn scheduled_message(&self, txn: &Txn, handle: StreamId) -> Result<Entry> {
        let body = txn.get(&self.keys().scheduled_body(handle))?;
        let body =
            body.ok_or_else(|| store::Error::inconsistent("a scheduled message is missing"))?;
        Ok(Entry { id: handle, body })
    }

    fn unschedule(&mut self, txn: &mut Txn, handle: StreamId) -> Result<()> {
        txn.delete(&self.keys().scheduled_body(handle));
        self.meta.scheduled -= 1;
        Ok(self.keys().schedule().delete(txn, &handle.to_bytes())?)
    }
}
