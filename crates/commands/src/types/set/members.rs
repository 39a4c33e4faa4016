//! A set that has been opened. It hides from commands whether it is small or large.

use std::ops::Range;

use bytes::Bytes;
use smallvec::SmallVec;
use store::{Direction, Txn, varint};

use super::large::Large;
use super::layout::{Header, Layout, Small, missing};
use crate::command::{Context, Events, check_effects};
use crate::error::Result;
use crate::keyspace::{self, Object};
use crate::types::footprint::{Footprint, RECORD_BYTES};
use crate::types::member::{Handle, SetMember};
use crate::types::selection::Budget;

/// Up to this many members, a scan sorts them itself rather than step over tombstones.
const MAX_SCANNED_IN_MEMORY: u64 = 128;

type Items<'a, T> = Box<dyn Iterator<Item = Result<T>> + 'a>;

/// Changes are stored only when it is [saved](Self::save).
pub(crate) struct Set<'k> {
    object: Object<'k, Header>,
    layout: Layout,
}

impl<'k> Set<'k> {
    pub fn open(ctx: &mut Context, key: &'k [u8]) -> Result<Option<Self>> {
        Ok(keyspace::open(ctx, key)?.map(Self::from_object))
    }

    pub fn open_or_create(ctx: &mut Context, key: &'k [u8]) -> Result<Self> {
        if let Some(set) = Self::open(ctx, key)? {
            return Ok(set);
        }
        let object = keyspace::create(ctx, key)?;
        Ok(Self::empty(ctx, object))
    }

    /// Replaces whatever `key` holds with `members`, which are distinct.
    pub fn store(
        ctx: &mut Context,
        key: &'k [u8],
        mut members: Vec<Bytes>,
        event: &str,
    ) -> Result<()> {
        if members.is_empty() {
            return keyspace::delete(ctx, key).map(drop);
        }
        let object = keyspace::replace(ctx, key)?;
        let mut set = Self::empty(ctx, object);
        set.layout.sort_if_many(&mut members, |member| member);
        for member in members {
            set.insert(&mut ctx.txn, &SetMember::new(&member))?;
        }
        set.save(ctx, event)
    }

    /// Announces `event`, and stores the header or deletes the key if the set is empty.
    pub fn save(self, ctx: &mut Context, event: &str) -> Result<()> {
        ctx.notify(Events::SET, event, self.object.name)?;
        if self.len() == 0 {
            return keyspace::delete(ctx, self.object.name).map(drop);
        }
        keyspace::save(ctx, &self.object);
        Ok(())
    }

    pub fn len(&self) -> u64 {
        self.object.meta.len
    }

    pub fn contains(&self, txn: &Txn, handle: &Handle) -> Result<bool> {
        Ok(self.position_of(txn, handle)?.is_some())
    }

    /// The member at a position below [`Self::len`].
    pub fn get(&self, txn: &Txn, position: u64) -> Result<Bytes> {
        self.load(txn, &self.handle_at(txn, position)?)
    }

