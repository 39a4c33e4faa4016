//! `MQ.REPLAY`: giving a dead letter back to the group that it failed in.
//!
//! It is not appended again. It becomes pending or held in that group, under its old id. The group keeps
//! a copy of its body meanwhile, since the stream may have dropped the entry, or the copy be corrected.

use store::Txn;

use super::dead_letters::origin_of;
use super::held::Hold;
use super::lanes::lane_of;
use crate::command::Context;
use crate::error::{Error, Result};
use crate::types::stream::chunk::{self, Entry};
use crate::types::stream::finder::Finder;
use crate::types::stream::group::Group;
use crate::types::stream::header::Stream;
use crate::types::stream::id::StreamId;
use crate::types::stream::record::Delivery;

impl Stream<'_> {
    /// Replays a dead letter with these `corrections`, if it is one of this group's. Returns whether it is.
    pub fn replay(
        &self,
        ctx: &mut Context,
        group: &mut Group,
        letter: &Entry,
        corrections: &[[&[u8]; 2]],
    ) -> Result<bool> {
        let words = letter.words()?;
        let Some((id, fields)) = self.unlabel(group, words.as_chunks().0) else { return Ok(false) };
        if !self.fits(ctx, group, id, fields)? {
            return Err(Error::new(format!(
                "ERR dead letter {} does not fit: its id {id} is above the stream's last, or is \
                 another message's. If it is from an earlier stream of that name, replay a range \
                 without it",
                letter.id
            )));
        }
        let (txn, fields) = (&mut ctx.txn, corrected(fields, corrections));
        let entry = Entry { id, body: chunk::encode_body(fields.as_flattened()).into() };
        group.acknowledge(txn, &[id])?;
        group.drop_held(txn, id)?;
        group.keep_replayed(txn, &entry);
        match group.order_field(txn)? {
            Some(field) => group.hold(txn, id, Hold::new(lane_of(&entry, Some(&field))?, 0))?,
            None => group.assign(txn, &[id], &Delivery::released(0))?,
        }
        Ok(true)
    }

    /// The id and the own fields of one of this group's dead letters.
    fn unlabel<'a>(
        &self,
        group: &Group,
        pairs: &'a [[&'a [u8]; 2]],
    ) -> Option<(StreamId, &'a [[&'a [u8]; 2]])> {
        let origin =
            origin_of(pairs).filter(|it| (it.source, it.group) == (self.name, &*group.name))?;
        let id = StreamId::parse(origin.id).ok().filter(|id| *id != StreamId::ZERO)?;
        Some((id, &pairs[..origin.own_fields]))
    }

    /// Whether a dead letter's id names no other message, and cannot come to. In a group that has had dead
    /// letters, other fields are a correction: of an entry that it has finished, or of a replayed copy that waits.
    fn fits(
        &self,
        ctx: &Context,
        group: &Group,
        id: StreamId,
        fields: &[[&[u8]; 2]],
    ) -> Result<bool> {
        let txn = &ctx.txn;
        if id > self.meta.last_id {
            return Ok(false);
        }
        let present = Finder::new(self, group, txn).entry(id)?;
        if present.is_none_or(|entry| entry.body == chunk::encode_body(fields.as_flattened())) {
            return Ok(true);
        }
        let may_replace = match group.replayed_entry(txn, id)? {
            Some(_) => group.delivery(txn, id)?.is_none_or(|it| it.owner.is_none()),
            None => id <= group.state.last_delivered && !group.is_unfinished(txn, id)?,
        };
        Ok(may_replace && group.state.dead_letters > 0 && ctx.format.has_queue_controls())
    }
}

/// A field that is not there yet is added at the end.
fn corrected<'a>(fields: &[[&'a [u8]; 2]], corrections: &[[&'a [u8]; 2]]) -> Vec<[&'a [u8]; 2]> {
    let mut fields = fields.to_vec();
    for correction in corrections {
        let mut named = fields.iter_mut().filter(|[name, _]| *name == correction[0]).peekable();
        match named.peek() {
            Some(_) => named.for_each(|field| *field = *correction),
            None => fields.push(*correction),
        }
    }
    fields
}

impl Group {
    pub fn replayed_entry(&self, txn: &Txn, id: StreamId) -> Result<Option<Entry>> {
        if self.state.replayed == 0 {
            return Ok(None);
        }
        Ok(txn.get(&self.keys.replayed_body(id))?.map(|body| Entry { id, body }))
    }

    /// The group may have no copy of this entry yet.
    pub(super) fn keep_replayed(&mut self, txn: &mut Txn, entry: &Entry) {
        txn.put(&self.keys.replayed_body(entry.id), entry.body.clone());
        self.state.replayed += 1;
    }

    /// Deletes the copies, if there are any, of entries that are finished.
    pub fn drop_replayed(&mut self, txn: &mut Txn, ids: &[StreamId]) -> Result<()> {
        for &id in ids {
            if self.replayed_entry(txn, id)?.is_some() {
                txn.delete(&self.keys.replayed_body(id));
                self.state.replayed -= 1;
            }
        }
        Ok(())
    }
}
