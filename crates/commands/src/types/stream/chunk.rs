//! Chunks: the entries that one batch appended to one stream, as one value.
//!
//! A chunk is keyed by its first id, and never changes once its batch is sealed. All its numbers
//! are varints:
//!
//! ```text
//! chunk = number first-position entry…
//! entry = ms-since-the-first-id seq body-length body
//! body  = word-count (length bytes)…
//! ```
//!
//! A large body has a key of its own, and a length of zero here, so that finding, counting and
//! deleting entries never reads one.

use bytes::Bytes;
use resp::{MAX_REQUEST_BYTES, Reply};
use store::varint;

use super::id::StreamId;
use super::span::Place;
use crate::error::Result;

/// Reading one entry costs its whole chunk, so chunks are small.
pub const MAX_CHUNK_BYTES: usize = 4096;
pub const MAX_CHUNK_ENTRIES: u64 = 128;

/// What a chunk holds of an entry.
#[derive(Clone, Debug)]
pub struct Slot {
    pub place: Place,
    /// Empty if the entry is large.
    pub body: Bytes,
}

/// An entry with its body, ready for a reply.
#[derive(Debug)]
pub struct Entry {
    pub id: StreamId,
    pub body: Bytes,
}

impl Entry {
    /// Its fields and values in turn.
    pub fn words(&self) -> Result<Vec<&[u8]>> {
        let mut body = &*self.body;
        (0..varint::take(&mut body)?).map(|_| Ok(varint::take_bytes(&mut body)?)).collect()
    }

    /// Writes `[id, [field, value, …]]`.
    pub fn write(&self, reply: &mut Reply) -> Result<()> {
        reply.array(2);
        self.write_id_and_fields(reply)
    }

    pub fn write_id_and_fields(&self, reply: &mut Reply) -> Result<()> {
        self.id.write(reply);
        let mut body = &*self.body;
        let count = varint::take(&mut body)?;
        reply.array(count as usize);
        for _ in 0..count {
            reply.bulk(varint::take_bytes(&mut body)?);
        }
        Ok(())
    }
}

pub fn is_large(words: &[&[u8]]) -> bool {
    body_len(words) >= MAX_CHUNK_BYTES
}

/// The bytes that put an entry at `place`: a new chunk if it is the first of its chunk, and
/// otherwise what to add to that chunk.
pub fn encode(place: Place, words: &[&[u8]]) -> Vec<u8> {
    let body_bytes = if place.large { 0 } else { body_len(words) };
    let mut bytes = Vec::with_capacity(body_bytes + 32);
    if place.id == place.chunk {
        varint::put(&mut bytes, place.chunk_number);
        varint::put(&mut bytes, place.position);
    }
    varint::put(&mut bytes, place.id.ms - place.chunk.ms);
    varint::put(&mut bytes, place.id.seq);
    varint::put(&mut bytes, body_bytes as u64);
    if !place.large {
        put_body(&mut bytes, words);
    }
    bytes
}

pub fn encode_body(words: &[&[u8]]) -> Vec<u8> {
    let mut bytes = Vec::with_capacity(body_len(words));
    put_body(&mut bytes, words);
    bytes
}

/// Whether bytes from outside are the body of an entry that `XADD` could have made.
pub fn is_body(mut bytes: &[u8]) -> bool {
    const MAX_WORDS: u64 = (MAX_REQUEST_BYTES / b"$0\r\n\r\n".len()) as u64;
    let is_count = |count: &u64| (2..=MAX_WORDS).contains(count) && count.is_multiple_of(2);
    let Some(count) = varint::take(&mut bytes).ok().filter(is_count) else { return false };
    (0..count).all(|_| varint::take_bytes(&mut bytes).is_ok()) && bytes.is_empty()
}

fn body_len(words: &[&[u8]]) -> usize {
    let prefix = prost::length_delimiter_len;
    prefix(words.len()) + words.iter().map(|word| prefix(word.len()) + word.len()).sum::<usize>()
}

fn put_body(bytes: &mut Vec<u8>, words: &[&[u8]]) {
    varint::put(bytes, words.len() as u64);
    for word in words {
        varint::put_bytes(bytes, word);
    }
}

#[derive(Debug)]
pub struct Chunk {
    pub first_id: StreamId,
    pub bytes: Bytes,
}

impl Chunk {
    /// The entries whose places are `wanted`, oldest first. Deleted entries stay in a chunk until
    /// the whole chunk is deleted, so `wanted` must leave them out.
    pub fn slots<F: Fn(&Place) -> bool>(
        self,
        wanted: F,
    ) -> Result<impl Iterator<Item = Result<Slot>>> {
        let Self { first_id: chunk, bytes } = self;
        let mut rest = &*bytes;
        let chunk_number = varint::take(&mut rest)?;
        let mut position = varint::take(&mut rest)?;
        let mut offset = bytes.len() - rest.len();

        let mut step = move || {
            let mut rest = &bytes[offset..];
            while !rest.is_empty() {
                let ms = chunk.ms + varint::take(&mut rest)?;
                let id = StreamId { ms, seq: varint::take(&mut rest)? };
                let body = varint::take_bytes(&mut rest)?;
                let place = Place { id, position, chunk, chunk_number, large: body.is_empty() };
                (position, offset) = (position + 1, bytes.len() - rest.len());
                if wanted(&place) {
                    return Ok(Some(Slot { place, body: bytes.slice_ref(body) }));
                }
            }
            Ok(None)
        };
        Ok(std::iter::from_fn(move || step().transpose()))
    }
}
