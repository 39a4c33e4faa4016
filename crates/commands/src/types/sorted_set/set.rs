//! A sorted set. Its index finds members by rank and score, and its records find a member's score.

use std::ops::Range;

use bytes::Bytes;
use store::{Direction, Txn};

use super::index::{Entry, Index, Target, bisect};
use super::layout::{Header, Layout};
use super::score::Score;
use super::selection::Scored;
use crate::command::{Context, Events, check_effects};
use crate::error::{Error, Result};
use crate::keyspace::{self, Meta, Object};
use crate::types::footprint::{Footprint, RECORD_BYTES};
use crate::types::member::{Handle, SetMember};
use crate::types::selection::MAX_SELECTED;

/// Up to this many members, a scan reads the index rather than the records and their tombstones.
const MAX_SCANNED_IN_INDEX: u64 = 128;

/// What a scan yields: a hash, a member and its score.
type Hashed = (u64, Bytes, Score);

/// Changes are stored only when it is [saved](Self::save).
#[derive(Debug)]
pub(super) struct SortedSet<'k> {
    pub object: Object<'k, Header>,
    index: Index,
}

impl<'k> From<Object<'k, Header>> for SortedSet<'k> {
    fn from(mut object: Object<'k, Header>) -> Self {
        let header = std::mem::take(&mut object.meta);
        let layout = Layout { elements: object.elements(), hash_seed: header.hash_seed };
        Self { object, index: Index { layout, header } }
    }
}

impl<'k> SortedSet<'k> {
    pub fn open(ctx: &mut Context, key: &'k [u8]) -> Result<Option<Self>> {
        Ok(keyspace::open::<Header>(ctx, key)?.map(Self::from))
    }

    pub fn create(ctx: &mut Context, key: &'k [u8]) -> Result<Self> {
        let object = keyspace::create(ctx, key)?;
        Ok(Self::empty(ctx, object))
    }

    fn empty(ctx: &mut Context, mut object: Object<'k, Header>) -> Self {
        object.meta.hash_seed = ctx.random.u64(..);
        object.into()
    }

    /// Replaces whatever `key` holds with `members`, which are distinct and in order.
    pub fn store(
        ctx: &mut Context,
        key: &'k [u8],
        members: Vec<Scored>,
        event: &str,
    ) -> Result<()> {
        if members.is_empty() {
            return keyspace::delete(ctx, key).map(drop);
        }
        let object = keyspace::replace(ctx, key)?;
        let mut set = Self::empty(ctx, object);
        let entries = members.into_iter().map(|Scored { score, member }| {
            let member = SetMember::new(&member);
            set.put_body(&mut ctx.txn, &member);
            Entry { score, handle: member.handle }
        });
        let entries = entries.collect();
        set.index.fill(&mut ctx.txn, entries)?;
        if !set.index.is_inline() {
            set.put_all_scores(&mut ctx.txn)?;
        }
        set.save(ctx, event)
    }

    /// Announces `event`, and stores the header or deletes the key if the set is empty.
    pub fn save(mut self, ctx: &mut Context, event: &str) -> Result<()> {
        ctx.notify(Events::SORTED_SET, event, self.key())?;
        self.object.count_change(ctx, self.len());
        if self.len() == 0 {
            return keyspace::delete(ctx, self.key()).map(drop);
        }
        self.object.meta = self.index.header;
        keyspace::save(ctx, &self.object);
        Ok(())
    }

