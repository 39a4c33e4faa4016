//! Adds entries to the index and removes them.
//!
//! A change goes down one path. On the way back, each page is replaced by its *parts*: none if it
//! was emptied, several if it was split. Sparse pages are joined, so the tree's depth follows how
//! many members the set has, not how many it once had.

use bytes::Bytes;
use store::{Result, Txn};

use super::leaf::{Entry, Leaf};
use super::page::{Branch, Child, Page};
use super::{INLINE, Index};
use crate::types::member::SetMember;
use crate::types::sorted_set::score::Score;

/// What a removal made of one page.
struct Removal {
    entries: Vec<Entry>,
    parts: Vec<Child>,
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

    /// Removes entries from `rank` on: at most `limit`, and no further than the end of a leaf.
    pub fn remove_some(&mut self, txn: &mut Txn, rank: u64, limit: u64) -> Result<Vec<Entry>> {
        let removal = self.remove_under(txn, self.root(), rank, limit)?;
        self.set_root(txn, removal.parts)?;
        while removal.is_sparse
            && let Page::Branch(root) = self.read(txn, &self.root())?
            && let [only_child] = root.children.as_slice()
        {
            txn.delete(&self.layout.page(self.header.root));
            self.header.root = only_child.number;
        }
        Ok(removal.entries)
    }

    fn insert_under(
        &mut self,
        txn: &mut Txn,
        at: Child,
        score: Score,
        member: &SetMember,
    ) -> Result<Vec<Child>> {
        let mut page = self.read(txn, &at)?;
        let changed = match &mut page {
            Page::Leaf(leaf) => {
                let position = self.position_in_leaf(txn, leaf, score, member)?;
                let entry = Entry { score, handle: member.handle.clone() };
                leaf.splice(position..position, &Leaf::new([entry]));
                true
            }
            Page::Branch(branch) => {
                let position = self.position_in_branch(txn, branch, score, member)?;
                let child = branch.children[position].clone();
                branch
                    .replace(position..position + 1, self.insert_under(txn, child, score, member)?)
            }
        };
        self.write_if(changed, txn, at, page)
    }

    fn remove_under(&mut self, txn: &mut Txn, at: Child, rank: u64, limit: u64) -> Result<Removal> {
        let mut page = self.read(txn, &at)?;
        let (entries, changed) = match &mut page {
            Page::Leaf(leaf) => {
                let positions = rank as usize..at.len.min(rank + limit) as usize;
                let entries = leaf.entries(positions.clone())?;
                leaf.remove(positions);
                (entries, true)
            }
            Page::Branch(branch) => {
                let (position, rank) = branch.locate(rank)?;
                let below =
                    self.remove_under(txn, branch.children[position].clone(), rank, limit)?;
                let replaced = branch.replace(position..position + 1, below.parts);
                let joined = below.is_sparse && self.join_to_neighbour(txn, branch, position)?;
                (below.entries, replaced || joined)
            }
        };
        let is_sparse = page.is_sparse();
        Ok(Removal { entries, is_sparse, parts: self.write_if(changed, txn, at, page)? })
    }

    /// Returns whether either neighbour had room.
    fn join_to_neighbour(
        &mut self,
        txn: &mut Txn,
        branch: &mut Branch,
        position: usize,
    ) -> Result<bool> {
        for first in position.saturating_sub(1)..=position {
            let Some([left, right]) = branch.children.get(first..first + 2) else { continue };
            if let Some(page) = self.read(txn, left)?.join(&right.fence, self.read(txn, right)?)? {
                txn.delete(&self.layout.page(right.number));
                let parts = self.write(txn, left.clone(), page)?;
                return Ok(branch.replace(first..first + 2, parts));
            }
        }
        Ok(false)
    }

    /// Adds levels until one page is above all of `parts`.
    fn set_root(&mut self, txn: &mut Txn, mut parts: Vec<Child>) -> Result<()> {
        while parts.len() > 1 {
            let root = Child { number: self.next_page_number(), ..self.root() };
            parts = self.write(txn, root, Page::Branch(Branch::new(parts)))?;
        }
        (self.header.root, self.header.len) =
            parts.first().map_or((INLINE, 0), |root| (root.number, root.len));
        Ok(())
    }

    fn write_if(
        &mut self,
        changed: bool,
        txn: &mut Txn,
        at: Child,
        page: Page,
    ) -> Result<Vec<Child>> {
        if changed { self.write(txn, at, page) } else { Ok(vec![Child { len: page.len(), ..at }]) }
    }

    /// Stores `page` in the place of `at`, and returns its parts.
    fn write(&mut self, txn: &mut Txn, mut at: Child, mut page: Page) -> Result<Vec<Child>> {
        if at.number == INLINE && page.is_oversized() {
            self.header.inline_page = Bytes::new();
            at.number = self.next_page_number();
        }
        if let Some((fence, upper_half)) = page.split()? {
            let right = Child { fence, number: self.next_page_number(), len: upper_half.len() };
            let mut parts = self.write(txn, at, page)?;
            parts.extend(self.write(txn, right, upper_half)?);
            return Ok(parts);
        }
        at.len = page.len();
        match (at.number, at.len) {
            (INLINE, _) => self.header.inline_page = page.encode(),
            (number, 0) => txn.delete(&self.layout.page(number)),
            (number, _) => txn.put(&self.layout.page(number), page.encode()),
        }
        Ok(if at.len == 0 { Vec::new() } else { vec![at] })
    }

    fn next_page_number(&mut self) -> u64 {
        self.header.last_page += 1;
        self.header.last_page
    }
}
