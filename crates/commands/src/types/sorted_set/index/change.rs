//! Adds entries to the index and removes them.
//!
//! A change goes down one path. On the way back, each page is replaced by its [`Parts`]. Sparse
//! pages are joined, so the tree's depth follows how many members the set has, not how many it once
//! had.

use bytes::Bytes;
use store::{Result, Txn};

use super::branch::{Branch, Child, Fence, Parts, malformed};
use super::leaf::{Entry, Leaf};
use super::page::Page;
use super::{INLINE, Index};
use crate::types::member::SetMember;
use crate::types::sorted_set::score::Score;

/// What to remove.
#[derive(Clone, Copy)]
pub enum Target<'a> {
    /// At most `limit` entries from `rank` on, and no further than the end of a leaf.
    Ranks { rank: u64, limit: u64 },
    /// An entry that is there.
    Member(Score, &'a SetMember<'a>),
}

/// What a removal made of one page.
struct Removal {
    entries: Vec<Entry>,
    parts: Parts,
    is_sparse: bool,
}

impl Index {
    /// Adds an entry that is not there.
    pub fn insert(&mut self, txn: &mut Txn, score: Score, member: &SetMember) -> Result<()> {
        let parts = self.insert_under(txn, self.root(), score, member)?;
        self.set_root(txn, parts)
    }

    /// Fills an empty index with `entries`, which are in order.
    pub fn fill(&mut self, txn: &mut Txn, entries: Vec<Entry>) -> Result<()> {
        let parts = self.write(txn, self.root(), Page::Leaf(Leaf::new(entries)))?;
        self.set_root(txn, parts)
    }

    pub fn remove(&mut self, txn: &mut Txn, target: Target) -> Result<Vec<Entry>> {
        let removal = self.remove_under(txn, self.root(), target)?;
        self.set_root(txn, removal.parts)?;
        while removal.is_sparse
            && let Page::Branch(root) = self.read(txn, self.root())?
            && root.child_count() == 1
        {
            txn.delete(&self.layout.page(self.header.root));
            self.header.root = root.child(0).number;
        }
        Ok(removal.entries)
    }

    fn insert_under(
        &mut self,
        txn: &mut Txn,
        at: Child,
        score: Score,
        member: &SetMember,
    ) -> Result<Parts> {
        let mut page = self.read(txn, at)?;
        let changed = match &mut page {
            Page::Leaf(leaf) => {
                let position = self.position_in_leaf(txn, leaf, score, member)?;
                leaf.insert(position, score, &member.handle);
                true
            }
            Page::Branch(branch) => {
                let position = self.position_in_branch(txn, branch, score, member)?;
                let parts = self.insert_under(txn, branch.child(position), score, member)?;
                branch.replace(position, parts)
            }
        };
        self.write_if(changed, txn, Child { len: at.len + 1, ..at }, page)
    }

    fn remove_under(&mut self, txn: &mut Txn, at: Child, target: Target) -> Result<Removal> {
        let mut page = self.read(txn, at)?;
        let (entries, changed) = match &mut page {
            Page::Leaf(leaf) => {
                let positions = match target {
                    Target::Ranks { rank, limit } => {
                        rank as usize..at.len.min(rank + limit) as usize
                    }
                    Target::Member(score, member) => {
                        let position = self.position_in_leaf(txn, leaf, score, member)?;
                        if leaf.get(position)?.handle != member.handle {
                            return Err(malformed());
                        }
                        position..position + 1
                    }
                };
                let entries = leaf.entries(positions.clone())?;
                leaf.remove(positions);
                (entries, true)
            }
            Page::Branch(branch) => {
                let (position, target) = match target {
                    Target::Ranks { rank, limit } => {
                        let (position, rank) = branch.locate(rank)?;
                        (position, Target::Ranks { rank, limit })
                    }
                    Target::Member(score, member) => {
                        (self.position_in_branch(txn, branch, score, member)?, target)
                    }
                };
                let below = self.remove_under(txn, branch.child(position), target)?;
                let replaced = branch.replace(position, below.parts);
                let joined = below.is_sparse && self.join_to_neighbour(txn, branch, position)?;
                (below.entries, replaced || joined)
            }
        };
        let (at, is_sparse) =
            (Child { len: at.len - entries.len() as u64, ..at }, page.is_sparse());
        Ok(Removal { entries, is_sparse, parts: self.write_if(changed, txn, at, page)? })
    }

    /// Returns whether either neighbour had room.
    fn join_to_neighbour(
        &mut self,
        txn: &mut Txn,
        branch: &mut Branch,
        position: usize,
    ) -> Result<bool> {
        for second in position.max(1)..branch.child_count().min(position + 2) {
            let (left, right) = (branch.child(second - 1), branch.child(second));
            let fence = branch.owned_fence(second)?;
            if let Some(page) = self.read(txn, left)?.join(fence, self.read(txn, right)?)? {
                txn.delete(&self.layout.page(right.number));
                branch.remove(second);
                branch.replace(second - 1, self.write(txn, left, page)?);
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Adds levels until one page is above all of `parts`.
    fn set_root(&mut self, txn: &mut Txn, mut parts: Parts) -> Result<()> {
        while !parts.others.is_empty() {
            let root = Child { number: self.next_page_number(), ..self.root() };
            parts.others.insert(0, (Fence::default(), parts.first));
            parts = self.write(txn, root, Page::Branch(Branch::new(parts.others)))?;
        }
        self.header.len = parts.first.len;
        self.header.root = if parts.first.len == 0 { INLINE } else { parts.first.number };
        Ok(())
    }

    /// `at` has the page's new count.
    fn write_if(&mut self, changed: bool, txn: &mut Txn, at: Child, page: Page) -> Result<Parts> {
        if changed {
            self.write(txn, at, page)
        } else {
            Ok(Parts { first: at, others: Vec::new() })
        }
    }

    /// Stores `page` in the place of `at`.
    fn write(&mut self, txn: &mut Txn, mut at: Child, mut page: Page) -> Result<Parts> {
        if at.number == INLINE && page.is_oversized() {
            self.header.inline_page = Bytes::new();
            at.number = self.next_page_number();
        }
        if let Some((fence, upper_half)) = page.split()? {
            let right = Child { number: self.next_page_number(), len: upper_half.len() };
            let mut parts = self.write(txn, at, page)?;
            let upper = self.write(txn, right, upper_half)?;
            parts.others.push((fence, upper.first));
            parts.others.extend(upper.others);
            return Ok(parts);
        }
        at.len = page.len();
        match (at.number, at.len) {
            (INLINE, _) => self.header.inline_page = page.encode(),
            (number, 0) => txn.delete(&self.layout.page(number)),
            (number, _) => txn.put(&self.layout.page(number), page.encode()),
        }
        Ok(Parts { first: at, others: Vec::new() })
    }

    fn next_page_number(&mut self) -> u64 {
        self.header.last_page += 1;
        self.header.last_page
    }
}
