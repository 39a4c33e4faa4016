//! Reads, writes and deletes the chunks and pages of one list.

use std::ops::Range;

use bytes::Bytes;
use smallvec::{SmallVec, smallvec};
use store::{Key, Txn, varint};

use super::encoding::{decode_page, encode_page};
use super::end::End;
use super::layout::{Part, Second, stored_size, total_len};
use crate::command::check_effects;
use crate::error::Result;

/// Shorter runs of records are deleted one by one, without the scan that `delete_range` starts.
const MIN_RANGE_DELETE: u64 = 256;

pub(super) struct Records {
    pub(super) prefix: Key,
    /// As in the header.
    pub(super) last_numbers: Vec<u64>,
}

/// A chunk that has been read.
pub(super) struct Chunk {
    part: Part,
    bytes: Bytes,
}

/// The elements of one chunk. A typical chunk's fit without an allocation.
pub(super) type Elements<'a> = SmallVec<[&'a [u8]; 32]>;
/// When each of them arrived.
pub(super) type Arrivals = SmallVec<[Second; 32]>;

impl Chunk {
    /// The chunk's elements that are still in the list, from left to right.
    pub(super) fn elements(&self) -> Result<Elements<'_>> {
        let (mut rest, mut elements) = (&*self.bytes, Elements::new());
        for _ in 0..self.part.skipped {
            varint::take_bytes(&mut rest)?;
        }
        for _ in 0..self.part.len {
            elements.push(varint::take_bytes(&mut rest)?);
        }
        Ok(elements)
    }

    /// When each of those elements arrived.
    pub(super) fn arrivals(&self) -> Result<Arrivals> {
        let Part { skipped, len, arrived, .. } = self.part;
        let mut offsets = self.offsets();
        if offsets.is_empty() {
            return Ok(smallvec![arrived; self.elements()?.len()]);
        }
        (0..skipped).try_for_each(|_| varint::take(&mut offsets).map(drop))?;
        (0..len).map(|_| Ok(arrived.saturating_add(varint::take(&mut offsets)?))).collect()
    }

    fn offsets(&self) -> &[u8] {
        self.bytes.get(self.part.size as usize..).unwrap_or_default()
    }

    /// The elements, as they are stored.
    fn live_bytes(&self) -> Result<&[u8]> {
        let skip = |mut rest, count| {
            (0..count).try_for_each(|_| varint::take_bytes(&mut rest).map(drop)).map(|()| rest)
        };
        let live = skip(&*self.bytes, self.part.skipped)?;
        Ok(&live[..live.len() - skip(live, self.part.len)?.len()])
    }
}

impl Records {
    /// An empty part, which has no record until it is written.
    pub(super) fn new_part(&mut self, height: u32) -> Part {
        let index = height as usize;
        if self.last_numbers.len() <= index {
            self.last_numbers.resize(index + 1, 0);
        }
        self.last_numbers[index] += 1;
        Part { height, number: self.last_numbers[index], ..Part::default() }
    }

    pub(super) fn read_chunk(&self, txn: &Txn, chunk: &Part) -> Result<Chunk> {
        Ok(Chunk { part: *chunk, bytes: self.read(txn, chunk)? })
    }

    pub(super) fn read_page(&self, txn: &Txn, page: &Part) -> Result<Vec<Part>> {
        Ok(decode_page(&self.read(txn, page)?)?)
    }

    /// Makes `elements` all that `chunk` holds.
    pub(super) fn write_chunk(
        &self,
        txn: &mut Txn,
        chunk: &mut Part,
        elements: &[&[u8]],
        arrivals: &[Second],
    ) {
        let size = elements.iter().copied().map(stored_size).sum();
        *chunk = Part { len: elements.len() as u64, skipped: 0, size, ..*chunk };
        let mut bytes = Vec::with_capacity(size as usize);
        for element in elements {
            varint::put_bytes(&mut bytes, element);
        }
        put_arrivals(&mut bytes, chunk, arrivals);
        self.write(txn, chunk, bytes);
    }

    /// Adds `elements` to `chunk` one after another, so that the last ends up outermost.
    pub(super) fn extend_chunk(
        &self,
        txn: &mut Txn,
        chunk: &mut Part,
        end: End,
        elements: &[&[u8]],
        now: Second,
    ) -> Result<()> {
        let stored = self.read_chunk(txn, chunk)?;
        let old = stored.live_bytes()?;
        let size = old.len() as u64 + elements.iter().copied().map(stored_size).sum::<u64>();
        let mut bytes = Vec::with_capacity(size as usize);
        let (before, after) = if end == End::Left { (&[][..], old) } else { (old, &[][..]) };
        bytes.extend_from_slice(before);
        end.opposite().inwards(elements).for_each(|it| varint::put_bytes(&mut bytes, it));
        bytes.extend_from_slice(after);
        if chunk.arrived != now || !stored.offsets().is_empty() {
            let mut arrivals = stored.arrivals()?;
            let at = if end == End::Left { 0 } else { arrivals.len() };
            arrivals.insert_many(at, elements.iter().map(|_| now));
            put_arrivals(&mut bytes, chunk, &arrivals);
        }
        *chunk = Part { len: chunk.len + elements.len() as u64, skipped: 0, size, ..*chunk };
        self.write(txn, chunk, bytes);
        Ok(())
    }

