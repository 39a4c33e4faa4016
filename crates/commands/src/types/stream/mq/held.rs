//! The entries that a group *holds*: its cursor has passed them, but they wait for their turn.
//!
//! A held entry is not pending, so no one can claim or acknowledge it. But it is *unfinished*, as a
//! pending one is, so nothing that respects the group removes it. [`lanes`](super::lanes) decides
//! whose turn it is.

use prost::Message;
use store::Txn;

use super::lanes::Standing;
use crate::command::check_effects;
use crate::error::Result;
use crate::types::stream::failed_or;
use crate::types::stream::group::Group;
use crate::types::stream::id::{IdRange, StreamId};
use crate::types::stream::record::Lane;

/// What is known of a held entry.
#[derive(Clone, Copy, Message)]
pub struct Hold {
    /// Zero if it has none.
    #[prost(fixed64, tag = "1")]
    lane: u64,
    /// How often it was delivered before it was held.
    #[prost(uint64, tag = "2")]
    pub deliveries: u64,
}

impl Hold {
    pub fn new(lane: Option<Lane>, deliveries: u64) -> Self {
        Self { lane: lane.map_or(0, Lane::get), deliveries }
    }

    pub fn lane(self) -> Option<Lane> {
        Lane::new(self.lane)
    }
}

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

    /// The same, each with how often it was delivered before it was held.
    pub fn held_with_deliveries<'a>(
        &'a self,
        txn: &'a Txn<'a>,
        range: IdRange,
    ) -> impl Iterator<Item = Result<(StreamId, u64)>> + 'a {
        self.held(txn, range).map(move |id| {
            let id = id?;
            Ok((id, self.hold_of(txn, id)?.map_or(0, |hold| hold.deliveries)))
        })
    }

    pub(super) fn hold_of(&self, txn: &Txn, id: StreamId) -> Result<Option<Hold>> {
        if self.state.held == 0 {
            return Ok(None);
        }
        Ok(self.keys.held().get(txn, &id.to_bytes())?.map(Hold::decode).transpose()?)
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

    pub fn first_unfinished(&self, txn: &Txn, range: IdRange) -> Result<Option<StreamId>> {
        self.unfinished(txn, range).next().transpose()
    }

    pub fn is_unfinished(&self, txn: &Txn, id: StreamId) -> Result<bool> {
        Ok(self.first_unfinished(txn, id..=id)?.is_some())
    }

    /// Holds an entry that is neither pending nor held.
    pub(super) fn hold(&mut self, txn: &mut Txn, id: StreamId, hold: Hold) -> Result<()> {
        self.state.held += 1;
        self.plan_expiry(id);
        self.store_hold(txn, id, hold)
    }

    pub(super) fn store_hold(&mut self, txn: &mut Txn, id: StreamId, hold: Hold) -> Result<()> {
        self.keys.held().put(txn, &id.to_bytes(), &hold.encode_to_vec())?;
        self.wait_in_lane(txn, id, hold)?;
        check_effects(txn)
    }

    /// Ends the hold of an entry, but leaves it in its lane.
    pub(super) fn unhold(&mut self, txn: &mut Txn, id: StreamId) -> Result<()> {
        self.keys.held().delete(txn, &id.to_bytes())?;
        self.keys.ready().delete(txn, &id.to_bytes())?;
        self.state.held = self.state.held.saturating_sub(1);
        check_effects(txn)
    }

    /// If an entry is held, ends that and takes it out of its lane.
    pub(super) fn take_held(&mut self, txn: &mut Txn, id: StreamId) -> Result<Option<Hold>> {
        let Some(hold) = self.hold_of(txn, id)? else { return Ok(None) };
        self.unhold(txn, id)?;
        hold.lane().map_or(Ok(()), |lane| self.leave_lane(txn, lane, Standing::Held, id))?;
        Ok(Some(hold))
    }

    /// Drops an entry if it is held.
    pub fn drop_held(&mut self, txn: &mut Txn, id: StreamId) -> Result<()> {
        self.take_held(txn, id)?.map_or(Ok(()), |_| self.finish(txn, &[id]))
    }

    /// As [`Self::acknowledge`], and also for entries that are held although a consumer has had them.
    pub fn acknowledge_also_held(
        &mut self,
        txn: &mut Txn,
        ids: &[StreamId],
    ) -> Result<Vec<StreamId>> {
        let mut acknowledged = self.acknowledge(txn, ids)?;
        if acknowledged.len() < ids.len() && self.state.held > 0 {
            for &id in ids {
                if self.hold_of(txn, id)?.is_some_and(|hold| hold.deliveries > 0) {
                    self.drop_held(txn, id)?;
                    acknowledged.push(id);
                }
            }
            acknowledged.sort_unstable();
        }
        Ok(acknowledged)
    }

    /// An entry that has left the stream holds up no other, unless the group has a copy of it.
    pub fn note_deleted(&mut self, txn: &mut Txn, id: StreamId) -> Result<()> {
        if self.replayed_entry(txn, id)?.is_some() {
            return Ok(());
        }
        if self.policy().is_ordered
            && let Some(lane) = self.pending_lane(txn, id)?
        {
            self.leave_lane(txn, lane, Standing::Pending, id)?;
        }
        self.drop_held(txn, id)
    }
}
