//! The entries that a group *holds*: its cursor has passed them, but they wait for their turn.
//!
//! A held entry is not pending, so no one can claim or acknowledge it. But it is *unfinished*, as a
//! pending one is, so nothing that respects the group removes it. [`lanes`](super::lanes) decides
//! whose turn it is.

use bytes::Bytes;
use prost::Message;
use store::Txn;

use super::lanes::Lane;
use crate::command::check_effects;
use crate::error::Result;
use crate::types::stream::failed_or;
use crate::types::stream::group::Group;
use crate::types::stream::id::{IdRange, StreamId};

impl Group {
    /// The held entries in `range`, in order of id.
    pub fn held<'a>(
        &self,
        txn: &'a Txn<'a>,
        range: IdRange,
    ) -> impl Iterator<Item = Result<StreamId>> + use<'a> {
        let items = (self.state.held > 0)
            .then(|| self.keys.held().items_from(txn, &range.start().to_bytes()));
        let ids = items.into_iter().flatten().map(|item| StreamId::from_key(&item?.0));
        ids.take_while(failed_or(move |id: &StreamId| range.contains(id)))
    }

    /// How often an entry was delivered before it was held, if it is held.
    pub fn held_deliveries(&self, txn: &Txn, id: StreamId) -> Result<Option<u64>> {
        let key = id.to_bytes();
        let item = if self.state.held > 0 { self.keys.held().first_from(txn, &key)? } else { None };
        let count = |(_, count): (Bytes, Bytes)| u64::decode(count);
        Ok(item.filter(|(found, _)| **found == key).map(count).transpose()?)
    }

    /// The pending and the held entries in `range`, in order of id.
    pub fn unfinished<'a>(
        &self,
        txn: &'a Txn<'a>,
        range: IdRange,
    ) -> impl Iterator<Item = Result<StreamId>> + use<'a> {
        let mut pending = self.pending(txn, range.clone()).map(|entry| Ok(entry?.id)).peekable();
        let mut held = self.held(txn, range).peekable();
        std::iter::from_fn(move || match (pending.peek(), held.peek()) {
            (Some(Ok(first)), Some(Ok(second))) if second < first => held.next(),
            (None, _) | (_, Some(Err(_))) => held.next(),
            _ => pending.next(),
        })
    }

    pub fn is_unfinished(&self, txn: &Txn, id: StreamId) -> Result<bool> {
        Ok(self.unfinished(txn, id..=id).next().transpose()?.is_some())
    }

    /// Holds an entry that is neither pending nor held.
    pub(super) fn hold(
        &mut self,
        txn: &mut Txn,
        id: StreamId,
        lane: Option<Lane>,
        deliveries: u64,
    ) -> Result<()> {
        self.keys.held().put(txn, &id.to_bytes(), &deliveries.encode_to_vec())?;
        self.state.held += 1;
        self.plan_expiry(id);
        self.wait_in_lane(txn, id, lane)?;
        check_effects(txn)
    }

    /// Ends the hold of an entry, which the caller then makes pending.
    pub fn unhold(&mut self, txn: &mut Txn, id: StreamId) -> Result<()> {
        self.keys.held().delete(txn, &id.to_bytes())?;
        self.keys.ready().delete(txn, &id.to_bytes())?;
        self.state.held = self.state.held.saturating_sub(1);
        check_effects(txn)
    }

    /// Drops an entry if it is held.
    pub fn drop_held(&mut self, txn: &mut Txn, id: StreamId) -> Result<()> {
        if self.held_deliveries(txn, id)?.is_some() {
            self.unhold(txn, id)?;
            self.finish(txn, &[id])?;
        }
        Ok(())
    }

    /// An entry that has left the stream holds up no other, unless the group has a copy of it.
    pub fn note_deleted(&mut self, txn: &mut Txn, id: StreamId) -> Result<()> {
        if self.replayed_entry(txn, id)?.is_none() {
            self.drop_held(txn, id)?;
            self.leave_lane(txn, id)?;
        }
        Ok(())
    }
}