    /// Makes `parts` all that `page` holds.
    pub(super) fn write_page(&self, txn: &mut Txn, page: &mut Part, parts: Vec<Part>) {
        let arrived = parts.iter().map(|part| part.arrived).min().unwrap_or_default();
        *page = Part { len: total_len(&parts), size: parts.len() as u64, arrived, ..*page };
        self.write(txn, page, encode_page(&parts));
    }

    /// When the oldest element under `parts` arrived, or `before` if that is earlier. A part's own
    /// time rules out most parts, so this reads about one record at each height.
    pub(super) fn first_arrival(
        &self,
        txn: &Txn,
        mut parts: Vec<Part>,
        mut before: Second,
    ) -> Result<Second> {
        parts.sort_by_key(|part| part.arrived);
        for part in &parts {
            if part.arrived >= before {
                break;
            }
            before = if part.is_one_large_element() {
                part.arrived
            } else if part.is_chunk() {
                self.read_chunk(txn, part)?.arrivals()?.into_iter().fold(before, Second::min)
            } else {
                self.first_arrival(txn, self.read_page(txn, part)?, before)?
            };
        }
        Ok(before)
    }

    fn read(&self, txn: &Txn, part: &Part) -> Result<Bytes> {
        if part.len == 0 {
            return Ok(Bytes::new());
        }
        let bytes = txn.get(&self.key(part.height, part.number))?;
        Ok(bytes.ok_or_else(|| store::Error::inconsistent("a part of a list is missing"))?)
    }

    fn write(&self, txn: &mut Txn, part: &Part, bytes: Vec<u8>) {
        let key = self.key(part.height, part.number);
        if part.len == 0 { txn.delete(&key) } else { txn.put(&key, bytes) }
    }

    fn key(&self, height: u32, number: u64) -> Key {
        // Heights grow with the logarithm of a list's length.
        self.prefix.clone().byte(height as u8).number(number)
    }
}

/// Ends the record of a chunk whose elements arrived at these times.
fn put_arrivals(bytes: &mut Vec<u8>, chunk: &mut Part, arrivals: &[Second]) {
    chunk.arrived = arrivals.iter().copied().min().unwrap_or_default();
    if arrivals.iter().any(|second| *second != chunk.arrived) {
        arrivals.iter().for_each(|second| varint::put(bytes, second - chunk.arrived));
    }
}

/// Deletes whole parts without reading their chunks. Parts that were pushed one after another have
/// consecutive numbers, so any number of them is deleted with one range for each height.
pub(super) struct BulkDelete<'a> {
    records: &'a Records,
    from: End,
    /// For each height, the range of numbers that is yet to be deleted.
    runs: SmallVec<[Range<u64>; 8]>,
}

impl<'a> BulkDelete<'a> {
    pub(super) fn new(records: &'a Records, from: End) -> Self {
        Self { records, from, runs: SmallVec::new() }
    }

    pub(super) fn add(&mut self, txn: &mut Txn, part: &Part) -> Result<()> {
        if !part.is_chunk() {
            for child in self.from.inwards(self.records.read_page(txn, part)?) {
                self.add(txn, &child)?;
            }
        }
        let (height, number) = (part.height as usize, part.number);
        if self.runs.len() <= height {
            self.runs.resize(height + 1, 0..0);
        }
        match &mut self.runs[height] {
            run if run.end == number => run.end += 1,
            run if run.start == number + 1 => run.start -= 1,
            run => {
                let ended = std::mem::replace(run, number..number + 1);
                self.delete(txn, part.height, ended)?;
            }
        }
        Ok(())
    }

    pub(super) fn finish(self, txn: &mut Txn) -> Result<()> {
        (0..).zip(&self.runs).try_for_each(|(height, run)| self.delete(txn, height, run.clone()))
    }

    fn delete(&self, txn: &mut Txn, height: u32, run: Range<u64>) -> Result<()> {
        let key = |number| self.records.key(height, number);
        if run.end - run.start < MIN_RANGE_DELETE {
            run.for_each(|number| txn.delete(&key(number)));
        } else {
            txn.delete_range(key(run.start)..key(run.end))?;
        }
        check_effects(txn)
    }
}
