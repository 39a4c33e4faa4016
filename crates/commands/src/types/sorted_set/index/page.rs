//! One page of the index, in memory.

use bytes::Bytes;
use store::Result;

use super::branch::{BRANCH, Branch, Fence, malformed};
use super::leaf::{LEAF, Leaf};

/// A change rewrites a leaf and perhaps the branches above it, and they all travel through the log.
const MAX_LEAF_BYTES: usize = 1024;
const MAX_BRANCH_BYTES: usize = 512;

#[derive(Debug)]
pub enum Page {
    Leaf(Leaf),
    Branch(Branch),
}

impl Page {
    /// `len` is how many entries are under the page.
    pub fn decode(bytes: Bytes, len: u64) -> Result<Self> {
        match bytes.first() {
            Some(&LEAF) => Some(Leaf::decode(bytes)?)
                .filter(|leaf| leaf.len() as u64 == len)
                .map(Self::Leaf)
                .ok_or_else(malformed),
            Some(&BRANCH) => Branch::decode(bytes, len).map(Self::Branch),
            _ => Err(malformed()),
        }
    }

    pub fn encode(self) -> Bytes {
        match self {
            Self::Leaf(leaf) => leaf.encode(),
            Self::Branch(branch) => branch.encode(),
        }
    }

    /// How many entries are under it.
    pub fn len(&self) -> u64 {
        match self {
            Self::Leaf(leaf) => leaf.len() as u64,
            Self::Branch(branch) => branch.children().map(|child| child.len).sum(),
        }
    }

    pub fn is_oversized(&self) -> bool {
        self.size() > self.max_size()
    }

    /// Whether it is worth trying to join it to a neighbour.
    pub fn is_sparse(&self) -> bool {
        (1..self.max_size() / 4).contains(&self.size())
    }

    /// Takes the upper half of a page that is too large. Handles and fences are short, so each
    /// half has several.
    pub fn split(&mut self) -> Result<Option<(Fence, Self)>> {
        if !self.is_oversized() {
            return Ok(None);
        }
        Ok(Some(match self {
            Self::Leaf(leaf) => {
                let middle = leaf.len() / 2;
                let fence =
                    Fence::between(&leaf.get(middle.saturating_sub(1))?, &leaf.get(middle)?);
                (fence, Self::Leaf(leaf.split_off(middle)))
            }
            Self::Branch(branch) => {
                let middle = branch.child_count() / 2;
                let (fence, upper) = branch.split_off(middle)?;
                (fence, Self::Branch(upper))
            }
        }))
    }

    /// One page with the contents of two neighbours, if it would not soon be split again.
    pub fn join(mut self, fence: Fence, right: Self) -> Result<Option<Self>> {
        if self.size() + right.size() > self.max_size() / 4 * 3 {
            return Ok(None);
        }
        match (&mut self, right) {
            (Self::Leaf(leaf), Self::Leaf(more)) => leaf.append(&more),
            (Self::Branch(branch), Self::Branch(right)) => branch.append(fence, &right)?,
            _ => return Err(malformed()),
        }
        Ok(Some(self))
    }

    /// About how many bytes it takes.
    fn size(&self) -> usize {
        match self {
            Self::Leaf(leaf) => leaf.size(),
            Self::Branch(branch) => branch.size(),
        }
    }

    fn max_size(&self) -> usize {
        match self {
            Self::Leaf(_) => MAX_LEAF_BYTES,
            Self::Branch(_) => MAX_BRANCH_BYTES,
        }
    }
}
