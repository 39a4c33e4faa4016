//! One page of the index, in memory.

use std::ops::Range;

use bytes::Bytes;
use store::{Error, Result, varint};

use super::leaf::{Entry, LEAF, Leaf};
use crate::types::member::PREFIX_BYTES;
use crate::types::sorted_set::score::Score;

const BRANCH: u8 = 1;

/// A change rewrites a leaf and perhaps the branches above it, and they all travel through the log.
const MAX_LEAF_BYTES: usize = 1024;
const MAX_BRANCH_BYTES: usize = 512;
/// About what a child's page number and count take.
const CHILD_NUMBER_BYTES: usize = 6;

/// Divides two neighbouring pages: those on its right are at least this score and prefix.
#[derive(Clone, Debug, Default)]
pub struct Fence {
    pub score: Score,
    pub prefix: Bytes,
}

impl Fence {
    /// The shortest fence between two entries.
    fn between(left: &Entry, right: &Entry) -> Self {
        let prefix = right.handle.prefix();
        let shared = left.handle.prefix().iter().zip(prefix).take_while(|(a, b)| a == b).count();
        let len = if left.score == right.score { prefix.len().min(shared + 1) } else { 0 };
        Self { score: right.score, prefix: Bytes::copy_from_slice(&prefix[..len]) }
    }

    /// Whether members that begin with the fence's prefix may lie on both sides of the fence.
    pub fn is_cut_short(&self) -> bool {
        self.prefix.len() == PREFIX_BYTES
    }
}

/// A page, as the branch above it knows it.
#[derive(Clone, Debug)]
pub struct Child {
    /// It is ignored for a branch's first child, so that every entry belongs in some child.
    pub fence: Fence,
    pub number: u64,
    /// How many entries are under it.
    pub len: u64,
}

#[derive(Debug)]
pub struct Branch {
    pub children: Vec<Child>,
    /// The child that changed last. Its count is not stored, but is the branch's count less those
    /// of the other children. So while changes go to one place, as a queue's do, no branch is
    /// rewritten.
    hot: usize,
}

impl Branch {
    pub fn new(children: Vec<Child>) -> Self {
        Self { children, hot: 0 }
    }

    /// Each child with the ranks under it, counted from the start of the branch.
    pub fn spans(&self) -> impl Iterator<Item = (&Child, Range<u64>)> {
        self.children.iter().scan(0, |end, child| {
            *end += child.len;
            Some((child, *end - child.len..*end))
        })
    }

    /// The position of the child that holds `rank`, and the rank within that child.
    pub fn locate(&self, rank: u64) -> Result<(usize, u64)> {
        let mut spans = self.spans().map(|(_, span)| span).enumerate();
        let (position, span) =
            spans.find(|(_, span)| span.contains(&rank)).ok_or_else(malformed)?;
        Ok((position, rank - span.start))
    }

    /// Puts `parts` in the place of some children. Returns whether the branch must be rewritten.
    pub fn replace(&mut self, positions: Range<usize>, parts: Vec<Child>) -> bool {
        let only_hot_count = parts.len() == 1 && positions == (self.hot..self.hot + 1);
        self.hot = positions.start;
        self.children.splice(positions, parts);
        !only_hot_count
    }
}

#[derive(Debug)]
#[expect(clippy::large_enum_variant, reason = "a page lives only on the stack")]
pub enum Page {
    Leaf(Leaf),
    Branch(Branch),
}

impl Page {
    /// `len` is how many entries are under the page.
    pub fn decode(bytes: Bytes, len: u64) -> Result<Self> {
        let (&kind, mut input) = bytes.split_first().ok_or_else(malformed)?;
        let page = match kind {
            LEAF => Self::Leaf(Leaf::decode(bytes)?),
            BRANCH => {
                let hot = varint::take(&mut input)? as usize;
                Self::Branch(decode_children(&bytes, input, hot, len)?)
            }
            _ => return Err(malformed()),
        };
        if page.len() == len { Ok(page) } else { Err(malformed()) }
    }

    pub fn encode(self) -> Bytes {
        let capacity = self.size() + 2;
        let Branch { children, hot } = match self {
            Self::Leaf(leaf) => return leaf.encode(),
            Self::Branch(branch) => branch,
        };
        let (mut bytes, hot) =
            (Vec::with_capacity(capacity), hot.min(children.len().saturating_sub(1)));
        bytes.push(BRANCH);
        varint::put(&mut bytes, hot as u64);
        for (position, child) in children.iter().enumerate() {
            bytes.extend_from_slice(&child.fence.score.to_stored());
            varint::put_bytes(&mut bytes, &child.fence.prefix);
            varint::put(&mut bytes, child.number);
            if position != hot {
                varint::put(&mut bytes, child.len);
            }
        }
        bytes.into()
    }

    /// How many entries are under it.
    pub fn len(&self) -> u64 {
        match self {
            Self::Leaf(leaf) => leaf.len() as u64,
            Self::Branch(branch) => branch.children.iter().map(|child| child.len).sum(),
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
            Self::Branch(Branch { children, .. }) => {
                let upper = children.split_off(children.len() / 2);
                (upper[0].fence.clone(), Self::Branch(Branch::new(upper)))
            }
        }))
    }

    /// One page with the contents of two neighbours, if it would not soon be split again.
    pub fn join(mut self, fence: &Fence, right: Self) -> Result<Option<Self>> {
        if self.size() + right.size() > self.max_size() / 4 * 3 {
            return Ok(None);
        }
        match (&mut self, right) {
            (Self::Leaf(leaf), Self::Leaf(more)) => leaf.splice(leaf.len()..leaf.len(), &more),
            (Self::Branch(branch), Self::Branch(mut right)) => {
                right.children[0].fence = fence.clone();
                branch.children.extend(right.children);
            }
            _ => return Err(malformed()),
        }
        Ok(Some(self))
    }

    /// About how many bytes it takes.
    fn size(&self) -> usize {
        let item = |bytes: &Bytes| Score::STORED_BYTES + 1 + bytes.len();
        match self {
            Self::Leaf(leaf) => leaf.size(),
            Self::Branch(Branch { children, .. }) => {
                children.iter().map(|it| item(&it.fence.prefix) + CHILD_NUMBER_BYTES).sum()
            }
        }
    }

    fn max_size(&self) -> usize {
        match self {
            Self::Leaf(_) => MAX_LEAF_BYTES,
            Self::Branch(_) => MAX_BRANCH_BYTES,
        }
    }
}

fn decode_children(page: &Bytes, mut input: &[u8], hot: usize, mut left: u64) -> Result<Branch> {
    let mut children = Vec::with_capacity(36);
    while !input.is_empty() {
        let score = Score::take_stored(&mut input)?;
        let prefix = match varint::take_bytes(&mut input)? {
            [] => Bytes::new(),
            prefix => page.slice_ref(prefix),
        };
        let number = varint::take(&mut input)?;
        let len = if children.len() == hot { 0 } else { varint::take(&mut input)? };
        left = left.checked_sub(len).ok_or_else(malformed)?;
        children.push(Child { fence: Fence { score, prefix }, number, len });
    }
    children.get_mut(hot).ok_or_else(malformed)?.len = left;
    Ok(Branch { children, hot })
}

pub fn malformed() -> Error {
    Error::inconsistent("a page of a sorted set is missing or malformed")
}
