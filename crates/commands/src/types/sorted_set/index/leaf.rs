//! A leaf of the index. It stays encoded, since a command uses few of its entries.

use std::ops::Range;

use bytes::Bytes;
use store::{Result, varint};

use crate::types::member::Handle;
use crate::types::sorted_set::score::Score;

/// The first byte of a leaf's page.
pub const LEAF: u8 = 0;

const MIN_ENTRY_BYTES: usize = Score::STORED_BYTES + 1;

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
    bounds: Vec<u32>,
}

impl Leaf {
    pub fn new(entries: impl IntoIterator<Item = Entry>) -> Self {
        let (mut page, mut bounds) = (vec![LEAF], vec![1]);
        for Entry { score, handle } in entries {
            page.extend(score.to_stored());
            varint::put_bytes(&mut page, handle.as_stored());
            bounds.push(page.len() as u32);
        }
        Self { page: page.into(), bounds }
    }

    /// `page` must begin with [`LEAF`].
    pub fn decode(page: Bytes) -> Result<Self> {
        let mut rest = &page[1..];
        let mut bounds = Vec::with_capacity(page.len() / MIN_ENTRY_BYTES + 1);
        bounds.push(1);
        while !rest.is_empty() {
            // If the score is cut off, so is the handle.
            rest = rest.get(Score::STORED_BYTES..).unwrap_or_default();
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

    pub fn score(&self, position: usize) -> Result<Score> {
        Score::take_stored(&mut self.bytes_from(position))
    }

    pub fn get(&self, position: usize) -> Result<Entry> {
        let mut rest = self.bytes_from(position);
        let score = Score::take_stored(&mut rest)?;
        let handle = Handle::from_stored(self.page.slice_ref(varint::take_bytes(&mut rest)?))?;
        Ok(Entry { score, handle })
    }

    pub fn entries(&self, positions: Range<usize>) -> Result<Vec<Entry>> {
        positions.map(|position| self.get(position)).collect()
    }

    pub fn insert(&mut self, position: usize, score: Score, handle: &Handle) {
        let (start, handle) = (self.bounds[position], handle.as_stored());
        let (before, after) = self.page.split_at(start as usize);
        let mut page = Vec::with_capacity(self.page.len() + MIN_ENTRY_BYTES + handle.len());
        page.extend_from_slice(before);
        page.extend(score.to_stored());
        varint::put_bytes(&mut page, handle);
        let added = page.len() as u32 - start;
        page.extend_from_slice(after);
        self.bounds.insert(position, start);
        self.bounds[position + 1..].iter_mut().for_each(|bound| *bound += added);
        self.page = page.into();
    }

    pub fn append(&mut self, other: &Self) {
        *self = Self::joined(&[(self, 0..self.len()), (other, 0..other.len())]);
    }

    pub fn remove(&mut self, positions: Range<usize>) {
        *self = Self::joined(&[(self, 0..positions.start), (self, positions.end..self.len())]);
    }

    pub fn split_off(&mut self, position: usize) -> Self {
        let upper = Self::joined(&[(self, position..self.len())]);
        self.remove(position..self.len());
        upper
    }

    fn bytes_from(&self, position: usize) -> &[u8] {
        self.bounds.get(position).map_or(&[], |start| &self.page[*start as usize..])
    }

    fn joined(parts: &[(&Self, Range<usize>)]) -> Self {
        let bytes_of = |(leaf, positions): &(&Self, Range<usize>)| {
            leaf.bounds[positions.start] as usize..leaf.bounds[positions.end] as usize
        };
        let mut page =
            Vec::with_capacity(1 + parts.iter().map(|it| bytes_of(it).len()).sum::<usize>());
        let mut bounds = Vec::with_capacity(1 + parts.iter().map(|it| it.1.len()).sum::<usize>());
        bounds.push(1);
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
