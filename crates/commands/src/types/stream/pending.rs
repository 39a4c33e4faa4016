//! A group's pending list: the entries that were delivered and not yet acknowledged.
//!
//! Entries delivered together share one record, so reading or acknowledging a batch costs about
//! what one entry does. Records never interleave: each covers a range of ids that no other reaches
//! into, and is split when an entry inside it gets another owner. So the record that may hold an id
//! is the first whose last id is not below it.
//!
//! Two indexes order the same records by owner and by delivery time.

use bytes::Bytes;
use store::{Key, Txn};

use super::group::{Consumer, Group};
use super::id::{IdRange, StreamId};
use super::layout::name_and_id;
use super::mq::Standing;
use super::record::{Delivery, Lane, Pending, Rank, Record, lane_among};
use super::{failed_or, flatten};
use crate::command::check_effects;
use crate::error::Result;
use crate::time::Millis;

/// Acknowledging one entry rewrites its record.
const MAX_RECORD_ENTRIES: usize = 128;

/// Why entries leave their record.
enum Removal<'a> {
    /// This collects their lanes.
    Reassigned(&'a mut Vec<(StreamId, Lane)>),
    /// They are pending no more.
    Final,
}

/// Reading the list.
impl Group {
    pub fn delivery(&self, txn: &Txn, id: StreamId) -> Result<Option<Delivery>> {
        let record = self.record_from(txn, id)?;
        Ok(record.filter(|record| record.ids.contains(&id)).map(|record| record.delivery))
    }

    pub fn pending_lane(&self, txn: &Txn, id: StreamId) -> Result<Option<Lane>> {
        Ok(self.record_from(txn, id)?.and_then(|record| lane_among(&record.lanes, id)))
    }

