//! `ORDERBY`: one entry at a time for each value of a field.
//!
//! The unfinished entries of one value form a *lane*. Those that are pending come first in it, and then
//! those that are [held](super::held), by id. So a lane's *head* says all that matters: if that is a held
//! entry, it is *ready*, and a tree lists the ready entries of all lanes. Each step costs the same
//! however many lanes there are, and however long.
//!
//! Readers do all the work. They hold what they cannot deliver, as they move the cursor past it.

use bytes::Bytes;
use foldhash::HashSet;
use prost::Message;
use store::{Key, Txn};
use xxhash_rust::xxh3::xxh3_64;

use super::held::Hold;
use super::timers::Work;
use super::{READ_BYTES, READ_STEPS};
use crate::error::Result;
use crate::time::Millis;
use crate::types::stream::chunk::Entry;
use crate::types::stream::finder::Finder;
use crate::types::stream::group::Group;
use crate::types::stream::header::Stream;
use crate::types::stream::id::{IdRange, StreamId};
use crate::types::stream::record::{Delivery, Lane};

/// In the order of a lane.
#[derive(Clone, Copy)]
pub enum Standing {
    Pending = 0,
    Held = 1,
}

impl Standing {
    fn key(self, id: StreamId) -> Key {
        Key::default().byte(self as u8).tail(&id.to_bytes())
    }
}

enum Head {
    Empty,
    Pending(StreamId),
    Ready(StreamId, Hold),
}

impl Head {
    fn decode(lane: Lane, (key, deliveries): (Bytes, Bytes)) -> Result<Self> {
        let id = StreamId::from_key(&key)?;
        Ok(match key.first() == Some(&(Standing::Pending as u8)) {
            true => Self::Pending(id),
            false => Self::Ready(id, Hold::new(Some(lane), u64::decode(deliveries)?)),
        })
    }
}

/// `None` if the group is not ordered, or the entry lacks the field.
pub(super) fn lane_of(entry: &Entry, field: Option<&[u8]>) -> Result<Option<Lane>> {
    let Some(field) = field else { return Ok(None) };
    let words = entry.words()?;
    let pair = words.as_chunks().0.iter().find(|[name, _]| *name == field);
    Ok(pair.map(|[_, value]| Lane::MIN | xxh3_64(value)))
}

