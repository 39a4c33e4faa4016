//! Changes between the ends of a list. Each rewrites the chunks that it touches, and the pages
//! above them.
//!
//! Chunks and pages are split when they overflow and freed when they empty, but never merged. At
//! worst each element has a chunk to itself, so costs follow what a list holds, not what it held.

use smallvec::SmallVec;
use store::Txn;

use super::elements::List;
use super::end::End;
use super::layout::{MAX_PAGE_PARTS, Part, Second};
use super::records::{Arrivals, Elements, Records};
use crate::command::check_effects;
use crate::error::Result;

/// Where a new element goes, relative to the element at some index.
#[derive(Clone, Copy)]
pub(super) enum Placement {
    Instead,
    Beside(End),
}

impl List<'_> {
    /// Puts `element` at or beside `index`, which must be in the list.
    pub(super) fn place(
        &mut self,
        txn: &mut Txn,
        index: u64,
        placement: Placement,
        element: &[u8],
    ) -> Result<()> {
        let mut placing = Placing { records: &mut self.records, placement, element, now: self.now };
        placing.under(txn, &mut self.spine, index)?;
        self.restore_spine(txn)
    }

    /// Removes the `limit` copies of `element` that are nearest to an end, and counts them.
    pub(super) fn remove(
        &mut self,
        txn: &mut Txn,
        element: &[u8],
        from: End,
        limit: u64,
    ) -> Result<u64> {
        let mut removal = Removal { records: &self.records, element, from, wanted: limit };
        removal.under(txn, &mut self.spine)?;
        let removed = limit - removal.wanted;
        self.restore_spine(txn)?;
        Ok(removed)
    }
}

struct Placing<'a> {
    records: &'a mut Records,
    placement: Placement,
    element: &'a [u8],
    now: Second,
}

impl Placing<'_> {
    fn under(&mut self, txn: &mut Txn, parts: &mut Vec<Part>, mut index: u64) -> Result<()> {
        let mut at = 0;
        while index >= parts[at].len {
            index -= parts[at].len;
            at += 1;
        }
        let part = parts[at];
        let replacements = if part.is_chunk() {
            self.in_chunk(txn, part, index as usize)?
        } else {
            let mut children = self.records.read_page(txn, &part)?;
            self.under(txn, &mut children, index)?;
            self.write_pages(txn, part, children)
        };
        parts.splice(at..=at, replacements);
        Ok(())
    }

    fn in_chunk(&mut self, txn: &mut Txn, chunk: Part, index: usize) -> Result<Vec<Part>> {
        // A lone element may be huge, so it is neither read nor written again.
        match self.placement {
            Placement::Instead if chunk.len == 1 => {
                return Ok(self.write_chunks(txn, chunk, &[self.element], &[self.now]));
            }
            Placement::Beside(side) if chunk.len == 1 && chunk.room_for(&[self.element]) == 0 => {
                let neighbour = self.records.new_part(0);
                let mut chunks = self.write_chunks(txn, neighbour, &[self.element], &[self.now]);
                side.opposite().push(&mut chunks, chunk);
                return Ok(chunks);
            }
            _ => {}
        }
        let stored = self.records.read_chunk(txn, &chunk)?;
        let (mut elements, mut arrivals) = (stored.elements()?, stored.arrivals()?);
        match self.placement {
            Placement::Instead => (elements[index], arrivals[index]) = (self.element, self.now),
            Placement::Beside(side) => {
                let index = index + usize::from(side == End::Right);
                elements.insert(index, self.element);
                arrivals.insert(index, self.now);
            }
        }
        Ok(self.write_chunks(txn, chunk, &elements, &arrivals))
    }

    /// Stores `elements` in `chunk`, and in new ones if need be. Halving leaves each some room,
    /// so that the next insert does not split it again.
    fn write_chunks(
        &mut self,
        txn: &mut Txn,
        mut chunk: Part,
        elements: &[&[u8]],
        arrivals: &[Second],
    ) -> Vec<Part> {
        if elements.len() <= Part::default().room_for(elements).max(1) {
            self.records.write_chunk(txn, &mut chunk, elements, arrivals);
            return vec![chunk];
        }
        let (half, new) = (elements.len() / 2, self.records.new_part(0));
        let left = self.write_chunks(txn, chunk, &elements[..half], &arrivals[..half]);
        [left, self.write_chunks(txn, new, &elements[half..], &arrivals[half..])].concat()
    }

    /// As [`Self::write_chunks`], for a page.
    fn write_pages(&mut self, txn: &mut Txn, mut page: Part, mut parts: Vec<Part>) -> Vec<Part> {
        if parts.len() <= MAX_PAGE_PARTS {
            self.records.write_page(txn, &mut page, parts);
            return vec![page];
        }
        let (right, new) = (parts.split_off(parts.len() / 2), self.records.new_part(page.height));
        [self.write_pages(txn, page, parts), self.write_pages(txn, new, right)].concat()
    }
}

struct Removal<'a> {
    records: &'a Records,
    element: &'a [u8],
    from: End,
    /// How many more copies may be removed.
    wanted: u64,
}

impl Removal<'_> {
    fn under(&mut self, txn: &mut Txn, parts: &mut Vec<Part>) -> Result<()> {
        for part in self.from.inwards(&mut *parts) {
            if self.wanted == 0 {
                break;
            } else if !part.is_chunk() {
                self.in_page(txn, part)?;
            } else if part.may_hold(self.element) {
                self.in_chunk(txn, part)?;
            }
        }
        parts.retain(|part| part.len > 0);
        Ok(())
    }

    fn in_page(&mut self, txn: &mut Txn, page: &mut Part) -> Result<()> {
        let (mut children, wanted_before) = (self.records.read_page(txn, page)?, self.wanted);
        self.under(txn, &mut children)?;
        if self.wanted < wanted_before {
            self.records.write_page(txn, page, children);
        }
        check_effects(txn)
    }

    fn in_chunk(&mut self, txn: &mut Txn, chunk: &mut Part) -> Result<()> {
        let stored = self.records.read_chunk(txn, chunk)?;
        let elements = stored.elements()?;
        if !elements.contains(&self.element) {
            return Ok(());
        }
        let arrivals = stored.arrivals()?;
        let stays = |index: &usize| {
            let goes = self.wanted > 0 && elements[*index] == self.element;
            self.wanted -= u64::from(goes);
            !goes
        };
        let mut kept: SmallVec<[usize; 32]> =
            self.from.inwards(0..elements.len()).filter(stays).collect();
        kept.sort_unstable();
        // Jobs tend to finish in order, and removing those at a chunk's edge needs no rewrite.
        let removed = elements.len() - kept.len();
        if kept.last().is_some_and(|last| last + 1 == kept.len()) {
            chunk.narrow(End::Right, removed as u64);
        } else if kept.first() == Some(&removed) {
            chunk.narrow(End::Left, removed as u64);
        } else {
            let (elements, arrivals): (Elements, Arrivals) =
                kept.into_iter().map(|index| (elements[index], arrivals[index])).unzip();
            self.records.write_chunk(txn, chunk, &elements, &arrivals);
        }
        Ok(())
    }
}