    /// [`Self::delivery`] for many ids. Those that share a record read it once.
    pub fn deliveries<'a>(
        &'a self,
        txn: &'a Txn<'a>,
    ) -> impl FnMut(StreamId) -> Result<Option<Delivery>> + 'a {
        // The record, if any, that may hold the ids in a range.
        let mut known: Option<(IdRange, Option<Record>)> = None;
        move |id| {
            if !known.as_ref().is_some_and(|(ids, _)| ids.contains(&id)) {
                let record = self.record_from(txn, id)?;
                known = Some((id..=record.as_ref().map_or(StreamId::MAX, Record::last), record));
            }
            let record = known.as_ref().and_then(|(_, record)| record.as_ref());
            let record = record.filter(|record| record.ids.binary_search(&id).is_ok());
            Ok(record.map(|record| record.delivery.clone()))
        }
    }

    /// The lowest and the highest pending id.
    pub fn pending_ids(&self, txn: &Txn) -> Result<Option<IdRange>> {
        let first = self.pending(txn, StreamId::ALL).next().transpose()?;
        let last = self.keys.pending().last_through(txn, &StreamId::MAX.to_bytes())?;
        let Some((first, (last, _))) = first.zip(last) else { return Ok(None) };
        Ok(Some(first.id..=StreamId::from_key(&last)?))
    }

    /// The pending entries in `range`, in order of id.
    pub fn pending<'a>(
        &self,
        txn: &'a Txn<'a>,
        range: IdRange,
    ) -> impl Iterator<Item = Result<Pending>> + use<'a> {
        let items = self.keys.pending().items_from(txn, &range.start().to_bytes());
        entries_within(items.map(|item| Record::decode(item?.1)), range)
    }

    /// The entries in `range` that one consumer holds, in order of id.
    pub fn pending_of<'a>(
        &'a self,
        txn: &'a Txn<'a>,
        owner: &[u8],
        range: IdRange,
    ) -> impl Iterator<Item = Result<Pending>> + use<'a> {
        entries_within(self.records_of(txn, owner, *range.start()), range)
    }

    /// All but the delayed and the spent entries: the released ones, and then the others from the longest idle on.
    pub fn pending_by_time<'a>(
        &'a self,
        txn: &'a Txn<'a>,
    ) -> impl Iterator<Item = Result<Pending>> + 'a {
        let keys = self.keys.pending_by_time().items_from(txn, b"");
        keys.map(move |item| self.indexed_record(txn, &item?.0))
            .take_while(failed_or(|record: &Record| record.rank() < Rank::FIRST_DELAYED))
            .flat_map(|record| flatten(record.map(Record::into_entries)))
    }

    /// When the entry that a consumer has held longest was delivered to it.
    pub fn earliest_delivery(&self, txn: &Txn) -> Result<Option<Millis>> {
        Ok(self.first_owned_from(txn, Millis(0))?.map(|record| record.delivery.at))
    }

    /// The first record with an owner that was delivered at `time` or later.
    pub fn first_owned_from(&self, txn: &Txn, time: Millis) -> Result<Option<Record>> {
        let record = self.first_by_time(txn, &Key::default().number(time.0 + 1))?;
        Ok(record.filter(|record| record.delivery.owner.is_some()))
    }

    /// The first record from this key on in the index by time.
    pub fn first_by_time(&self, txn: &Txn, from: &[u8]) -> Result<Option<Record>> {
        let first = self.keys.pending_by_time().first_from(txn, from)?;
        first.map(|(key, _)| self.indexed_record(txn, &key)).transpose()
    }

    /// The consumers that hold any entry, in order of name.
    pub fn owners(&self, txn: &Txn) -> Result<Vec<(Vec<u8>, Consumer)>> {
        let (mut owners, mut from) = (Vec::new(), Key::default());
        while let Some((key, _)) = self.keys.pending_by_owner().first_from(txn, &from)? {
            let name = Key::default().parts_of(&key)?.name()?;
            from = name_and_id(&name, StreamId::MAX).successor();
            let consumer = self.known_consumer(txn, &name)?;
            owners.push((name, consumer));
        }
        Ok(owners)
    }

    /// The record that may hold `id`, or else the next one.
    fn record_from(&self, txn: &Txn, id: StreamId) -> Result<Option<Record>> {
        let item = self.keys.pending().first_from(txn, &id.to_bytes())?;
        item.map(|(_, bytes)| Record::decode(bytes)).transpose()
    }

    fn records_of<'a>(
        &'a self,
        txn: &'a Txn<'a>,
        owner: &[u8],
        from: StreamId,
    ) -> impl Iterator<Item = Result<Record>> + use<'a> {
        let prefix = Key::default().name(owner);
        let items = self.keys.pending_by_owner().items_from(txn, &name_and_id(owner, from));
        items
            .map(|item| Ok(item?.0))
            .take_while(failed_or(move |key: &Bytes| key.starts_with(&prefix)))
            .map(move |key| self.indexed_record(txn, &key?))
    }

    pub fn indexed_record(&self, txn: &Txn, index_key: &[u8]) -> Result<Record> {
        let last = StreamId::from_key(index_key)?;
        let record = self.record_from(txn, last)?.filter(|record| record.last() == last);
        Ok(record.ok_or_else(|| store::Error::inconsistent("a pending record is missing"))?)
    }
}

/// Changing the list.
impl Group {
    /// Makes entries pending, in place of whatever was known of them but their lanes. `ids` must
    /// ascend, and the owner must exist.
    pub fn assign(&mut self, txn: &mut Txn, ids: &[StreamId], delivery: &Delivery) -> Result<()> {
        self.assign_in_lanes(txn, ids, delivery, &[])
    }