    pub fn key(&self) -> &'k [u8] {
        self.object.name
    }

    pub fn len(&self) -> u64 {
        self.index.len()
    }

    pub fn score(&self, txn: &Txn, member: &Handle) -> Result<Option<Score>> {
        if !self.index.is_inline() {
            let record = self.object.get(txn, &self.index.layout.member(member))?;
            return Ok(record.map(|bytes| Score::take_stored(&mut &*bytes)).transpose()?);
        }
        for entry in self.entries(txn) {
            let entry = entry?;
            if entry.handle == *member {
                return Ok(Some(entry.score));
            }
        }
        Ok(None)
    }

    /// How many members come before `member` if it has `score`.
    pub fn rank(&self, txn: &Txn, score: Score, member: &SetMember) -> Result<u64> {
        Ok(self.index.rank(txn, score, member)?)
    }

    /// How many members have less than `score`.
    pub fn rank_of_score(&self, txn: &Txn, score: Score) -> Result<u64> {
        self.rank(txn, score, &SetMember::new(b""))
    }

    /// How many members are less than `bytes`. That has a meaning only if their scores are equal,
    /// or rise with them.
    pub fn rank_of_bytes(&self, txn: &Txn, bytes: &[u8]) -> Result<u64> {
        let (index, member) = (&self.index, SetMember::new(bytes));
        let lowest = index.get(txn, 0)?.score;
        if lowest == index.get(txn, self.len() - 1)?.score {
            return self.rank(txn, lowest, &member);
        }
        let is_less =
            |rank| Ok(index.compare(txn, &index.get(txn, rank)?.handle, &member)?.is_lt());
        Ok(bisect(0..self.len(), is_less)?)
    }

    /// The member at a rank that exists.
    pub fn get(&self, txn: &Txn, rank: u64) -> Result<Scored> {
        self.load(txn, &self.index.get(txn, rank)?)
    }

    /// The members at `ranks`, which must exist.
    pub fn range<'a>(
        &'a self,
        txn: &'a Txn<'a>,
        ranks: Range<u64>,
        direction: Direction,
    ) -> impl Iterator<Item = Result<Scored>> + use<'a, 'k> {
        self.index.walk(txn, ranks, direction).map(|entry| self.load(txn, &entry?))
    }

    /// Every entry in order. Unlike [`Self::range`], this reads no long members.
    pub fn entries<'a>(
        &'a self,
        txn: &'a Txn<'a>,
    ) -> impl Iterator<Item = Result<Entry>> + use<'a> {
        self.index.walk(txn, 0..self.len(), Direction::Forward).map(|entry| Ok(entry?))
    }

    pub fn load(&self, txn: &Txn, entry: &Entry) -> Result<Scored> {
        Ok(Scored { score: entry.score, member: self.index.member(txn, &entry.handle)? })
    }

    /// The members whose hash is at least `cursor`, in the order of their hashes. As in Redis, a
    /// small set of short members comes whole and by score: its members count as having the same
    /// hash.
    pub fn scan<'a>(
        &'a self,
        txn: &'a Txn<'a>,
        cursor: u64,
    ) -> Result<Box<dyn Iterator<Item = Result<Hashed>> + 'a>> {
        let layout = &self.index.layout;
        let load = |hash, entry: Entry| Ok((hash, self.load(txn, &entry)?.member, entry.score));
        if self.len() > MAX_SCANNED_IN_INDEX {
            let records = txn.scan(layout.members_from(cursor), Direction::Forward);
            return Ok(Box::new(records.map(move |record| {
                let (key, value) = record?;
                let (score, handle) = (Score::take_stored(&mut &*value)?, layout.handle_in(&key)?);
                load(layout.hash(&handle), Entry { score, handle })
            })));
        }
        let mut entries = self.entries(txn).collect::<Result<Vec<_>>>()?;
        if entries.iter().all(|entry| entry.handle.digest().is_none()) {
            return Ok(Box::new(entries.into_iter().map(move |entry| load(cursor, entry))));
        }
        entries.retain(|entry| layout.hash(&entry.handle) >= cursor);
        entries.sort_by_cached_key(|entry| layout.hash(&entry.handle));
        Ok(Box::new(entries.into_iter().map(move |entry| load(layout.hash(&entry.handle), entry))))
    }

    /// Gives `member` a score. `old` is the different one that it has, if it is in the set.
    pub fn put(
        &mut self,
        txn: &mut Txn,
        member: &SetMember,
        old: Option<Score>,
        score: Score,
    ) -> Result<()> {
        let was_inline = self.index.is_inline();
        // The new entry is inserted before the old is removed, since an index that became empty
        // would go back into the header.
        self.index.insert(txn, score, member)?;
        match old {
            Some(old) => drop(self.index.remove(txn, Target::Member(old, member))?),
            None => self.put_body(txn, member),
        }
        match (was_inline, self.index.is_inline()) {
            (_, true) => {}
            (true, false) => self.put_all_scores(txn)?,
            (false, false) => self.put_score(txn, &member.handle, score),
        }
        check_effects(txn)
    }

    /// Returns whether it was in the set.
    pub fn remove(&mut self, txn: &mut Txn, member: &SetMember) -> Result<bool> {
        let Some(score) = self.score(txn, &member.handle)? else { return Ok(false) };
        self.index.remove(txn, Target::Member(score, member))?;
        self.delete_records(txn, &member.handle);
        check_effects(txn).map(|()| true)
    }

    /// Removes the member at a rank that exists.
    pub fn pop(&mut self, txn: &mut Txn, rank: u64) -> Result<Scored> {
        let entry = self.index.remove(txn, Target::Ranks { rank, limit: 1 })?.pop();
        let entry = entry.ok_or_else(|| store::Error::inconsistent("a sorted set is empty"))?;
        let popped = self.load(txn, &entry)?;
        self.delete_records(txn, &entry.handle);
        Ok(popped)
    }

    /// Removes the members at `ranks`, which must exist.
    pub fn remove_range(&mut self, txn: &mut Txn, ranks: Range<u64>) -> Result<()> {
        let mut left = ranks.end - ranks.start;
        if left == self.len() {
            // Saving an empty set deletes all that it stored, without visiting it.
            self.index.header = Header::default();
            return Ok(());
        }
        if left > MAX_SELECTED {
            return Err(Error::output_too_large());
        }
        while left > 0 {
            for entry in self.index.remove(txn, Target::Ranks { rank: ranks.start, limit: left })? {
                self.delete_records(txn, &entry.handle);
                left -= 1;
            }
            check_effects(txn)?;
        }
        Ok(())
    }

    /// Deletes what a member has beside its entry in the index.
    fn delete_records(&self, txn: &mut Txn, member: &Handle) {
        if !self.index.is_inline() {
            txn.delete(&self.index.layout.member(member));
        }
        if let Some(digest) = member.digest() {
            txn.delete(&self.index.layout.body(digest));
        }
    }

    fn put_body(&self, txn: &mut Txn, member: &SetMember) {
        if let Some(digest) = member.handle.digest() {
            txn.put(&self.index.layout.body(digest), member.bytes.to_vec());
        }
    }

    fn put_score(&self, txn: &mut Txn, member: &Handle, score: Score) {
        txn.put(&self.index.layout.member(member), score.to_stored().to_vec());
    }

    /// Writes the records of a set that has just outgrown its header.
    fn put_all_scores(&self, txn: &mut Txn) -> Result<()> {
        let mut entries = self.entries(txn).collect::<Result<Vec<_>>>()?;
        self.index.layout.sort_if_many(&mut entries, |entry| entry.handle.as_stored());
        for entry in entries {
            self.put_score(txn, &entry.handle, entry.score);
            check_effects(txn)?;
        }
        Ok(())
    }
}

pub(crate) fn footprint(ctx: &mut Context, key: &[u8]) -> Result<Option<Footprint>> {
    let Some(set) = SortedSet::open(ctx, key)? else { return Ok(None) };
    let encoding = if set.index.is_inline() { "listpack" } else { "skiplist" };
    if !set.index.header.has_elements() {
        return Ok(Some(Footprint::in_header(encoding)));
    }
    let size = |it: Scored| (it.member.len() + 2 * Score::STORED_BYTES) as u64 + RECORD_BYTES;
    let sizes = set.range(&ctx.txn, 0..set.len(), Direction::Forward).map(|it| it.map(size));
    Footprint::sampled(encoding, set.len(), sizes).map(Some)
}
