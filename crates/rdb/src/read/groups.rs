//! A group's consumers and pending entries.
//!
//! A dump has the group's whole pending list first. Then each consumer names the ids that it owns,
//! and last come the ids that nobody owns.

use std::io::BufRead;

use super::input::{Input, take_one};
use crate::codes;
use crate::error::{Error, Result, ensure};
use crate::value::{Consumer, Part, Pending, StreamId};

struct Delivery {
    id: StreamId,
    at: u64,
    count: u64,
    is_named: bool,
}

/// The rest of a group that is being read.
pub struct Members {
    code: u8,
    /// In order of id.
    deliveries: Vec<Delivery>,
    /// How many of them have yet to be named.
    unnamed: usize,
    consumers_left: u64,
    has_releases_left: bool,
    /// Whose ids are being read, and how many are left.
    owner: Option<Vec<u8>>,
    ids_left: u64,
}

impl Members {
    pub fn open(input: &mut Input<impl BufRead>, code: u8) -> Result<Self> {
        let mut deliveries = Vec::new();
        for _ in 0..input.number()? {
            let (id, at, count) = (input.raw_id()?, input.time()?.unwrap_or(0), input.number()?);
            deliveries.push(Delivery { id, at, count, is_named: false });
        }
        deliveries.sort_unstable_by_key(|delivery| delivery.id);
        Ok(Self {
            code,
            unnamed: deliveries.len(),
            deliveries,
            consumers_left: input.number()?,
            has_releases_left: code >= codes::STREAM_WITH_RELEASES,
            owner: None,
            ids_left: 0,
        })
    }

    pub fn next(&mut self, input: &mut Input<impl BufRead>) -> Result<Option<Part>> {
        if self.ids_left == 0 {
            if take_one(&mut self.consumers_left) {
                return self.read_consumer(input).map(Some);
            }
            if std::mem::take(&mut self.has_releases_left) {
                (self.owner, self.ids_left) = (None, input.number()?);
            }
        }
        if take_one(&mut self.ids_left) {
            return self.pending(input.raw_id()?).map(Some);
        }
        ensure(self.unnamed == 0, "a pending entry has no owner").map(|()| None)
    }

    fn read_consumer(&mut self, input: &mut Input<impl BufRead>) -> Result<Part> {
        let (name, seen_at) = (input.string()?, input.time()?.unwrap_or(0));
        let has_active_time = self.code >= codes::STREAM_WITH_ACTIVE_TIMES;
        let active_at = if has_active_time { input.time()? } else { Some(seen_at) };
        (self.owner, self.ids_left) = (Some(name.clone()), input.number()?);
        Ok(Part::Consumer(Consumer { name, seen_at, active_at }))
    }

    fn pending(&mut self, id: StreamId) -> Result<Part> {
        let index = self.deliveries.binary_search_by_key(&id, |delivery| delivery.id);
        let index = index.map_err(|_| Error::Damaged("an owned entry is not pending"))?;
        let delivery = &mut self.deliveries[index];
        ensure(!delivery.is_named, "a pending entry has two owners")?;
        delivery.is_named = true;
        self.unnamed -= 1;
        let (owner, delivered_at, deliveries) = (self.owner.clone(), delivery.at, delivery.count);
        Ok(Part::Pending(Pending { id, owner, delivered_at, deliveries }))
    }
}