    /// The same, with the `lanes` of those that are not pending yet. These must ascend too.
    pub fn assign_in_lanes(
        &mut self,
        txn: &mut Txn,
        ids: &[StreamId],
        delivery: &Delivery,
        lanes: &[(StreamId, Lane)],
    ) -> Result<()> {
        if ids.is_empty() {
            return Ok(());
        }
        let mut lanes = lanes.to_vec();
        self.take_off(txn, ids, &mut Removal::Reassigned(&mut lanes))?;
        lanes.sort_unstable();
        self.plan_timeout(delivery);
        self.state.last_sequence += 1;
        let sequence = self.state.last_sequence;
        let mut rest = ids;
        while let Some(&first) = rest.first() {
            let next_taken = self.split_around(txn, first)?;
            let free = rest.partition_point(|&id| next_taken.is_none_or(|taken| id < taken));
            let ids;
            (ids, rest) = rest.split_at(free.min(MAX_RECORD_ENTRIES));
            let lanes = ids.iter().filter_map(|id| Some((*id, lane_among(&lanes, *id)?))).collect();
            self.insert(
                txn,
                &Record { ids: ids.to_vec(), delivery: delivery.clone(), sequence, lanes },
            )?;
        }
        self.count(txn, delivery, ids.len() as i64)?;
        if delivery.owner.is_none() && !delivery.spent {
            self.plan_expiry(ids[0]);
            lanes.into_iter().try_for_each(|(id, lane)| self.hold_if_out_of_turn(txn, id, lane))?;
        }
        Ok(())
    }

    /// As [`Self::assign`] for each entry in turn, sharing records where it can.
    pub fn assign_each(&mut self, txn: &mut Txn, entries: &[Pending]) -> Result<()> {
        for alike in entries.chunk_by(|a, b| a.id < b.id && a.delivery == b.delivery) {
            let ids: Vec<_> = alike.iter().map(|entry| entry.id).collect();
            self.assign(txn, &ids, &alike[0].delivery)?;
        }
        Ok(())
    }

    /// Takes entries off the list, and returns those that were on it. `ids` must be sorted.
    pub fn acknowledge(&mut self, txn: &mut Txn, ids: &[StreamId]) -> Result<Vec<StreamId>> {
        self.take_off(txn, ids, &mut Removal::Final)
    }

    /// Takes an entry off the list, because it is to be held instead.
    pub fn withdraw(&mut self, txn: &mut Txn, id: StreamId) -> Result<()> {
        self.take_off(txn, &[id], &mut Removal::Reassigned(&mut Vec::new())).map(drop)
    }

    pub fn set_pending_lane(&self, txn: &mut Txn, id: StreamId, lane: Option<Lane>) -> Result<()> {
        let Some(mut record) = self.record_from(txn, id)? else { return Ok(()) };
        record.lanes.retain(|(other, _)| *other != id);
        record.lanes.extend(lane.map(|lane| (id, lane)));
        record.lanes.sort_unstable();
        self.rewrite(txn, &record)
    }

    fn take_off(
        &mut self,
        txn: &mut Txn,
        mut ids: &[StreamId],
        removal: &mut Removal,
    ) -> Result<Vec<StreamId>> {
        let mut removed = Vec::new();
        while let Some(&first) = ids.first()
            && let Some(record) = self.record_from(txn, first)?
        {
            let within;
            (within, ids) = ids.split_at(ids.partition_point(|&id| id <= record.last()));
            let chosen = |id: &StreamId| within.binary_search(id).is_ok();
            removed.extend(self.remove_from(txn, &record, removal, chosen)?);
        }
        Ok(removed)
    }

    /// Takes every entry in `range` off the list.
    pub fn forget(&mut self, txn: &mut Txn, range: &IdRange) -> Result<()> {
        while let Some(record) = self.record_from(txn, *range.start())? {
            self.remove_from(txn, &record, &mut Removal::Final, |id| range.contains(id))?;
            if record.last() >= *range.end() {
                break;
            }
        }
        Ok(())
    }

    pub fn forget_owned_by(&mut self, txn: &mut Txn, owner: &[u8]) -> Result<()> {
        loop {
            let record = self.records_of(txn, owner, StreamId::ZERO).next().transpose()?;
            let Some(record) = record else { return Ok(()) };
            self.remove_from(txn, &record, &mut Removal::Final, |_| true)?;
        }
    }

