//! A record of the [pending list](super::pending): entries that were delivered together.

use std::num::NonZeroU64;

use bytes::Bytes;
use prost::Message;
use store::Key;

use super::header::increment;
use super::id::StreamId;
use super::layout::name_and_id;
use crate::error::Result;
use crate::time::Millis;

/// Delayed entries, and then spent ones, are ranked from here on, which is above any delivery time.
const DELAYED_TIER: u64 = 1 << 62;
const SPENT_TIER: u64 = 1 << 63;
/// The delivery count of an entry that has failed for good.
pub const FATAL_COUNT: u64 = i64::MAX as u64;

/// What is known of a pending entry.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Delivery {
    /// `None` once `XNACK` or a timeout has released it.
    pub owner: Option<Bytes>,
    pub at: Millis,
    pub count: u64,
    /// The true delivery count, if `XNACK` has overwritten `count` to mark the entry as failed for
    /// good.
    pub real_count: Option<u64>,
    /// It is released, and is to be a dead letter.
    pub spent: bool,
    /// It is released, and no reader gets it before this time.
    pub due: Option<Millis>,
    /// Why it was released, in a group that has a policy.
    pub failure: Option<Failure>,
}

#[derive(Clone, PartialEq, Eq, Message)]
pub struct Failure {
    #[prost(enumeration = "Cause", tag = "1")]
    cause: i32,
    /// Who had the entry last.
    #[prost(bytes = "bytes", tag = "2")]
    pub consumer: Bytes,
    /// What the worker has said.
    #[prost(bytes = "bytes", optional, tag = "3")]
    pub text: Option<Bytes>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, prost::Enumeration)]
pub enum Cause {
    Failed = 0,
    TimedOut = 1,
    Fatal = 2,
    Expired = 3,
}

impl Failure {
    pub fn reason(&self) -> &[u8] {
        self.text.as_deref().unwrap_or(match self.cause() {
            Cause::Failed => b"failed",
            Cause::TimedOut => b"timed out",
            Cause::Fatal => b"fatal",
            Cause::Expired => b"expired",
        })
    }
}

impl Delivery {
    pub fn to(owner: &Bytes, at: Millis, count: u64) -> Self {
        Self { owner: Some(owner.clone()), at, ..Self::released(count) }
    }

    pub fn released(count: u64) -> Self {
        Self {
            owner: None,
            at: Millis(0),
            count,
            real_count: None,
            spent: false,
            due: None,
            failure: None,
        }
    }

    /// The same, with the cause for which it is about to be released.
    pub fn failed(&self, cause: Cause, text: Option<Bytes>) -> Self {
        let earlier = self.failure.as_ref().map(|failure| failure.consumer.clone());
        let consumer = self.owner.clone().or(earlier).unwrap_or_default();
        Self { failure: Some(Failure { cause: cause.into(), consumer, text }), ..self.clone() }
    }

    /// The same, marked as having failed for good.
    pub fn given_up(&self) -> Self {
        Self { count: FATAL_COUNT, real_count: Some(self.times_delivered()), ..self.clone() }
    }

    /// Whether its consumer has not said what became of it, and so may have crashed on it.
    pub fn is_unanswered(&self) -> bool {
        self.owner.is_some()
            || self.failure.as_ref().is_some_and(|it| it.cause() == Cause::TimedOut)
    }

    /// The same counts, with a new owner.
    pub fn passed_to(&self, owner: &Bytes, at: Millis) -> Self {
        Self { real_count: self.real_count, ..Self::to(owner, at, self.count) }
    }

    /// The delivery after this one.
    pub fn repeated_to(&self, owner: &Bytes, at: Millis) -> Self {
        let real_count = self.real_count.map(increment);
        Self { real_count, ..Self::to(owner, at, increment(self.count)) }
    }

    pub fn times_delivered(&self) -> u64 {
        self.real_count.unwrap_or(self.count)
    }

    /// Whether it may be taken from its owner, if it has one. A delayed entry is not idle at all.
    pub fn is_idle_for(&self, min_idle: u64, now: Millis) -> bool {
        match self.owner {
            Some(_) => now.since(self.at) >= min_idle,
            None => self.due.is_none() || min_idle == 0,
        }
    }
}

#[derive(Clone, Debug)]
pub struct Pending {
    pub id: StreamId,
    pub delivery: Delivery,
}

#[derive(Clone, Debug)]
pub struct Record {
    /// Ascending, and never empty in the store.
    pub ids: Vec<StreamId>,
    pub delivery: Delivery,
    pub sequence: u64,
    /// In an ordered group, the lanes of its entries, ascending by id. Those of other ids do not count.
    pub lanes: Vec<(StreamId, Lane)>,
}

/// The hash of a value of the field that a group is ordered by. Two values that share one only wait
/// for each other.
pub type Lane = NonZeroU64;

