//! A branch of the index. Its fences stay encoded, since a command uses few of them.

use std::ops::Range;

use bytes::Bytes;
use store::{Error, Result, varint};

use super::leaf::Entry;
use crate::types::member::PREFIX_BYTES;
use crate::types::sorted_set::score::Score;

/// The first byte of a branch's page.
pub const BRANCH: u8 = 1;

/// About what a child's page number and count take.
const CHILD_NUMBER_BYTES: usize = 6;
/// A fence with no prefix is the shortest.
const MIN_CHILD_BYTES: usize = Score::STORED_BYTES + 3;

/// Divides two neighbouring pages: those on its right are at least this score and prefix.
#[derive(Clone, Debug, Default)]
pub struct Fence {
    pub score: Score,
    pub prefix: Bytes,
}

impl Fence {
    /// The shortest fence between two entries.
    pub fn between(left: &Entry, right: &Entry) -> Self {
        let prefix = right.handle.prefix();
        let shared = left.handle.prefix().iter().zip(prefix).take_while(|(a, b)| a == b).count();
        let len = if left.score == right.score { prefix.len().min(shared + 1) } else { 0 };
        Self { score: right.score, prefix: Bytes::copy_from_slice(&prefix[..len]) }
    }

    /// Whether members that begin with a fence's `prefix` may lie on both sides of the fence.
    pub fn is_cut_short(prefix: &[u8]) -> bool {
        prefix.len() == PREFIX_BYTES
    }
}

/// A page, as the branch above it knows it.
#[derive(Clone, Copy, Debug)]
pub struct Child {
    pub number: u64,
    /// How many entries are under it.
    pub len: u64,
}

#[derive(Clone, Debug)]
struct Link {
    /// Where the fence before the child is in [`Branch::fences`]. The first child's is ignored, so
    /// that every entry belongs in some child.
    fence: Range<u32>,
    child: Child,
}

#[derive(Debug)]
pub struct Branch {
    /// The stored page, followed by the fences that have been added since.
    fences: Bytes,
    links: Vec<Link>,
    /// The child that changed last. Its count is not stored, but is the branch's count less those
    /// of the other children. So while changes go to one place, as a queue's do, no branch is
    /// rewritten.
    hot: usize,
}

impl Branch {
    pub fn new(children: Vec<(Fence, Child)>) -> Self {
        let mut branch = Self { fences: Bytes::new(), links: Vec::new(), hot: 0 };
        branch.insert(0, children);
        branch
    }

    /// `page` must begin with [`BRANCH`], and `len` is how many entries are under it.
    pub fn decode(page: Bytes, mut len: u64) -> Result<Self> {
        let mut rest = &page[1..];
        let hot = varint::take(&mut rest)? as usize;
        let mut links = Vec::with_capacity(rest.len() / MIN_CHILD_BYTES + 1);
        while !rest.is_empty() {
            let start = page.len() - rest.len();
            rest = rest.get(Score::STORED_BYTES..).ok_or_else(malformed)?;
            varint::take_bytes(&mut rest)?;
            let fence = start as u32..(page.len() - rest.len()) as u32;
            let number = varint::take(&mut rest)?;
            let under = if links.len() == hot { 0 } else { varint::take(&mut rest)? };
            len = len.checked_sub(under).ok_or_else(malformed)?;
            links.push(Link { fence, child: Child { number, len: under } });
        }
        links.get_mut(hot).ok_or_else(malformed)?.child.len = len;
        Ok(Self { fences: page, links, hot })
    }

    pub fn encode(&self) -> Bytes {
        let mut page = Vec::with_capacity(self.size() + 2);
        let hot = self.hot.min(self.links.len().saturating_sub(1));
        page.push(BRANCH);
        varint::put(&mut page, hot as u64);
        for (position, link) in self.links.iter().enumerate() {
            page.extend_from_slice(self.encoded_fence(link));
            varint::put(&mut page, link.child.number);
            if position != hot {
                varint::put(&mut page, link.child.len);
            }
        }
        page.into()
    }

    pub fn child_count(&self) -> usize {
        self.links.len()
    }

    pub fn children(&self) -> impl Iterator<Item = Child> {
        self.links.iter().map(|link| link.child)
    }

    /// The child at a position that exists.
    pub fn child(&self, position: usize) -> Child {
        self.links[position].child
    }

    /// The score and the prefix of the fence before a child.
    pub fn fence(&self, position: usize) -> Result<(Score, &[u8])> {
        let mut encoded = self.encoded_fence(&self.links[position]);
        Ok((Score::take_stored(&mut encoded)?, varint::take_bytes(&mut encoded)?))
    }

    /// About how many bytes it takes.
    pub fn size(&self) -> usize {
        self.links.iter().map(|link| link.fence.len() + CHILD_NUMBER_BYTES).sum()
    }

    /// Each child with the ranks under it, counted from the start of the branch.
    pub fn spans(&self) -> impl Iterator<Item = (Child, Range<u64>)> {
        self.children().scan(0, |end, child| {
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

    /// Puts `parts` in the place of a child. Returns whether the branch must be rewritten.
    pub fn replace(&mut self, position: usize, parts: Parts) -> bool {
        let is_same_shape = parts.first.len > 0 && parts.others.is_empty();
        self.links[position].child = parts.first;
        self.insert(position + 1, parts.others);
        if parts.first.len == 0 {
            self.remove(position);
        }
        std::mem::replace(&mut self.hot, position) != position || !is_same_shape
    }

    pub fn remove(&mut self, position: usize) {
        self.links.remove(position);
    }

    /// Takes off the children from `position` on, and returns them with the fence before them.
    pub fn split_off(&mut self, position: usize) -> Result<(Fence, Self)> {
        let fence = self.owned_fence(position)?;
        let links = self.links.split_off(position);
        Ok((fence, Self { fences: self.fences.clone(), links, hot: 0 }))
    }

    /// Adds the children of the neighbour that lies after `fence`.
    pub fn append(&mut self, fence: Fence, right: &Self) -> Result<()> {
        let mut children = vec![(fence, right.child(0))];
        for position in 1..right.links.len() {
            children.push((right.owned_fence(position)?, right.child(position)));
        }
        self.insert(self.links.len(), children);
        Ok(())
    }

    pub fn owned_fence(&self, position: usize) -> Result<Fence> {
        let (score, prefix) = self.fence(position)?;
        Ok(Fence { score, prefix: self.fences.slice_ref(prefix) })
    }

    fn insert(&mut self, position: usize, children: Vec<(Fence, Child)>) {
        if children.is_empty() {
            return;
        }
        let mut fences = self.fences.to_vec();
        let link = |(fence, child): (Fence, Child)| {
            let start = fences.len() as u32;
            fences.extend(fence.score.to_stored());
            varint::put_bytes(&mut fences, &fence.prefix);
            Link { fence: start..fences.len() as u32, child }
        };
        self.links.splice(position..position, children.into_iter().map(link));
        self.fences = fences.into();
    }

    fn encoded_fence(&self, link: &Link) -> &[u8] {
        &self.fences[link.fence.start as usize..link.fence.end as usize]
    }
}

/// What a page has become after a change.
#[derive(Debug)]
pub struct Parts {
    /// It has no entries if the page is gone.
    pub first: Child,
    /// What was split off it.
    pub others: Vec<(Fence, Child)>,
}

#[cold]
pub fn malformed() -> Error {
    Error::inconsistent("a page of a sorted set is missing or malformed")
}
