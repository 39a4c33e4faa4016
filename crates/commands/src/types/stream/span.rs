//! Where entries are stored: a *place* locates one entry, and a *span* a stretch in which none has
//! been deleted.
//!
//! Every append decodes and encodes a span, so it is stored in a form that is quick for that:
//! fourteen little-endian numbers of eight bytes. A later version may add more after them.

use super::id::{IdRange, StreamId};

const PLACE_NUMBERS: usize = 7;

/// Positions and chunk numbers count up by one within a span, so the number of entries or chunks
/// between two places is a subtraction.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Place {
    pub id: StreamId,
    pub position: u64,
    /// The first id of its chunk.
    pub chunk: StreamId,
    pub chunk_number: u64,
    /// Its body has a key of its own. The entry is then alone in its chunk, so the body and the
    /// chunk are deleted together.
    pub large: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Span {
    pub first: Place,
    pub last: Place,
}

impl Span {
    pub fn len(&self) -> u64 {
        self.last.position - self.first.position + 1
    }

    pub fn ids(&self) -> IdRange {
        self.first.id..=self.last.id
    }

    pub fn holds(&self, place: &Place) -> bool {
        (self.first.position..=self.last.position).contains(&place.position)
    }

    pub fn encode(&self) -> Vec<u8> {
        let numbers = [self.first, self.last].map(|it| it.to_numbers().map(u64::to_le_bytes));
        numbers.as_flattened().as_flattened().to_vec()
    }

    pub fn decode(bytes: &[u8]) -> store::Result<Self> {
        let ([first, last, ..], _) = bytes.as_chunks().0.as_chunks() else {
            return Err(store::Error::inconsistent("a span of a stream is too short"));
        };
        let [first, last] = [first, last].map(|it| Place::from_numbers(it.map(u64::from_le_bytes)));
        Ok(Self { first, last })
    }
}

impl Place {
    fn to_numbers(self) -> [u64; PLACE_NUMBERS] {
        let Self { id, position, chunk, chunk_number, large } = self;
        [id.ms, id.seq, position, chunk.ms, chunk.seq, chunk_number, large.into()]
    }

    fn from_numbers(numbers: [u64; PLACE_NUMBERS]) -> Self {
        let [ms, seq, position, chunk_ms, chunk_seq, chunk_number, large] = numbers;
        let (id, chunk) = (StreamId { ms, seq }, StreamId { ms: chunk_ms, seq: chunk_seq });
        Self { id, position, chunk, chunk_number, large: large != 0 }
    }
}