/// `lanes` must ascend.
pub fn lane_among(lanes: &[(StreamId, Lane)], id: StreamId) -> Option<Lane> {
    lanes.binary_search_by_key(&id, |(id, _)| *id).ok().map(|index| lanes[index].1)
}

/// A record's place in the index by time. Released entries come first, even before those whose time
/// was set to zero. Delayed ones follow those that have an owner, by when they are due. Spent ones come
/// last, and the least often delivered first among them.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Message)]
pub struct Rank {
    #[prost(uint64, tag = "1")]
    tier: u64,
    #[prost(uint64, tag = "2")]
    sequence: u64,
    #[prost(message, required, tag = "3")]
    last: StreamId,
}

impl Rank {
    pub const FIRST_DELAYED: Self = Self { tier: DELAYED_TIER, ..Self::FIRST_SPENT };
    pub const FIRST_SPENT: Self = Self { tier: SPENT_TIER, sequence: 0, last: StreamId::ZERO };

    pub fn key(self) -> Key {
        Key::default().number(self.tier).number(self.sequence).tail(&self.last.to_bytes())
    }
}

#[derive(Message)]
struct StoredRecord {
    /// For each id, the milliseconds since the one before, and its sequence number.
    #[prost(uint64, repeated, tag = "1")]
    ids: Vec<u64>,
    #[prost(bytes = "bytes", optional, tag = "2")]
    owner: Option<Bytes>,
    #[prost(uint64, tag = "3")]
    delivered_at: u64,
    #[prost(uint64, tag = "4")]
    count: u64,
    #[prost(uint64, tag = "5")]
    sequence: u64,
    #[prost(uint64, optional, tag = "6")]
    real_count: Option<u64>,
    #[prost(bool, tag = "7")]
    spent: bool,
    #[prost(uint64, optional, tag = "8")]
    due: Option<u64>,
    /// Format 2 passes over this, and loses nothing but the reason.
    #[prost(message, optional, tag = "9")]
    failure: Option<Failure>,
    /// For each id, its lane or zero. It is empty if none has one.
    #[prost(fixed64, repeated, tag = "10")]
    lanes: Vec<u64>,
}

impl Record {
    pub fn decode(bytes: Bytes) -> Result<Self> {
        let StoredRecord {
            ids,
            owner,
            delivered_at,
            count,
            sequence,
            real_count,
            spent,
            due,
            failure,
            lanes,
        } = StoredRecord::decode(bytes)?;
        let mut ms = 0;
        let ids = ids.as_chunks().0.iter().map(|&[step, seq]| {
            ms += step;
            StreamId { ms, seq }
        });
        let (at, due) = (Millis(delivered_at), due.map(Millis));
        let delivery = Delivery { owner, at, count, real_count, spent, due, failure };
        let ids = Vec::from_iter(ids);
        let lanes =
            ids.iter().zip(lanes).filter_map(|(id, lane)| Some((*id, Lane::new(lane)?))).collect();
        Ok(Self { ids, delivery, sequence, lanes })
    }

    pub fn encode(&self) -> Vec<u8> {
        let mut ms = 0;
        let ids =
            self.ids.iter().flat_map(|id| [id.ms - std::mem::replace(&mut ms, id.ms), id.seq]);
        let Delivery { owner, at, count, real_count, spent, due, failure } = self.delivery.clone();
        let lane = |id: &StreamId| lane_among(&self.lanes, *id).map_or(0, Lane::get);
        let lanes =
            if self.lanes.is_empty() { Vec::new() } else { self.ids.iter().map(lane).collect() };
        let (ids, sequence, due) = (ids.collect(), self.sequence, due.map(|due| due.0));
        StoredRecord {
            ids,
            owner,
            delivered_at: at.0,
            count,
            sequence,
            real_count,
            spent,
            due,
            failure,
            lanes,
        }
        .encode_to_vec()
    }

    pub fn last(&self) -> StreamId {
        self.ids.last().copied().unwrap_or_default()
    }

    pub fn with_ids(&self, ids: Vec<StreamId>) -> Self {
        Self {
            ids,
            delivery: self.delivery.clone(),
            sequence: self.sequence,
            lanes: self.lanes.clone(),
        }
    }

    pub fn owner_key(&self) -> Option<Key> {
        self.delivery.owner.as_ref().map(|owner| name_and_id(owner, self.last()))
    }

    pub fn rank(&self) -> Rank {
        let tier = match &self.delivery {
            Delivery { owner: Some(_), at, .. } => at.0.saturating_add(1),
            Delivery { spent: true, count, .. } => SPENT_TIER | count,
            Delivery { due: Some(due), .. } => DELAYED_TIER | due.0.min(DELAYED_TIER - 1),
            _ => 0,
        };
        Rank { tier, sequence: self.sequence, last: self.last() }
    }

    pub fn into_entries(self) -> impl Iterator<Item = Result<Pending>> {
        self.ids.into_iter().map(move |id| Ok(Pending { id, delivery: self.delivery.clone() }))
    }
}
