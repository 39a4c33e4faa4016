//! A list that has been opened: reading it anywhere, and changing it at its ends.

use std::mem;
use std::ops::{ControlFlow, Range};

use store::Txn;

use super::end::End;
use super::layout::{Header, Part, Second, total_len};
use super::records::{BulkDelete, Records};
use super::spine;
use crate::command::{Context, Events};
use crate::error::Result;
use crate::inconsistency::check_count;
use crate::keyspace::{self, Object};

/// Changes are stored only when it is saved.
pub(super) struct List<'k> {
    pub(super) object: Object<'k, Header>,
    pub(super) spine: Vec<Part>,
    pub(super) records: Records,
    /// The time at which new elements arrive.
    pub(super) now: Second,
}

impl<'k> List<'k> {
    pub(super) fn new(ctx: &Context, mut object: Object<'k, Header>) -> Self {
        let Header { spine, last_numbers } = mem::take(&mut object.meta);
        let now = if ctx.format.has_arrival_times() { ctx.now.0 / 1000 } else { 0 };
        Self { spine, records: Records { prefix: object.elements(), last_numbers }, object, now }
    }

    pub(super) fn open(ctx: &mut Context, name: &'k [u8]) -> Result<Option<Self>> {
        Ok(keyspace::open(ctx, name)?.map(|object| Self::new(ctx, object)))
    }

    pub(super) fn open_or_create(ctx: &mut Context, name: &'k [u8]) -> Result<Self> {
        let object = keyspace::open(ctx, name)?.map_or_else(|| keyspace::create(ctx, name), Ok)?;
        Ok(Self::new(ctx, object))
    }

    /// Announces `event`, and stores the header or deletes the key if the list is empty.
    pub(super) fn save(mut self, ctx: &mut Context, event: &str) -> Result<()> {
        ctx.notify(Events::LIST, event, self.name())?;
        self.object.count_change(ctx, self.len());
        if self.spine.is_empty() {
            return keyspace::delete(ctx, self.name()).map(drop);
        }
        self.object.meta = Header { spine: self.spine, last_numbers: self.records.last_numbers };
        keyspace::save(ctx, &self.object);
        Ok(())
    }

    pub(super) fn name(&self) -> &'k [u8] {
        self.object.name
    }

    pub(super) fn len(&self) -> u64 {
        total_len(&self.spine)
    }

    /// Passes `each` the elements at these `distances` from an end, the nearest first.
    pub(super) fn read(
        &self,
        txn: &Txn,
        from: End,
        distances: Range<u64>,
        mut each: impl FnMut(&[u8]) -> Result<()>,
    ) -> Result<()> {
        // A key is deleted with its last element, so callers rely on a stored list having one.
        let counted = distances.end.min(self.len().max(1)).saturating_sub(distances.start);
        let mut found = 0;
        let mut visit = |chunk: &Part| {
            let chunk = self.records.read_chunk(txn, chunk)?;
            let elements = chunk.elements()?;
            found += elements.len() as u64;
            from.inwards(elements).try_for_each(&mut each)?;
            Ok(ControlFlow::Continue(()))
        };
        self.walk(txn, &self.spine, from, distances, &mut visit).map(drop)?;
        check_count(counted, found)
    }

    /// Passes `found` the indexes at which `element` is, among the `max_len` nearest to an end,
    /// until it breaks.
    pub(super) fn find(
        &self,
        txn: &Txn,
        element: &[u8],
        from: End,
        max_len: u64,
        mut found: impl FnMut(u64) -> Result<ControlFlow<()>>,
    ) -> Result<()> {
        let (len, mut passed) = (self.len(), 0);
        let index = |distance| if from == End::Left { distance } else { len - 1 - distance };
        let mut visit = |chunk: &Part| {
            let distances = passed..passed + chunk.len;
            passed = distances.end;
            if chunk.may_hold(element) {
                let chunk = self.records.read_chunk(txn, chunk)?;
                for (distance, candidate) in distances.zip(from.inwards(chunk.elements()?)) {
                    if candidate == element && found(index(distance))?.is_break() {
                        return Ok(ControlFlow::Break(()));
                    }
                }
            }
            Ok(ControlFlow::Continue(()))
        };
        self.walk(txn, &self.spine, from, 0..max_len, &mut visit).map(drop)
    }

    /// Visits the chunks under `parts`, narrowed to the elements at these `distances` from an end.
    fn walk(
        &self,
        txn: &Txn,
        parts: &[Part],
        from: End,
        mut distances: Range<u64>,
        visit: &mut impl FnMut(&Part) -> Result<ControlFlow<()>>,
    ) -> Result<ControlFlow<()>> {
        for mut part in from.inwards(parts).copied() {
            let within = distances.start..distances.end.min(part.len);
            distances =
                distances.start.saturating_sub(part.len)..distances.end.saturating_sub(part.len);
            if within.is_empty() {
                continue;
            }
            let flow = if part.is_chunk() {
                part.narrow(from.opposite(), part.len - within.end);
                part.narrow(from, within.start);
                visit(&part)?
            } else {
                self.walk(txn, &self.records.read_page(txn, &part)?, from, within, visit)?
            };
            if flow.is_break() {
                return Ok(flow);
            }
        }
        Ok(ControlFlow::Continue(()))
    }

    /// Adds `elements` one after another, so that the last ends up outermost.
    pub(super) fn push(&mut self, txn: &mut Txn, end: End, mut elements: &[&[u8]]) -> Result<()> {
        while !elements.is_empty() {
            let mut chunk = self.take_chunk_with_room(end, elements[0]);
            let new;
            (new, elements) = elements.split_at(chunk.room_for(elements).max(1));
            self.records.extend_chunk(txn, &mut chunk, end, new, self.now)?;
            end.push(&mut self.spine, chunk);
            self.restore_spine(txn)?;
        }
        Ok(())
    }

    /// Takes the chunk at `end` off the spine if `element` fits in it, or else starts a new one.
    fn take_chunk_with_room(&mut self, end: End, element: &[u8]) -> Part {
        let fits = end.outermost(&self.spine).is_some_and(|chunk| chunk.room_for(&[element]) > 0);
        let outermost = if fits { end.pop(&mut self.spine) } else { None };
        outermost.unwrap_or_else(|| self.records.new_part(0))
    }

    /// Removes the element at `end`, of a list that has one.
    pub(super) fn pop(&mut self, txn: &mut Txn, end: End) -> Result<Vec<u8>> {
        let mut popped = Vec::new();
        self.read(txn, end, 0..1, |element| {
            popped.extend_from_slice(element);
            Ok(())
        })?;
        self.trim(txn, end, 1)?;
        Ok(popped)
    }

    /// Drops up to `count` elements at `end`, without reading them.
    pub(super) fn trim(&mut self, txn: &mut Txn, end: End, mut count: u64) -> Result<()> {
        let mut bulk_delete = BulkDelete::new(&self.records, end);
        while count > 0
            && let Some(part) = end.outermost_mut(&mut self.spine)
        {
            if part.len <= count {
                count -= part.len;
                bulk_delete.add(txn, part)?;
                end.pop(&mut self.spine);
            } else if part.is_chunk() {
                part.narrow(end, mem::take(&mut count));
            } else {
                spine::peel(&self.records, txn, &mut self.spine, end)?;
            }
        }
        bulk_delete.finish(txn)?;
        self.restore_spine(txn)
    }

    pub(super) fn restore_spine(&mut self, txn: &mut Txn) -> Result<()> {
        spine::restore(&mut self.records, txn, &mut self.spine)
    }
}
