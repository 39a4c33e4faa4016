//! Appending, reading and removing entries.
//!
//! The live entries form *spans*: stretches in which nothing has been deleted. Most streams are one
//! span, kept in the header. Trimming moves a span's start, and deleting from the middle cuts it in
//! two. No chunk is rewritten, and a chunk is deleted when no span overlaps it any more.
//!
//! Every scan stays within a span, so it meets no tombstone however much was deleted around it.

use std::cmp::Ordering;

use bytes::Bytes;
use store::Direction::{self, Backward, Forward};
use store::Txn;

use super::chunk::{self, Chunk, Entry, MAX_CHUNK_BYTES, MAX_CHUNK_ENTRIES, Slot};
use super::header::{Stream, increment};
use super::id::{IdRange, StreamId};
use super::span::{Place, Span};
use super::{failed_or, flatten};
use crate::command::check_effects;
use crate::error::{Error, Result};

/// An entry this near is found by reading up to it, and one farther away by bisection.
const MAX_WALK_ENTRIES: u64 = 512;
const MAX_WALK_BYTES: usize = 64 << 10;

impl Stream<'_> {
    /// Appends an entry. `id` must be above the stream's last id.
    pub(super) fn append(&mut self, txn: &mut Txn, id: StreamId, words: &[&[u8]]) -> Result<()> {
        let tail = self.meta.tail()?;
        let previous = tail.map(|tail| tail.last);
        let shared = previous.and_then(|previous| self.extend_chunk(txn, previous, id, words));
        let last = shared.unwrap_or_else(|| self.start_chunk(txn, previous, id, words));

        let header = &mut self.meta;
        header.set_tail(Some(Span { first: tail.map_or(last, |tail| tail.first), last }));
        header.last_id = id;
        header.length += 1;
        header.entries_added = increment(header.entries_added);
        header.entry_bytes = words.iter().map(|word| word.len() as u64).sum();
        Ok(())
    }

    fn extend_chunk(
        &self,
        txn: &mut Txn,
        previous: Place,
        id: StreamId,
        words: &[&[u8]],
    ) -> Option<Place> {
        let place = Place { id, position: previous.position + 1, ..previous };
        let may_fit = !place.position.is_multiple_of(MAX_CHUNK_ENTRIES)
            && !previous.large
            && !chunk::is_large(words);
        let key = self.keys().chunk(place.chunk);
        (may_fit && txn.extend_in_batch(&key, &chunk::encode(place, words), MAX_CHUNK_BYTES))
            .then_some(place)
    }

    fn start_chunk(
        &mut self,
        txn: &mut Txn,
        previous: Option<Place>,
        id: StreamId,
        words: &[&[u8]],
    ) -> Place {
        let (position, chunk_number) =
            previous.map_or((0, 0), |previous| (previous.position + 1, previous.chunk_number + 1));
        let place = Place { id, position, chunk: id, chunk_number, large: chunk::is_large(words) };
        if place.large {
            txn.put(&self.keys().body(id), chunk::encode_body(words));
        }
        txn.put(&self.keys().chunk(id), chunk::encode(place, words));
        self.meta.chunks += 1;
        place
    }

    pub(super) fn oldest_id(&self, txn: &Txn) -> Result<Option<StreamId>> {
        Ok(self.nearest_span(txn, StreamId::ZERO, Forward)?.map(|span| span.first.id))
    }

    pub(super) fn newest_id(&self, txn: &Txn) -> Result<Option<StreamId>> {
        Ok(self.nearest_span(txn, StreamId::MAX, Backward)?.map(|span| span.last.id))
    }

    pub(super) fn load(&self, txn: &Txn, Slot { place, body }: Slot) -> Result<Entry> {
        let body = if place.large { txn.get(&self.keys().body(place.id))? } else { Some(body) };
        let body =
            body.ok_or_else(|| store::Error::inconsistent("the body of an entry is missing"))?;
        Ok(Entry { id: place.id, body })
    }

    pub(super) fn entries<'a>(
        &'a self,
        txn: &'a Txn<'a>,
        range: IdRange,
        direction: Direction,
    ) -> impl Iterator<Item = Result<Entry>> + 'a {
        self.slots(txn, range, direction).map(move |slot| self.load(txn, slot?))
    }

    /// As [`Self::entries`], without reading large bodies.
    pub(super) fn slots<'a>(
        &'a self,
        txn: &'a Txn<'a>,
        range: IdRange,
        direction: Direction,
    ) -> impl Iterator<Item = Result<Slot>> + 'a {
        let from = if direction == Forward { *range.start() } else { *range.end() };
        let walk = move |span: Span| {
            Ok(self.walk(txn, span, self.chunk_for(txn, span, from)?, from, direction))
        };
        self.spans(txn, range.clone(), direction)
            .flat_map(move |span| flatten(span.and_then(walk)))
            .take_while(failed_or(move |slot: &Slot| range.contains(&slot.place.id)))
    }

    /// How many entries lie in `range`, or `limit` if that is fewer.
    pub(super) fn count(&self, txn: &Txn, range: IdRange, limit: u64) -> Result<u64> {
        let mut count = 0;
        for span in self.spans(txn, range.clone(), Forward) {
            count += self.part_within(txn, span?, &range)?.map_or(0, |part| part.len());
            if count >= limit {
                return Ok(limit);
            }
        }
        Ok(count)
    }

    /// Removes the oldest entries in `range`, up to `limit` of them and up to the end of their
    /// span, and returns them as a span. The cost hardly depends on how many they are.
    pub(super) fn remove_oldest(
        &mut self,
        txn: &mut Txn,
        range: &IdRange,
        limit: u64,
    ) -> Result<Option<Span>> {
        let span = self.spans(txn, range.clone(), Forward).next().transpose()?;
        let Some(span) = span.filter(|_| limit > 0) else { return Ok(None) };
        let Some(mut gone) = self.part_within(txn, span, range)? else { return Ok(None) };
        if gone.len() > limit {
            gone.last = self.place_at(txn, gone, gone.first.position + limit - 1)?;
        }

        let before = self.neighbour(txn, span, gone.first, Backward)?;
        let after = self.neighbour(txn, span, gone.last, Forward)?;
        if self.meta.tail()? == Some(span) {
            self.meta.set_tail(after.map(|first| Span { first, ..span }));
        } else if let Some(first) = after {
            self.put_span(txn, Span { first, ..span })?;
        } else {
            self.keys().spans().delete(txn, &span.last.id.to_bytes())?;
        }
        if let Some(last) = before {
            self.put_span(txn, Span { last, ..span })?;
        }
        self.meta.length -= gone.len();
        self.free_chunks(txn, gone)?;
        check_effects(txn)?;
        Ok(Some(gone))
    }

    /// Deletes the chunks of the entries just removed, except a chunk at either end that still has
    /// live entries.
    fn free_chunks(&mut self, txn: &mut Txn, Span { first, last }: Span) -> Result<()> {
        let before = self.nearest_span(txn, first.id, Backward)?;
        let after = self.nearest_span(txn, last.id, Forward)?;
        let keep_first = before.is_some_and(|span| span.last.chunk == first.chunk);
        let keep_last = after.is_some_and(|span| span.first.chunk == last.chunk);
        let touched = last.chunk_number - first.chunk_number + 1;
        let freed = touched.saturating_sub(u64::from(keep_first) + u64::from(keep_last));

        let (start, end) = (self.keys().chunk(first.chunk), self.keys().chunk(last.chunk));
        match freed {
            0 => {}
            1 if !keep_first => {
                txn.delete(&start);
                if first.large {
                    txn.delete(&self.keys().body(first.id));
                }
            }
            _ => {
                let start = if keep_first { start.successor() } else { start };
                txn.delete_range(start..if keep_last { end } else { end.successor() })?;
                let body = |place: Place| self.keys().body(place.id);
                txn.delete_range(body(first)..body(last).successor())?;
            }
        }
        self.meta.chunks -= freed;
        Ok(())
    }

    fn put_span(&self, txn: &mut Txn, span: Span) -> Result<()> {
        Ok(self.keys().spans().put(txn, &span.last.id.to_bytes(), &span.encode())?)
    }

    /// The spans that overlap `range`.
    fn spans<'a>(
        &'a self,
        txn: &'a Txn<'a>,
        range: IdRange,
        direction: Direction,
    ) -> impl Iterator<Item = Result<Span>> + 'a {
        let (start, end) = range.clone().into_inner();
        let mut from = Some(if direction == Forward { start } else { end });
        let mut step = move || {
            let Some(id) = from.take().filter(|id| range.contains(id)) else { return Ok(None) };
            let span = self.nearest_span(txn, id, direction)?;
            from = span.and_then(|span| match direction {
                Forward => span.last.id.next(),
                Backward => span.first.id.previous(),
            });
            Ok(span.filter(|span| span.first.id <= end && start <= span.last.id))
        };
        std::iter::from_fn(move || step().transpose())
    }

    /// The span around `id`, or else the first one in `direction`.
    fn nearest_span(&self, txn: &Txn, id: StreamId, direction: Direction) -> Result<Option<Span>> {
        let tail = self.meta.tail()?;
        if let Some(tail) = tail.filter(|tail| tail.first.id <= id) {
            return Ok((direction == Backward || id <= tail.last.id).then_some(tail));
        }
        if self.meta.length == tail.map_or(0, |tail| tail.len()) {
            return Ok(tail.filter(|_| direction == Forward));
        }
        let decode = |item: Option<(_, Bytes)>| item.map(|(_, span)| Span::decode(&span));
        let spans = self.keys().spans();
        let next = decode(spans.first_from(txn, &id.to_bytes())?).transpose()?;
        match direction {
            Forward => Ok(next.or(tail)),
            Backward if next.is_some_and(|next| next.first.id <= id) => Ok(next),
            Backward => Ok(decode(spans.last_through(txn, &id.to_bytes())?).transpose()?),
        }
    }

    /// The entries of `span` that lie in `range`, which must overlap it.
    fn part_within(&self, txn: &Txn, span: Span, range: &IdRange) -> Result<Option<Span>> {
        let first = self.nearest_place(txn, span, *range.start(), Forward)?;
        let last = match range.end().cmp(&first.id) {
            Ordering::Less => return Ok(None),
            Ordering::Equal => first,
            Ordering::Greater => self.nearest_place(txn, span, *range.end(), Backward)?,
        };
        Ok(Some(Span { first, last }))
    }

    /// The entry with `id`, or else the first one in `direction`, which `span` must have.
    fn nearest_place(
        &self,
        txn: &Txn,
        span: Span,
        id: StreamId,
        direction: Direction,
    ) -> Result<Place> {
        if id <= span.first.id {
            return Ok(span.first);
        }
        if id >= span.last.id {
            return Ok(span.last);
        }
        let mut entries = self.walk(txn, span, self.chunk_for(txn, span, id)?, id, direction);
        Ok(entries.next().ok_or_else(missing_chunk)??.place)
    }

    /// The entry next to `place` within `span`.
    fn neighbour(
        &self,
        txn: &Txn,
        span: Span,
        place: Place,
        direction: Direction,
    ) -> Result<Option<Place>> {
        if place == if direction == Forward { span.last } else { span.first } {
            return Ok(None);
        }
        let mut entries = self.walk(txn, span, self.chunk(txn, place.chunk)?, place.id, direction);
        Ok(Some(entries.nth(1).ok_or_else(missing_chunk)??.place))
    }

    /// The entry at `position` in `span`.
    fn place_at(&self, txn: &Txn, span: Span, position: u64) -> Result<Place> {
        // The entry lies between `low` and `high`, inclusive.
        let (mut low, mut high) = (span.first, u128::from(span.last.id));
        if (1..=MAX_WALK_ENTRIES).contains(&(position - low.position)) {
            let mut bytes = 0;
            for entry in self.walk(txn, span, self.chunk(txn, low.chunk)?, low.id, Forward) {
                let entry = entry?;
                (low, bytes) = (entry.place, bytes + entry.body.len());
                if low.position == position || bytes > MAX_WALK_BYTES {
                    break;
                }
            }
        }
        while low.position < position {
            let width = high.checked_sub(low.id.into()).filter(|&width| width > 0);
            let middle = high - width.ok_or_else(missing_chunk)? / 2;
            match self.nearest_place(txn, span, middle.into(), Forward)? {
                place if place.position <= position => low = place,
                _ => high = middle - 1,
            }
        }
        Ok(low)
    }

    /// The entries of `span`, starting at `from`, which would be in `chunk`.
    fn walk<'a>(
        &self,
        txn: &'a Txn<'a>,
        span: Span,
        chunk: Chunk,
        from: StreamId,
        direction: Direction,
    ) -> impl Iterator<Item = Result<Slot>> + use<'a> {
        let key = |first_id| self.keys().chunk(first_id);
        let further = match direction {
            Forward => key(chunk.first_id).successor()..key(span.last.chunk).successor(),
            Backward => key(span.first.chunk)..key(chunk.first_id),
        };
        let entries_of = move |chunk: Chunk| -> Result<Box<dyn Iterator<Item = Result<Slot>>>> {
            Ok(if direction == Forward {
                Box::new(chunk.slots(move |place| span.holds(place) && place.id >= from)?)
            } else {
                let entries = chunk.slots(move |place| span.holds(place) && place.id <= from)?;
                Box::new(entries.collect::<Result<Vec<_>>>()?.into_iter().rev().map(Ok))
            })
        };
        std::iter::once(Ok(chunk))
            .chain(txn.scan(further, direction).map(scanned_chunk))
            .flat_map(move |chunk| flatten(chunk.and_then(entries_of)))
    }

    /// The chunk of `span` that would hold `id`. Readers at either end need no search.
    fn chunk_for(&self, txn: &Txn, span: Span, id: StreamId) -> Result<Chunk> {
        if id >= span.last.chunk {
            return self.chunk(txn, span.last.chunk);
        }
        if id <= span.first.id {
            return self.chunk(txn, span.first.chunk);
        }
        let candidates = self.keys().chunk(span.first.chunk)..self.keys().chunk(id).successor();
        scanned_chunk(txn.scan(candidates, Backward).next().ok_or_else(missing_chunk)?)
    }

    fn chunk(&self, txn: &Txn, first_id: StreamId) -> Result<Chunk> {
        let bytes = txn.get(&self.keys().chunk(first_id))?.ok_or_else(missing_chunk)?;
        Ok(Chunk { first_id, bytes })
    }
}

fn scanned_chunk(item: store::Result<(Bytes, Bytes)>) -> Result<Chunk> {
    let (key, bytes) = item?;
    Ok(Chunk { first_id: StreamId::from_key(&key)?, bytes })
}

fn missing_chunk() -> Error {
    store::Error::inconsistent("a chunk of a stream is missing").into()
}