    pub fn members<'a>(&'a self, txn: &'a Txn<'a>) -> impl Iterator<Item = Result<Bytes>> + 'a {
        self.handles(txn).map(|handle| self.load(txn, &handle?))
    }

    /// Unlike [`Self::members`], this reads no long members.
    pub fn handles<'a>(&'a self, txn: &'a Txn<'a>) -> Items<'a, Handle> {
        match &self.object.meta.small {
            Some(small) => Box::new(small.iter().map(|handle| Ok(handle?))),
            None => Box::new(self.large().iter(txn).map(|handle| Ok(handle?))),
        }
    }

    /// The member that one of this set's handles stands for.
    pub fn load(&self, txn: &Txn, handle: &Handle) -> Result<Bytes> {
        let Some(digest) = handle.digest() else { return Ok(handle.as_stored().clone()) };
        Ok(txn.get(&self.layout.body(digest))?.ok_or_else(missing)?)
    }

    /// The members whose hash is at least `cursor`, in the order of their hashes. As in Redis, a
    /// small set of short members comes whole and in its own order: its members count as having the
    /// same hash.
    pub fn scan<'a>(&'a self, txn: &'a Txn<'a>, cursor: u64) -> Result<Items<'a, (u64, Bytes)>> {
        let hashed = |handle: Handle| Ok((self.layout.hash(&handle), self.load(txn, &handle)?));
        let small = self.object.meta.small.as_ref();
        if small.is_some_and(|small| !small.has_long_members()) {
            return Ok(Box::new(self.members(txn).map(move |member| Ok((cursor, member?)))));
        }
        if small.is_none() && self.len() > MAX_SCANNED_IN_MEMORY {
            let handles = self.large().iter_by_hash(txn, cursor);
            return Ok(Box::new(handles.map(move |handle| hashed(handle?))));
        }
        let mut handles = self.handles(txn).collect::<Result<Vec<_>>>()?;
        handles.retain(|handle| self.layout.hash(handle) >= cursor);
        handles.sort_by_cached_key(|handle| self.layout.hash(handle));
        Ok(Box::new(handles.into_iter().map(hashed)))
    }

    /// Returns whether the member is new.
    pub fn add(&mut self, txn: &mut Txn, member: &SetMember) -> Result<bool> {
        let is_new = !self.contains(txn, &member.handle)?;
        if is_new {
            self.insert(txn, member)?;
        }
        Ok(is_new)
    }

    /// Returns how many of the members are new.
    pub fn add_all(&mut self, txn: &mut Txn, members: &[&[u8]]) -> Result<u64> {
        let mut members = SmallVec::<[&[u8]; 8]>::from_slice(members);
        self.layout.sort_if_many(&mut members, |member| member);
        members
            .iter()
            .try_fold(0, |added, it| Ok(added + u64::from(self.add(txn, &SetMember::new(it))?)))
    }

    /// Returns whether it was in the set.
    pub fn remove(&mut self, txn: &mut Txn, handle: &Handle) -> Result<bool> {
        let Some(position) = self.position_of(txn, handle)? else { return Ok(false) };
        self.remove_at(txn, position, handle)?;
        Ok(true)
    }

    /// Removes a member at random, from a set that has one.
    pub fn pop(&mut self, ctx: &mut Context) -> Result<Bytes> {
        let position = ctx.random.u64(..self.len());
        let handle = self.handle_at(&ctx.txn, position)?;
        let member = self.load(&ctx.txn, &handle)?;
        self.remove_at(&mut ctx.txn, position, &handle)?;
        Ok(member)
    }

    /// Saving the set will then delete all that it stored, without visiting it.
    pub fn clear(&mut self) {
        self.object.meta.len = 0;
    }

    fn empty(ctx: &mut Context, mut object: Object<'k, Header>) -> Self {
        object.meta =
            Header { len: 0, hash_seed: ctx.random.u64(..), small: Some(Small::default()) };
        Self::from_object(object)
    }

    fn from_object(object: Object<'k, Header>) -> Self {
        let layout = Layout { elements: object.elements(), hash_seed: object.meta.hash_seed };
        Self { object, layout }
    }

    fn large(&self) -> Large<'_> {
        Large { layout: &self.layout, len: self.len() }
    }

    fn position_of(&self, txn: &Txn, handle: &Handle) -> store::Result<Option<u64>> {
        match &self.object.meta.small {
            Some(small) => small.position_of(handle),
            None => {
                let record = self.object.get(txn, &self.layout.member(handle))?;
                record.map(|bytes| varint::take(&mut &*bytes)).transpose()
            }
        }
    }

    fn handle_at(&self, txn: &Txn, position: u64) -> store::Result<Handle> {
        match &self.object.meta.small {
            Some(small) => small.get(position),
            None => self.large().get(txn, position),
        }
    }

    /// Adds a member that is not in the set.
    fn insert(&mut self, txn: &mut Txn, member: &SetMember) -> Result<()> {
        if let Some(digest) = member.handle.digest() {
            txn.put(&self.layout.body(digest), member.bytes.to_vec());
        }
        match &mut self.object.meta.small {
            Some(small) => small.insert(&member.handle)?,
            None => self.large().put(txn, self.len(), &member.handle),
        }
        self.object.meta.len += 1;
        if let Some(outgrown) = self.object.meta.small.take_if(|small| small.is_too_large()) {
            for (position, handle) in (0..).zip(outgrown.iter()) {
                self.large().put(txn, position, &handle?);
            }
        }
        check_effects(txn)
    }

    fn remove_at(&mut self, txn: &mut Txn, position: u64, handle: &Handle) -> Result<()> {
        if let Some(digest) = handle.digest() {
            txn.delete(&self.layout.body(digest));
        }
        match &mut self.object.meta.small {
            Some(small) => small.remove(position)?,
            None => self.large().remove(txn, position, handle)?,
        }
        self.object.meta.len -= 1;
        check_effects(txn)
    }
}

/// The members at those of `positions` that exist. A set has no order to reverse.
pub(crate) fn members_of(
    ctx: &mut Context,
    key: &[u8],
    _: Direction,
    positions: Range<u64>,
) -> Result<Vec<Bytes>> {
    let Some(set) = Set::open(ctx, key)? else { return Ok(Vec::new()) };
    let (positions, mut budget) =
        (positions.start..positions.end.min(set.len()), Budget::default());
    positions.map(|position| budget.keep(&ctx.txn, &set.get(&ctx.txn, position)?)).collect()
}

pub(crate) fn footprint(ctx: &mut Context, key: &[u8]) -> Result<Option<Footprint>> {
    let Some(set) = Set::open(ctx, key)? else { return Ok(None) };
    if let Some(small) = set.object.meta.small.as_ref().filter(|it| !it.has_long_members()) {
        return Ok(Some(Footprint::in_header(if small.mixed { "listpack" } else { "intset" })));
    }
    let sizes = (0..set.len()).map(|at| Ok(set.get(&ctx.txn, at)?.len() as u64 + 2 * RECORD_BYTES));
    Footprint::sampled("hashtable", set.len(), sizes).map(Some)
}
