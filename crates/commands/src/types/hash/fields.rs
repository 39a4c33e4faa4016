//! A hash, small or large, as commands see it: without the fields that have expired.
//!
//! A key is deleted with its last field, so a hash that can be opened has at least one field.

use super::layout::{self, Field, Header, Large};
use super::records::{Records, Slot};
use crate::command::{Context, Events, check_effects};
use crate::error::Result;
use crate::keyspace::{self, FieldDeadlines, Object};
use crate::time::Millis;

/// The latest that Redis lets a field expire, in the year 4199.
pub(super) const MAX_DEADLINE: Millis = Millis((1 << 46) - 1);

/// Changes are stored only when it is saved.
pub(super) struct Hash<'k> {
    object: Object<'k, Header>,
    fields: Fields,
}

enum Fields {
    Small(Vec<Field>),
    /// It stays large when it shrinks, so that a scan keeps its order.
    Large(Box<Records>),
}

impl<'k> Hash<'k> {
    pub fn open(ctx: &mut Context, name: &'k [u8]) -> Result<Option<Self>> {
        Ok(keyspace::open(ctx, name)?.map(Self::decode).transpose()?)
    }

    /// As [`Self::open`], but a key of another type counts as missing.
    pub fn open_if_hash(ctx: &mut Context, name: &'k [u8]) -> store::Result<Option<Self>> {
        keyspace::open_if_of_kind(ctx, name)?.map(Self::decode).transpose()
    }

    /// The hash that [`Self::open`] found, or else a new and empty one.
    pub fn or_create(found: Option<Self>, ctx: &mut Context, name: &'k [u8]) -> Result<Self> {
        found.map_or_else(|| Ok(Self::decode(keyspace::create(ctx, name)?)?), Ok)
    }

    fn decode(object: Object<'k, Header>) -> store::Result<Self> {
        let fields = match object.meta.large {
            Some(large) => Fields::Large(Box::new(Records::at(object.elements(), large))),
            None => Fields::Small(layout::decode(object.meta.inline.clone())?),
        };
        Ok(Self { object, fields })
    }

    pub fn len(&self, ctx: &Context) -> Result<u64> {
        match &self.fields {
            Fields::Small(fields) => Ok(fields.iter().filter(|it| is_live(ctx, it)).count() as u64),
            Fields::Large(records) => {
                let len =
                    expired(ctx, records).try_fold(records.meta.len, |len, it| it.map(|_| len - 1));
                Ok(len?)
            }
        }
    }

    pub fn has_deadlines(&self) -> bool {
        match &self.fields {
            Fields::Small(fields) => fields.iter().any(|field| field.deadline.is_some()),
            Fields::Large(records) => records.meta.expiring > 0,
        }
    }

    /// `None` for a small hash.
    pub fn record_count(&self) -> Option<u64> {
        if let Fields::Large(records) = &self.fields { Some(records.meta.len) } else { None }
    }

    pub fn get(&self, ctx: &Context, name: &[u8]) -> Result<Option<Field>> {
        let stored = match &self.fields {
            Fields::Small(fields) => fields.iter().find(|it| it.name == name).cloned(),
            Fields::Large(records) => records.get(&ctx.txn, records.slot(name))?,
        };
        Ok(stored.filter(|field| is_live(ctx, field)))
    }

