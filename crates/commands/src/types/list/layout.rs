//! How a list is stored. Changing any of this changes the data format.
//!
//! Neighbouring elements share a *chunk*, and an element too large for that has one to itself. A
//! *page* lists chunks, or lower pages. Either is known by a [`Part`], which also counts the
//! elements under it, and the header holds a short row of parts called the *spine*.
//!
//! ```text
//! header               the spine, and the last number given out at each height
//! elements 0 number    a chunk: elements from left to right, each after its length,
//!                      and then, unless all arrived in one second, each one's seconds after `arrived`
//! elements h number    a page of height h: the parts of height h - 1 under it, from left to right
//! ```
//!
//! Every record is reached by a point read, so what a list once held costs nothing. Numbers are
//! never reused and say nothing about order, so an element can go between any two.

use super::end::End;

/// A push or an edit rewrites a chunk, which then travels through the log. A search reads one
/// chunk at a time. These sizes balance the two.
const MAX_CHUNK_BYTES: u64 = 2048;
const MAX_CHUNK_ELEMENTS: u64 = 128;
pub(super) const MAX_PAGE_PARTS: usize = 64;

#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct Header {
    pub(super) spine: Vec<Part>,
    /// By height.
    pub(super) last_numbers: Vec<u64>,
}

/// A stretch of a list: a chunk, or a page with all that is under it. No stored part is empty.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) struct Part {
    /// Zero for a chunk.
    pub(super) height: u32,
    pub(super) number: u64,
    /// How many of the list's elements it holds.
    pub(super) len: u64,
    /// How many elements at the start of a chunk's record have been removed from the list. The next
    /// `len` are live, and any after those have been removed too. So a pop need not rewrite its
    /// chunk.
    pub(super) skipped: u64,
    /// The bytes of the elements in a chunk's record, or the parts in a page's.
    pub(super) size: u64,
    /// No element under it arrived before this. The earliest may have been removed since.
    pub(super) arrived: Second,
}

/// A Unix time. Zero stands for an unknown time, which is that of all that format 2 has written.
pub(super) type Second = u64;

impl Part {
    pub(super) fn is_chunk(&self) -> bool {
        self.height == 0
    }

    /// Leaves out `count` of a chunk's elements, at one end.
    pub(super) fn narrow(&mut self, end: End, count: u64) {
        self.len -= count;
        if end == End::Left {
            self.skipped += count;
        }
    }

    /// How many of `elements`, from the first on, could join this chunk.
    pub(super) fn room_for(&self, elements: &[&[u8]]) -> usize {
        let mut size = self.size;
        let fits = |element: &&&[u8]| {
            size += stored_size(element);
            size <= MAX_CHUNK_BYTES
        };
        let places = MAX_CHUNK_ELEMENTS.saturating_sub(self.len) as usize;
        elements.iter().take(places).take_while(fits).count()
    }

    /// False if this chunk's size shows that it cannot hold `element`. A search can then skip large
    /// chunks without reading them.
    pub(super) fn may_hold(&self, element: &[u8]) -> bool {
        let size = stored_size(element);
        size == self.size || (size < self.size && self.size <= MAX_CHUNK_BYTES)
    }

    pub(super) fn is_one_large_element(&self) -> bool {
        self.is_chunk() && self.size > MAX_CHUNK_BYTES
    }

    /// Whether this is a page that could take `part`.
    pub(super) fn can_take(&self, part: &Part) -> bool {
        self.height == part.height + 1 && self.size < MAX_PAGE_PARTS as u64
    }
}

/// How many elements `parts` hold.
pub(super) fn total_len(parts: &[Part]) -> u64 {
    parts.iter().map(|part| part.len).sum()
}

/// The bytes that an element takes in a chunk.
pub(super) fn stored_size(element: &[u8]) -> u64 {
    (prost::length_delimiter_len(element.len()) + element.len()) as u64
}