    /// Removes the chosen ids from a record, and returns them.
    fn remove_from(
        &mut self,
        txn: &mut Txn,
        record: &Record,
        removal: &mut Removal,
        chosen: impl Fn(&StreamId) -> bool,
    ) -> Result<Vec<StreamId>> {
        let (removed, kept): (Vec<_>, Vec<_>) = record.ids.iter().copied().partition(chosen);
        if removed.is_empty() {
            return Ok(removed);
        }
        let kept = record.with_ids(kept);
        if kept.ids.last() == record.ids.last() {
            self.rewrite(txn, &kept)?;
        } else {
            self.delete(txn, record)?;
            if !kept.ids.is_empty() {
                self.insert(txn, &kept)?;
            }
        }
        self.count(txn, &record.delivery, -(removed.len() as i64))?;
        let lanes = removed.iter().filter_map(|id| Some((*id, lane_among(&record.lanes, *id)?)));
        match removal {
            Removal::Reassigned(all) => all.extend(lanes),
            Removal::Final => {
                for (id, lane) in lanes {
                    self.leave_lane(txn, lane, Standing::Pending, id)?;
                }
                self.finish(txn, &removed)?;
            }
        }
        Ok(removed)
    }

    /// Lets go of entries that are neither pending nor held any more. `ids` must ascend.
    pub fn finish(&mut self, txn: &mut Txn, ids: &[StreamId]) -> Result<()> {
        self.state.finished += ids.len() as u64;
        self.wakes_readers |= self.policy().max_pending.is_some();
        self.drop_replayed(txn, ids)?;
        self.revisits.iter().try_for_each(|revisits| revisits.add(txn, ids))
    }

    /// Makes sure that no record reaches across `id`, which is not pending, and returns the next
    /// id that is.
    fn split_around(&self, txn: &mut Txn, id: StreamId) -> Result<Option<StreamId>> {
        let Some(record) = self.record_from(txn, id)? else { return Ok(None) };
        let (below, above) = record.ids.split_at(record.ids.partition_point(|&other| other < id));
        if !below.is_empty() {
            self.insert(txn, &record.with_ids(below.to_vec()))?;
            self.rewrite(txn, &record.with_ids(above.to_vec()))?;
        }
        Ok(above.first().copied())
    }

    fn insert(&self, txn: &mut Txn, record: &Record) -> Result<()> {
        if let Some(key) = record.owner_key() {
            self.keys.pending_by_owner().put(txn, &key, b"")?;
        }
        if let Some(key) = self.backoff_key(record) {
            self.backing_off().put(txn, &key, b"")?;
        }
        self.keys.pending_by_time().put(txn, &record.rank().key(), b"")?;
        self.rewrite(txn, record)
    }

    /// Stores a record whose last id, and so whose place in the indexes, has not changed.
    fn rewrite(&self, txn: &mut Txn, record: &Record) -> Result<()> {
        self.keys.pending().put(txn, &record.last().to_bytes(), &record.encode())?;
        check_effects(txn)
    }

    fn delete(&self, txn: &mut Txn, record: &Record) -> Result<()> {
        if let Some(key) = record.owner_key() {
            self.keys.pending_by_owner().delete(txn, &key)?;
        }
        if let Some(key) = self.backoff_key(record) {
            self.backing_off().delete(txn, &key)?;
        }
        self.keys.pending_by_time().delete(txn, &record.rank().key())?;
        self.keys.pending().delete(txn, &record.last().to_bytes())?;
        check_effects(txn)
    }

    /// Keeps the counters in step with the list.
    fn count(&mut self, txn: &mut Txn, delivery: &Delivery, change: i64) -> Result<()> {
        let apply = |counter: &mut u64| *counter = counter.saturating_add_signed(change);
        apply(&mut self.state.pending);
        if delivery.spent {
            apply(&mut self.state.spent);
        }
        if delivery.due.is_some() {
            apply(&mut self.state.delayed);
        }
        match &delivery.owner {
            Some(owner) => self.update_consumer(txn, owner, |owner| apply(&mut owner.pending))?,
            None => apply(&mut self.state.released),
        }
        Ok(())
    }
}

fn entries_within(
    records: impl Iterator<Item = Result<Record>>,
    range: IdRange,
) -> impl Iterator<Item = Result<Pending>> {
    let (start, end) = range.into_inner();
    records
        .flat_map(|record| flatten(record.map(Record::into_entries)))
        .filter(failed_or(move |entry: &Pending| entry.id >= start))
        .take_while(failed_or(move |entry: &Pending| entry.id <= end))
}