    /// The fields from `cursor` on, each paired with its own cursor. A small hash gives all of
    /// them, in the order in which they came, and with the same cursor.
    pub fn scan<'a>(
        &'a self,
        ctx: &'a Context<'a>,
        cursor: u64,
    ) -> impl Iterator<Item = Result<(u64, Field)>> + 'a {
        let stored: Box<dyn Iterator<Item = store::Result<(u64, Field)>> + 'a> = match &self.fields
        {
            Fields::Small(fields) => Box::new(fields.iter().map(|field| Ok((0, field.clone())))),
            Fields::Large(records) => Box::new(records.scan(&ctx.txn, cursor)),
        };
        stored
            .filter(move |it| !matches!(it, Ok((_, field)) if !is_live(ctx, field)))
            .map(|it| Ok(it?))
    }

    /// Adds or replaces a field, and returns whether it is new.
    pub fn put(&mut self, ctx: &mut Context, field: Field) -> Result<bool> {
        let old = match &mut self.fields {
            Fields::Small(fields) => match fields.iter().position(|it| it.name == field.name) {
                Some(at) if is_live(ctx, &fields[at]) => {
                    Some(std::mem::replace(&mut fields[at], field))
                }
                // The field goes last, whether or not the sweep has yet deleted an expired field of
                // that name.
                at => {
                    fields.push(field);
                    at.map(|at| fields.remove(at))
                }
            },
            Fields::Large(records) => records.put(&mut ctx.txn, field)?,
        };
        self.grow_if_needed(ctx)?;
        check_effects(&ctx.txn)?;
        let had_expired = old.as_ref().is_some_and(|old| !is_live(ctx, old));
        if had_expired {
            ctx.notify(Events::HASH, "hexpired", self.object.name)?;
        }
        Ok(old.is_none() || had_expired)
    }

    /// Deletes a field, and returns it.
    pub fn remove(&mut self, ctx: &mut Context, name: &[u8]) -> Result<Option<Field>> {
        let Some(field) = self.get(ctx, name)? else { return Ok(None) };
        match &mut self.fields {
            Fields::Small(fields) => fields.retain(|it| it.name != name),
            Fields::Large(records) => {
                let slot = records.slot(name);
                records.delete(&mut ctx.txn, slot, field.deadline)?;
            }
        }
        check_effects(&ctx.txn)?;
        Ok(Some(field))
    }

    /// Saves it, or deletes it if it is empty, and announces the change as `events`.
    pub fn save_as(mut self, ctx: &mut Context, events: &[&str]) -> Result<()> {
        // An empty hash is saved before it is deleted, since the stored header decides which
        // records are deleted.
        self.save(ctx)?;
        for event in events {
            ctx.notify(Events::HASH, event, self.object.name)?;
        }
        let is_empty = match &self.fields {
            Fields::Small(fields) => fields.is_empty(),
            Fields::Large(records) => records.meta.len == 0,
        };
        if is_empty {
            keyspace::remove(ctx, self.object.name)?;
            ctx.notify(Events::GENERIC, "del", self.object.name)?;
        }
        Ok(())
    }

    /// Deletes about `limit` expired fields, and returns how many. Some field must be live.
    pub fn delete_expired(mut self, ctx: &mut Context, limit: usize) -> store::Result<usize> {
        let deleted = match &mut self.fields {
            Fields::Small(fields) => fields.extract_if(.., |it| !is_live(ctx, it)).count(),
            Fields::Large(records) => {
                let due = expired(ctx, records).take(limit).collect::<store::Result<Vec<_>>>()?;
                for (deadline, slot) in &due {
                    records.delete(&mut ctx.txn, *slot, Some(*deadline))?;
                }
                due.len()
            }
        };
        self.save(ctx)?;
        ctx.notify(Events::HASH, "hexpired", self.object.name)?;
        Ok(deleted)
    }

    fn grow_if_needed(&mut self, ctx: &mut Context) -> store::Result<()> {
        if let Fields::Small(fields) = &mut self.fields
            && !layout::fit_in_header(fields)
        {
            let large = Large { seed: ctx.random.u64(..), ..Large::default() };
            let mut records = Records::at(self.object.elements(), large);
            for field in fields.drain(..) {
                records.put(&mut ctx.txn, field)?;
            }
            self.fields = Fields::Large(Box::new(records));
        }
        Ok(())
    }

    fn save(&mut self, ctx: &mut Context) -> store::Result<()> {
        let (header, field_deadlines) = match &self.fields {
            Fields::Small(fields) => {
                (Header { inline: layout::encode(fields), large: None }, deadlines_of(fields))
            }
            Fields::Large(records) => {
                let header = Header { large: Some(records.meta), ..Header::default() };
                (header, records.deadlines(&ctx.txn)?)
            }
        };
        self.object.meta = header;
        let deadline = self.object.deadline();
        keyspace::set_deadlines(ctx, &mut self.object, deadline, field_deadlines)?;
        keyspace::save(ctx, &self.object);
        Ok(())
    }
}

fn is_live(ctx: &Context, field: &Field) -> bool {
    !ctx.has_passed(field.deadline)
}

/// The fields of a large hash that wait to be deleted.
fn expired<'a>(
    ctx: &'a Context<'a>,
    records: &Records,
) -> impl Iterator<Item = store::Result<(Millis, Slot)>> + use<'a> {
    let all = records.by_deadline(&ctx.txn);
    all.take_while(move |it| !matches!(it, Ok((deadline, _)) if !ctx.has_passed(Some(*deadline))))
}

fn deadlines_of(fields: &[Field]) -> Option<FieldDeadlines> {
    let deadlines = || fields.iter().filter_map(|field| field.deadline);
    let first = deadlines().min()?;
    let all_expire = deadlines().count() == fields.len();
    Some(FieldDeadlines { first, last: deadlines().max().filter(|_| all_expire) })
}
