//! A leaf of the index. It stays encoded, since a command uses few of its entries.

use std::ops::Range;

use bytes::Bytes;
use smallvec::SmallVec;
use store::{Result, varint};

use crate::types::member::Handle;
use crate::types::sorted_set::score::Score;

/// The first byte of a leaf's page.
pub const LEAF: u8 = 0;

/// A member as the index holds it.
#[derive(Clone, Debug)]
pub struct Entry {
    pub score: Score,
    pub handle: Handle,
}

#[derive(Debug)]
pub struct Leaf {
    page: Bytes,
    /// Where each entry begins, and then where the page ends.
    bounds: Bounds,
}

type Bounds = SmallVec<[u32; 64]>;

impl Leaf {
    pub fn new(entries: impl IntoIterator<Item = Entry>) -> Self {
        let (mut page, mut bounds) = (vec![LEAF], Bounds::from_slice(&[1]));
        for Entry { score, handle } in entries {
            page.extend(score.to_stored());
            varint::put_bytes(&mut page, handle.as_stored());
            bounds.push(page.len() as u32);
        }
        Self { page: page.into(), bounds }
    }

    /// `page` must begin with [`LEAF`].
    pub fn decode(page: Bytes) -> Result<Self> {
        let (mut rest, mut bounds) = (&page[1..], Bounds::from_slice(&[1]));
        while !rest.is_empty() {
            Score::take_stored(&mut rest)?;
            varint::take_bytes(&mut rest)?;
            bounds.push((page.len() - rest.len()) as u32);
        }
        Ok(Self { page, bounds })
    }

    pub fn encode(self) -> Bytes {
        self.page
    }

    pub fn len(&self) -> usize {
        self.bounds.len() - 1
    }

    /// The bytes that its entries take.
    pub fn size(&self) -> usize {
        self.page.len() - 1
    }

    pub fn get(&self, position: usize) -> Result<Entry> {
        let start = self.bounds.get(position).map_or(self.page.len(), |start| *start as usize);
        let mut rest = &self.page[start..];
        let score = Score::take_stored(&mut rest)?;
        let handle = Handle::from_stored(self.page.slice_ref(varint::take_bytes(&mut rest)?))?;
        Ok(Entry { score, handle })
    }

    pub fn entries(&self, positions: Range<usize>) -> Result<Vec<Entry>> {
        positions.map(|position| self.get(position)).collect()
    }

    /// Puts the entries of `other` in the place of those at `positions`.
    pub fn splice(&mut self, positions: Range<usize>, other: &Self) {
        let after = positions.end..self.len();
        *self = Self::joined(&[(self, 0..positions.start), (other, 0..other.len()), (self, after)]);
    }

    pub fn remove(&mut self, positions: Range<usize>) {
        *self = Self::joined(&[(self, 0..positions.start), (self, positions.end..self.len())]);
    }

    pub fn split_off(&mut self, position: usize) -> Self {
        let upper = Self::joined(&[(self, position..self.len())]);
        self.remove(position..self.len());
        upper
    }

    fn joined(parts: &[(&Self, Range<usize>)]) -> Self {
        let bytes_of = |(leaf, positions): &(&Self, Range<usize>)| {
            leaf.bounds[positions.start] as usize..leaf.bounds[positions.end] as usize
        };
        let mut page =
            Vec::with_capacity(1 + parts.iter().map(|it| bytes_of(it).len()).sum::<usize>());
        let mut bounds = Bounds::from_slice(&[1]);
        page.push(LEAF);
        for part @ (leaf, positions) in parts {
            let (from, to) = (leaf.bounds[positions.start], page.len() as u32);
            let ends = &leaf.bounds[positions.start + 1..=positions.end];
            bounds.extend(ends.iter().map(|end| end - from + to));
            page.extend_from_slice(&leaf.page[bytes_of(part)]);
        }
        Self { page: page.into(), bounds }
    }
}
