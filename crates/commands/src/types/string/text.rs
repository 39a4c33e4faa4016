//! What a string stores. Changing any of this changes the data format.
//!
//! A string of up to 4 KiB is in its [`Header`]. A longer one is cut into chunks of 16 KiB, so that
//! a command reads and rewrites only those that it needs. They are under its object's prefix:
//!
//! ```text
//! c number      a chunk. One that is missing or short stands for zeros up to its full size.
//! ```

use std::ops::Range;

use bytes::Bytes;
use prost::Message;
use resp::Reply;
use store::{Key, Purpose};

use crate::command::{Context, Events};
use crate::error::{Error, Result};
use crate::keyspace::{self, Kind, Meta, Object};
use crate::time::Millis;
use crate::types::lifetime::Lifetime;
use crate::types::long_double::MAX_NUMBER_BYTES;

const MAX_INLINE_BYTES: usize = 4 << 10;
const CHUNK_BYTES: usize = 16 << 10;
/// The most that a reply adds to a string.
const FRAMING_BYTES: usize = 16;
/// Whatever `GET` gives, `SET` can store.
const MAX_BYTES: usize = resp::MAX_ARGUMENT_BYTES;

#[derive(Clone, PartialEq, Message)]
pub(super) struct Header {
    #[prost(bytes = "bytes", tag = "1")]
    inline: Bytes,
    /// The length of a string that is in chunks. Otherwise zero.
    #[prost(uint64, tag = "2")]
    chunked_len: u64,
}

impl Meta for Header {
    const KIND: Kind = Kind::String;

    fn has_elements(&self) -> bool {
        self.chunked_len > 0
    }
}

/// A string. Changes are stored only when it is saved.
pub(super) struct Text<'k>(Object<'k, Header>);

impl<'k> From<Object<'k, Header>> for Text<'k> {
    fn from(object: Object<'k, Header>) -> Self {
        Self(object)
    }
}

impl<'k> Text<'k> {
    pub fn open(ctx: &mut Context, name: &'k [u8]) -> Result<Option<Self>> {
        Ok(keyspace::open(ctx, name)?.map(Self))
    }

    /// The string that [`Self::open`] found, or else a new and empty one.
    pub fn or_create(found: Option<Self>, ctx: &mut Context, name: &'k [u8]) -> Result<Self> {
        found.map_or_else(|| keyspace::create(ctx, name).map(Self), Ok)
    }

    /// Saves `value` in place of the key, of any type, whose header is `old`.
    pub fn store(
        ctx: &mut Context,
        name: &'k [u8],
        old: Option<&keyspace::Header>,
        value: &[u8],
        lifetime: Lifetime,
    ) -> Result<()> {
        let mut text = Self(match old {
            Some(old) => keyspace::overwrite(ctx, name, old)?,
            None => keyspace::create(ctx, name)?,
        });
        text.replace(ctx, value)?;
        text.set_lifetime(ctx, lifetime)?;
        text.save(ctx);
        Ok(())
    }

    pub fn len(&self) -> usize {
        self.0.meta.inline.len() + self.0.meta.chunked_len as usize
    }

    /// How much of it is outside its header.
    pub fn chunked_len(&self) -> u64 {
        self.0.meta.chunked_len
    }

    pub fn deadline(&self) -> Option<Millis> {
        self.0.deadline()
    }

    pub fn value(&self, ctx: &Context) -> Result<Bytes> {
        self.read(ctx, 0..self.len())
    }

    /// What `parse` makes of the value. One that is too long to be a number is not read.
    pub fn number<N>(&self, ctx: &Context, parse: fn(&[u8]) -> Option<N>) -> Result<Option<N>> {
        Ok(if self.len() > MAX_NUMBER_BYTES { None } else { parse(&self.value(ctx)?) })
    }

    /// `range` must lie within the string.
    pub fn read(&self, ctx: &Context, range: Range<usize>) -> Result<Bytes> {
        if !self.0.meta.has_elements() {
            return Ok(self.0.meta.inline.slice(range));
        }
        ctx.txn.reserve(Purpose::Value, range.len())?;
        let mut bytes = Vec::with_capacity(range.len());
        self.append_chunks(ctx, range, &mut bytes)?;
        Ok(bytes.into())
    }

    /// As [`Self::read`], but bytes past the end read as zeros.
    pub fn read_padded(&self, ctx: &Context, range: Range<usize>) -> Result<Vec<u8>> {
        let within = range.start.min(self.len())..range.end.min(self.len());
        let mut bytes = Vec::from(self.read(ctx, within)?);
        bytes.resize(range.len(), 0);
        Ok(bytes)
    }