impl Group {
    /// The held entries whose turn it is, in order of id. Once `ORDERBY` is cleared, that is all of them.
    pub fn ready<'a>(
        &self,
        txn: &'a Txn<'a>,
    ) -> impl Iterator<Item = Result<(StreamId, Hold)>> + use<'a> {
        let tree = if self.policy().is_ordered { self.keys.ready() } else { self.keys.held() };
        let items = (self.state.held > 0).then(|| tree.items_from(txn, b""));
        items.into_iter().flatten().map(|item| {
            let (key, hold) = item?;
            Ok((StreamId::from_key(&key)?, Hold::decode(hold)?))
        })
    }

    /// Delivers ready entries, which must ascend, to a consumer.
    pub fn let_out(
        &mut self,
        txn: &mut Txn,
        entries: &[(StreamId, Hold)],
        consumer: &Bytes,
        now: Millis,
    ) -> Result<()> {
        for alike in entries.chunk_by(|(_, a), (_, b)| a.deliveries == b.deliveries) {
            let (mut ids, mut lanes) = (Vec::new(), Vec::new());
            for &(id, hold) in alike {
                self.unhold(txn, id)?;
                ids.push(id);
                if let Some(lane) = hold.lane().filter(|_| self.policy().is_ordered) {
                    let tree = self.keys.lane(lane.get());
                    tree.put(txn, &Standing::Pending.key(id), b"")?;
                    tree.delete(txn, &Standing::Held.key(id))?;
                    lanes.push((id, lane));
                }
            }
            let delivery = Delivery::released(alike[0].1.deliveries).repeated_to(consumer, now);
            self.assign_in_lanes(txn, &ids, &delivery, &lanes)?;
        }
        Ok(())
    }

    /// Holds a pending entry if it has no owner, and is not the only one of its lane to have been
    /// delivered. That happens only to those that were pending before the group was ordered.
    pub fn hold_if_out_of_turn(&mut self, txn: &mut Txn, id: StreamId, lane: Lane) -> Result<()> {
        let mut others =
            self.keys.lane(lane.get()).items_from(txn, b"").map(|item| Head::decode(lane, item?));
        let other =
            others.find(|it| !matches!(it, Ok(Head::Pending(it)) if *it == id)).transpose()?;
        drop(others);
        let is_shared = match other {
            Some(Head::Pending(_)) => true,
            Some(Head::Ready(first, hold)) => first < id && hold.deliveries > 0,
            _ => false,
        };
        let delivery = if is_shared { self.delivery(txn, id)? } else { None };
        let Some(released) = delivery.filter(|it| it.owner.is_none() && !it.spent) else {
            return Ok(());
        };
        self.withdraw(txn, id)?;
        self.leave_lane(txn, lane, Standing::Pending, id)?;
        self.hold(txn, id, Hold::new(Some(lane), released.count))
    }

    /// Takes an entry out of a lane, if it is still there, which may make the next one ready.
    pub fn leave_lane(
        &mut self,
        txn: &mut Txn,
        lane: Lane,
        standing: Standing,
        id: StreamId,
    ) -> Result<()> {
        if self.keys.lane(lane.get()).delete_and_check_empty(txn, &standing.key(id))? {
            return Ok(());
        }
        match self.head(txn, lane)? {
            Head::Ready(next, hold) => self.make_ready(txn, next, hold),
            Head::Empty | Head::Pending(_) => Ok(()),
        }
    }

    /// Puts a held entry in its lane. One that has none is ready at once.
    pub(super) fn wait_in_lane(&mut self, txn: &mut Txn, id: StreamId, hold: Hold) -> Result<()> {
        let Some(lane) = hold.lane() else { return self.make_ready(txn, id, hold) };
        let head = self.head(txn, lane)?;
        self.keys.lane(lane.get()).put(
            txn,
            &Standing::Held.key(id),
            &hold.deliveries.encode_to_vec(),
        )?;
        match head {
            Head::Empty => {}
            Head::Ready(first, _) if id < first => {
                self.keys.ready().delete(txn, &first.to_bytes())?
            }
            _ => return Ok(()),
        }
        self.make_ready(txn, id, hold)
    }

    /// Has the next reads put each unfinished entry in its lane.
    pub(super) fn restart_sorting(&mut self) {
        let is_needed = self.policy().is_ordered && self.state.unfinished() > 0;
        self.state.unsorted_from = is_needed.then_some(StreamId::ZERO);
    }

    /// Puts an entry that is pending already in its lane.
    fn occupy_lane(&mut self, txn: &mut Txn, id: StreamId, lane: Option<Lane>) -> Result<()> {
        self.set_pending_lane(txn, id, lane)?;
        let Some(lane) = lane else { return Ok(()) };
        let head = self.head(txn, lane)?;
        self.keys.lane(lane.get()).put(txn, &Standing::Pending.key(id), b"")?;
        if let Head::Ready(first, _) = head {
            self.keys.ready().delete(txn, &first.to_bytes())?;
        }
        self.hold_if_out_of_turn(txn, id, lane)?;
        if let Head::Pending(first) = head {
            self.hold_if_out_of_turn(txn, first, lane)
        } else {
            Ok(())
        }
    }

    fn make_ready(&mut self, txn: &mut Txn, id: StreamId, hold: Hold) -> Result<()> {
        self.wakes_readers = true;
        Ok(self.keys.ready().put(txn, &id.to_bytes(), &hold.encode_to_vec())?)
    }

    fn head(&self, txn: &Txn, lane: Lane) -> Result<Head> {
        let first = self.keys.lane(lane.get()).first_from(txn, b"")?;
        first.map_or(Ok(Head::Empty), |item| Head::decode(lane, item))
    }
}

