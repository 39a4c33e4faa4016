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

use super::timers::Work;
use super::{READ_BYTES, READ_STEPS};
use crate::error::Result;
use crate::types::stream::chunk::Entry;
use crate::types::stream::finder::Finder;
use crate::types::stream::group::Group;
use crate::types::stream::header::Stream;
use crate::types::stream::id::{IdRange, StreamId};

/// The hash of a value. Two values that share one only wait for each other.
pub type Lane = u64;

/// Where an entry is.
#[derive(Clone, Copy, Message)]
struct Position {
    #[prost(fixed64, tag = "1")]
    lane: Lane,
    #[prost(bool, tag = "2")]
    is_held: bool,
}

impl Position {
    fn key(self, id: StreamId) -> Key {
        Key::default().byte(self.is_held.into()).tail(&id.to_bytes())
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Head {
    Empty,
    Pending(StreamId),
    Ready(StreamId),
}

/// `None` if the group is not ordered, or the entry lacks the field.
pub(super) fn lane_of(entry: &Entry, field: Option<&[u8]>) -> Result<Option<Lane>> {
    let Some(field) = field else { return Ok(None) };
    let words = entry.words()?;
    Ok(words.as_chunks().0.iter().find(|[name, _]| *name == field).map(|[_, value]| xxh3_64(value)))
}

impl Group {
    /// The held entries whose turn it is, in order of id. Once `ORDERBY` is cleared, that is all of them.
    pub fn ready<'a>(&self, txn: &'a Txn<'a>) -> impl Iterator<Item = Result<StreamId>> + use<'a> {
        let tree = if self.policy().is_ordered { self.keys.ready() } else { self.keys.held() };
        let items = (self.state.held > 0).then(|| tree.items_from(txn, b""));
        items.into_iter().flatten().map(|item| StreamId::from_key(&item?.0))
    }

    /// Lets out a ready entry, which the caller then makes pending.
    pub fn let_out(&mut self, txn: &mut Txn, id: StreamId) -> Result<()> {
        self.unhold(txn, id)?;
        let Some(position) = self.position(txn, id)? else { return Ok(()) };
        self.keys.lane(position.lane).delete(txn, &position.key(id))?;
        self.place(txn, id, Position { is_held: false, ..position })
    }

    /// The lane of a pending entry that is behind another. That can only be one which was pending
    /// before the group was ordered.
    pub fn lane_if_behind(&self, txn: &Txn, id: StreamId) -> Result<Option<Lane>> {
        let Some(Position { lane, .. }) = self.position(txn, id)? else { return Ok(None) };
        Ok((self.head(txn, lane)? != Head::Pending(id)).then_some(lane))
    }

    /// Holds such an entry, once it has been released.
    pub fn hold_again(
        &mut self,
        txn: &mut Txn,
        id: StreamId,
        lane: Lane,
        deliveries: u64,
    ) -> Result<()> {
        self.withdraw(txn, id)?;
        self.leave_lane(txn, id)?;
        self.hold(txn, id, Some(lane), deliveries)
    }

    /// Takes an entry out of its lane, if it is in one, which may make the next one ready.
    pub fn leave_lane(&mut self, txn: &mut Txn, id: StreamId) -> Result<()> {
        let Some(position) = self.position(txn, id)? else { return Ok(()) };
        let lane = self.keys.lane(position.lane);
        txn.delete(&self.keys.lane_of(id));
        lane.delete(txn, &position.key(id))?;
        match self.head(txn, position.lane)? {
            Head::Empty => Ok(lane.delete_empty(txn)?),
            Head::Ready(next) => self.make_ready(txn, next),
            Head::Pending(_) => Ok(()),
        }
    }

    /// An entry that has no lane is ready at once.
    pub(super) fn wait_in_lane(
        &mut self,
        txn: &mut Txn,
        id: StreamId,
        lane: Option<Lane>,
    ) -> Result<()> {
        match lane {
            Some(lane) => self.join(txn, id, Position { lane, is_held: true }),
            None => self.make_ready(txn, id),
        }
    }

    /// Has the next reads find a lane for each unfinished entry that lacks one.
    pub(super) fn restart_sorting(&mut self) {
        let is_needed = self.policy().is_ordered && self.state.unfinished() > 0;
        self.state.unsorted_from = is_needed.then_some(StreamId::ZERO);
    }

    fn join(&mut self, txn: &mut Txn, id: StreamId, position: Position) -> Result<()> {
        let head = self.head(txn, position.lane)?;
        self.place(txn, id, position)?;
        match head {
            Head::Ready(first) if !position.is_held || id < first => {
                self.keys.ready().delete(txn, &first.to_bytes())?;
            }
            Head::Empty => {}
            _ => return Ok(()),
        }
        if position.is_held { self.make_ready(txn, id) } else { Ok(()) }
    }

    fn place(&self, txn: &mut Txn, id: StreamId, position: Position) -> Result<()> {
        txn.put(&self.keys.lane_of(id), position.encode_to_vec());
        Ok(self.keys.lane(position.lane).put(txn, &position.key(id), b"")?)
    }

    fn make_ready(&mut self, txn: &mut Txn, id: StreamId) -> Result<()> {
        self.wakes_readers = true;
        Ok(self.keys.ready().put(txn, &id.to_bytes(), b"")?)
    }

    fn position(&self, txn: &Txn, id: StreamId) -> Result<Option<Position>> {
        let stored = if self.policy().is_ordered { txn.get(&self.keys.lane_of(id))? } else { None };
        Ok(stored.map(Position::decode).transpose()?)
    }

    fn head(&self, txn: &Txn, lane: Lane) -> Result<Head> {
        Ok(match self.keys.lane(lane).first_from(txn, b"")? {
            None => Head::Empty,
            Some((key, _)) if key.first() == Some(&0) => Head::Pending(StreamId::from_key(&key)?),
            Some((key, _)) => Head::Ready(StreamId::from_key(&key)?),
        })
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
        if group.unfinished(txn, trimmed.clone()).next().transpose()?.is_some() {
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
            && let Some(id) = { group.unfinished(txn, start..=*range.end()).next().transpose()? }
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
            if group.position(txn, id)?.is_none() {
                match (lane_of(&entry, field.as_deref())?, group.held_deliveries(txn, id)?) {
                    (lane, Some(_)) => group.wait_in_lane(txn, id, lane)?,
                    (Some(lane), None) => group.join(txn, id, Position { lane, is_held: false })?,
                    (None, None) => {}
                }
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
    lanes: Vec<(StreamId, Position)>,
    /// The entries that it has not admitted, and their size.
    passed: usize,
    passed_bytes: usize,
}

impl Intake {
    pub fn new(txn: &Txn, group: &Group) -> Result<Self> {
        let field = group.order_field(txn)?;
        let may_meet_unfinished = (field.is_some() || group.state.held > 0)
            && group
                .unfinished(txn, group.state.last_delivered.onward())
                .next()
                .transpose()?
                .is_some();
        Ok(Self { field, may_meet_unfinished, ..Self::default() })
    }

    pub fn admits(&mut self, txn: &Txn, group: &Group, entry: &Entry) -> Result<bool> {
        let mut is_admitted = !(self.may_meet_unfinished && group.is_unfinished(txn, entry.id)?);
        if is_admitted && let Some(lane) = lane_of(entry, self.field.as_deref())? {
            is_admitted = self.busy.insert(lane) && group.head(txn, lane)? == Head::Empty;
            self.lanes.push((entry.id, Position { lane, is_held: !is_admitted }));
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

    /// Stores its decisions. Returns whether another look might find more to deliver.
    pub fn finish(self, txn: &mut Txn, group: &mut Group) -> Result<bool> {
        for &(id, position) in &self.lanes {
            match position.is_held {
                true => group.hold(txn, id, Some(position.lane), 0)?,
                false => group.place(txn, id, position)?,
            }
        }
        Ok(self.is_full() || self.may_meet_unfinished && self.passed > 0)
    }
}