    /// Writes the whole string, without a copy of it in between.
    pub fn write(&self, ctx: &Context, reply: &mut Reply) -> Result<()> {
        if !self.0.meta.has_elements() {
            reply.bulk(&self.0.meta.inline);
            return Ok(());
        }
        ctx.txn.reserve(Purpose::Reply, reply.len() + self.len() + FRAMING_BYTES)?;
        reply.bulk_with(self.len(), |bytes| self.append_chunks(ctx, 0..self.len(), bytes))
    }

    fn append_chunks(&self, ctx: &Context, range: Range<usize>, bytes: &mut Vec<u8>) -> Result<()> {
        for (number, part) in parts_of_chunks(range) {
            let chunk = ctx.txn.get(&self.chunk_key(number))?.unwrap_or_default();
            let len_after = bytes.len() + part.len();
            bytes
                .extend_from_slice(chunk.get(part.start..part.end.min(chunk.len())).unwrap_or(&[]));
            bytes.resize(len_after, 0);
        }
        Ok(())
    }

    pub fn replace(&mut self, ctx: &mut Context, value: &[u8]) -> Result<()> {
        for (number, _) in parts_of_chunks(0..self.0.meta.chunked_len as usize) {
            ctx.txn.delete(&self.chunk_key(number));
        }
        self.0.meta = Header::default();
        self.write_at(ctx, 0, value)
    }

    /// Overwrites the bytes from `offset` on. Any gap before them reads as zeros.
    pub fn write_at(&mut self, ctx: &mut Context, offset: usize, bytes: &[u8]) -> Result<()> {
        let Some(end) = offset.checked_add(bytes.len()).filter(|end| *end <= MAX_BYTES) else {
            return Err(Error::new("ERR string exceeds maximum allowed size (proto-max-bulk-len)"));
        };
        let (old_len, new_len) = (self.len(), self.len().max(end));
        let inline = std::mem::take(&mut self.0.meta.inline);
        if new_len <= MAX_INLINE_BYTES {
            self.0.meta.inline = patched(&inline, offset, bytes);
            return Ok(());
        }
        if !inline.is_empty() {
            ctx.txn.put(&self.chunk_key(0), inline);
        }
        self.0.meta.chunked_len = new_len as u64;
        for (number, part) in parts_of_chunks(offset..end) {
            let (key, start) = (self.chunk_key(number), number * CHUNK_BYTES);
            let keeps_some = start < old_len && part.len() < CHUNK_BYTES;
            let old = if keeps_some { ctx.txn.get(&key)? } else { None };
            let new = &bytes[start + part.start - offset..][..part.len()];
            ctx.txn.put(&key, patched(&old.unwrap_or_default(), part.start, new));
        }
        Ok(())
    }

    pub fn set_lifetime(&mut self, ctx: &mut Context, lifetime: Lifetime) -> Result<()> {
        let deadline = lifetime.applied_to(self.deadline());
        Ok(keyspace::set_deadlines(ctx, &mut self.0, deadline, None)?)
    }

    pub fn save(&self, ctx: &mut Context) {
        keyspace::save(ctx, &self.0);
    }

    /// Saves it, and announces the change as `event`.
    pub fn save_as(&self, ctx: &mut Context, event: &str) -> Result<()> {
        self.save(ctx);
        Ok(ctx.notify(Events::STRING, event, self.0.name)?)
    }

    fn chunk_key(&self, number: usize) -> Key {
        self.0.elements().byte(b'c').number(number as u64)
    }
}

/// Cuts a range of a string into pieces that each take one read.
pub(super) fn pieces(range: Range<usize>) -> impl Iterator<Item = Range<usize>> {
    parts_of_chunks(range)
        .map(|(number, it)| number * CHUNK_BYTES + it.start..number * CHUNK_BYTES + it.end)
}

/// The chunks that a range of the string lies in, each with its own part of that range.
fn parts_of_chunks(range: Range<usize>) -> impl Iterator<Item = (usize, Range<usize>)> {
    (range.start / CHUNK_BYTES..range.end.div_ceil(CHUNK_BYTES)).map(move |number| {
        let start = number * CHUNK_BYTES;
        (number, range.start.saturating_sub(start)..CHUNK_BYTES.min(range.end - start))
    })
}

fn patched(old: &[u8], offset: usize, new: &[u8]) -> Bytes {
    let mut bytes = vec![0; old.len().max(offset + new.len())];
    bytes[..old.len()].copy_from_slice(old);
    bytes[offset..][..new.len()].copy_from_slice(new);
    bytes.into()
}