impl Stream<'_> {
    /// Brings the lanes up to date with a new `ORDERBY`, and with trimming. Neither does that
    /// itself, since it could take long. Returns whether they are up to date.
    pub(super) fn sort_into_lanes(
        &self,
        txn: &mut Txn,
        group: &mut Group,
        work: &mut Work,
    ) -> Result<bool> {
        if !group.policy().is_ordered {
            return Ok(true);
        }
        if let Some(from) = group.state.unsorted_from {
            group.state.unsorted_from = self.sort(txn, group, from..=StreamId::MAX, work)?;
        }
        let last_trimmed =
            self.oldest_id(txn)?.and_then(StreamId::previous).unwrap_or(self.meta.last_id);
        let trimmed = group.state.untrimmed_from.unwrap_or_default()..=last_trimmed;
        let mut rest = None;
        // The state stays as it is if there is nothing to do, so that an empty poll writes nothing.
        if group.first_unfinished(txn, trimmed.clone())?.is_some() {
            rest = self.sort(txn, group, trimmed, work)?;
            group.state.untrimmed_from = rest.or(last_trimmed.next());
        }
        Ok(group.state.unsorted_from.or(rest).is_none())
    }

    /// Puts each unfinished entry of `range` in its lane, or takes it out if it has left the stream.
    /// Returns where it had to stop.
    fn sort(
        &self,
        txn: &mut Txn,
        group: &mut Group,
        range: IdRange,
        work: &mut Work,
    ) -> Result<Option<StreamId>> {
        let (field, mut from) = (group.order_field(txn)?, Some(*range.start()));
        while let Some(start) = from
            && let Some(id) = group.first_unfinished(txn, start..=*range.end())?
        {
            if !work.step(txn) {
                return Ok(Some(id));
            }
            from = id.next();
            let Some(entry) = Finder::new(self, group, txn).entry(id)? else {
                group.note_deleted(txn, id)?;
                continue;
            };
            work.charge(entry.body.len() * READ_STEPS / READ_BYTES);
            let lane = lane_of(&entry, field.as_deref())?;
            match group.hold_of(txn, id)? {
                Some(hold) => group.store_hold(txn, id, Hold::new(lane, hold.deliveries))?,
                None => group.occupy_lane(txn, id, lane)?,
            }
        }
        Ok(None)
    }
}

/// Decides, for one read, which of the entries after the cursor it delivers.
#[derive(Default)]
pub struct Intake {
    field: Option<Bytes>,
    /// The cursor has been moved back, so it may meet entries that the group has already.
    may_meet_unfinished: bool,
    busy: HashSet<Lane>,
    admitted: Vec<(StreamId, Lane)>,
    held: Vec<(StreamId, Lane)>,
    /// The entries that it has not admitted, and their size.
    passed: usize,
    passed_bytes: usize,
}

impl Intake {
    pub fn new(txn: &Txn, group: &Group) -> Result<Self> {
        let field = group.order_field(txn)?;
        let may_meet_unfinished = (field.is_some() || group.state.held > 0)
            && group.first_unfinished(txn, group.state.last_delivered.onward())?.is_some();
        Ok(Self { field, may_meet_unfinished, ..Self::default() })
    }

    pub fn admits(&mut self, txn: &Txn, group: &Group, entry: &Entry) -> Result<bool> {
        let mut is_admitted = !(self.may_meet_unfinished && group.is_unfinished(txn, entry.id)?);
        if is_admitted && let Some(lane) = lane_of(entry, self.field.as_deref())? {
            is_admitted = self.busy.insert(lane) && matches!(group.head(txn, lane)?, Head::Empty);
            if is_admitted { &mut self.admitted } else { &mut self.held }.push((entry.id, lane));
        }
        if !is_admitted {
            (self.passed, self.passed_bytes) =
                (self.passed + 1, self.passed_bytes + entry.body.len());
        }
        Ok(is_admitted)
    }

    /// Whether it has passed over as much as one command may.
    pub fn is_full(&self) -> bool {
        self.passed >= READ_STEPS || self.passed_bytes >= READ_BYTES
    }

    /// The lanes of the entries that it has admitted, which the caller makes pending.
    pub fn lanes(&self) -> &[(StreamId, Lane)] {
        &self.admitted
    }

    /// Stores its decisions. Returns whether another look might find more to deliver.
    pub fn finish(self, txn: &mut Txn, group: &mut Group) -> Result<bool> {
        for &(id, lane) in &self.admitted {
            group.keys.lane(lane.get()).put_first(txn, &Standing::Pending.key(id), b"");
        }
        for &(id, lane) in &self.held {
            group.hold(txn, id, Hold::new(Some(lane), 0))?;
        }
        Ok(self.is_full() || self.may_meet_unfinished && self.passed > 0)
    }
}
