//! A set's members in order: a B+ tree of small pages, whose branches count what is under them.
//!
//! Pages are reached by point reads alone, so the tombstones of members that have left cost
//! nothing. The counts make a rank as cheap to find as a score, so everything is done by rank:
//! first find it, then walk or remove from there.
//!
//! This module reads the tree, and [`change`] writes it.

mod branch;
mod change;
mod leaf;
mod page;

use std::cmp::Ordering;
use std::ops::Range;

use branch::{Branch, Child, Fence, malformed};
use bytes::Bytes;
use leaf::Leaf;
use page::Page;
use store::{Direction, Result, Txn};

use super::layout::{Header, Layout};
use super::score::Score;
use crate::types::member::{Handle, SetMember};
pub(super) use change::Target;
pub(super) use leaf::Entry;

/// The number of the page that lies in the header.
const INLINE: u64 = 0;

#[derive(Debug)]
pub(super) struct Index {
    pub layout: Layout,
    pub header: Header,
}

impl Index {
    pub fn len(&self) -> u64 {
        self.header.len
    }

    /// Whether all of it is in the header.
    pub fn is_inline(&self) -> bool {
        self.header.root == INLINE
    }

    /// How many entries come before this score and member, which need not be in the set.
    pub fn rank(&self, txn: &Txn, score: Score, member: &SetMember) -> Result<u64> {
        let (mut at, mut rank) = (self.root(), 0);
        loop {
            match self.read(txn, at)? {
                Page::Leaf(leaf) => {
                    return Ok(rank + self.position_in_leaf(txn, &leaf, score, member)? as u64);
                }
                Page::Branch(branch) => {
                    let position = self.position_in_branch(txn, &branch, score, member)?;
                    rank += branch.children().take(position).map(|it| it.len).sum::<u64>();
                    at = branch.child(position);
                }
            }
        }
    }

    /// The entry at a rank that exists.
    pub fn get(&self, txn: &Txn, rank: u64) -> Result<Entry> {
        self.get_under(txn, self.root(), rank)
    }

    /// The entries at `ranks`, which must exist.
    pub fn walk<'a>(
        &'a self,
        txn: &'a Txn<'a>,
        ranks: Range<u64>,
        direction: Direction,
    ) -> Walk<'a> {
        let pending = if ranks.is_empty() { Vec::new() } else { vec![(self.root(), ranks)] };
        Walk { index: self, txn, direction, pending, leaf: Vec::new() }
    }

    /// The member that `handle` stands for.
    pub fn member(&self, txn: &Txn, handle: &Handle) -> Result<Bytes> {
        match handle.digest() {
            None => Ok(handle.as_stored().clone()),
            Some(digest) => txn.get(&self.layout.body(digest))?.ok_or_else(malformed),
        }
    }

    /// Orders two members, reading a long one only if its prefix leaves that open.
    pub fn compare(&self, txn: &Txn, handle: &Handle, member: &SetMember) -> Result<Ordering> {
        if *handle == member.handle {
            return Ok(Ordering::Equal);
        }
        Ok(match handle.prefix().cmp(member.handle.prefix()) {
            Ordering::Equal => (*self.member(txn, handle)?).cmp(member.bytes),
            order => order,
        })
    }

    fn root(&self) -> Child {
        Child { number: self.header.root, len: self.header.len }
    }

    fn read(&self, txn: &Txn, at: Child) -> Result<Page> {
        match at.number {
            INLINE if at.len == 0 => Ok(Page::Leaf(Leaf::new([]))),
            INLINE => Page::decode(self.header.inline_page.clone(), at.len),
            number => {
                Page::decode(txn.get(&self.layout.page(number))?.ok_or_else(malformed)?, at.len)
            }
        }
    }

    fn get_under(&self, txn: &Txn, at: Child, rank: u64) -> Result<Entry> {
        match self.read(txn, at)? {
            Page::Leaf(leaf) => leaf.get(rank as usize),
            Page::Branch(branch) => {
                let (position, rank) = branch.locate(rank)?;
                self.get_under(txn, branch.child(position), rank)
            }
        }
    }

    fn order(
        &self,
        txn: &Txn,
        entry: &Entry,
        score: Score,
        member: &SetMember,
    ) -> Result<Ordering> {
        match entry.score.cmp(&score) {
            Ordering::Equal => self.compare(txn, &entry.handle, member),
            order => Ok(order),
        }
    }

    fn position_in_leaf(
        &self,
        txn: &Txn,
        leaf: &Leaf,
        score: Score,
        member: &SetMember,
    ) -> Result<usize> {
        let is_before = |at| match leaf.score(at as usize)?.cmp(&score) {
            Ordering::Equal => {
                Ok(self.compare(txn, &leaf.get(at as usize)?.handle, member)?.is_lt())
            }
            order => Ok(order.is_lt()),
        };
        Ok(bisect(0..leaf.len() as u64, is_before)? as usize)
    }

    /// The position of the child in which this score and member belong.
    fn position_in_branch(
        &self,
        txn: &Txn,
        branch: &Branch,
        score: Score,
        member: &SetMember,
    ) -> Result<usize> {
        let starts_in_time = |position| {
            let (child, fence) =
                (branch.child(position as usize), branch.fence(position as usize)?);
            let order = fence.cmp(&(score, member.handle.prefix()));
            if order.is_eq() && Fence::is_cut_short(fence.1) {
                return Ok(self
                    .order(txn, &self.get_under(txn, child, 0)?, score, member)?
                    .is_le());
            }
            Ok(order.is_le())
        };
        Ok(bisect(1..branch.child_count() as u64, starts_in_time)? as usize - 1)
    }
}

/// The first number in `range` for which `holds` is false, or else the range's end. It must be
/// false for all later ones too.
pub(super) fn bisect(mut range: Range<u64>, holds: impl Fn(u64) -> Result<bool>) -> Result<u64> {
    while !range.is_empty() {
        let middle = range.start.midpoint(range.end);
        range = if holds(middle)? { middle + 1..range.end } else { range.start..middle };
    }
    Ok(range.start)
}

/// Yields the entries at a range of ranks, reading each page once.
pub(super) struct Walk<'a> {
    index: &'a Index,
    txn: &'a Txn<'a>,
    direction: Direction,
    /// The pages still to read, with the ranks wanted from each. The next one is last.
    pending: Vec<(Child, Range<u64>)>,
    /// What is left of the current leaf. The next entry is last.
    leaf: Vec<Entry>,
}

impl Walk<'_> {
    fn open(&mut self, at: Child, ranks: Range<u64>) -> Result<()> {
        let forward = self.direction == Direction::Forward;
        match self.index.read(self.txn, at)? {
            Page::Leaf(leaf) => {
                self.leaf = leaf.entries(ranks.start as usize..ranks.end as usize)?;
                if forward {
                    self.leaf.reverse();
                }
            }
            Page::Branch(branch) => {
                let first = self.pending.len();
                for (child, span) in branch.spans() {
                    let (start, end) = (ranks.start.max(span.start), ranks.end.min(span.end));
                    if start < end {
                        self.pending.push((child, start - span.start..end - span.start));
                    }
                }
                if forward {
                    self.pending[first..].reverse();
                }
            }
        }
        Ok(())
    }
}

impl Iterator for Walk<'_> {
    type Item = Result<Entry>;

    fn next(&mut self) -> Option<Self::Item> {
        while self.leaf.is_empty() {
            let (child, ranks) = self.pending.pop()?;
            if let Err(error) = self.open(child, ranks) {
                return Some(Err(error));
            }
        }
        self.leaf.pop().map(Ok)
    }
}
