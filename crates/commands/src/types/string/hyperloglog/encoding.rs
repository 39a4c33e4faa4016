//! A HyperLogLog as a string, in the form that Redis reads and writes.
//!
//! ```text
//! header    "HYLL", 0 for dense or 1 for sparse, three zeros, and the last count in eight bytes,
//!           little-endian. The count's highest bit says that it is stale.
//! dense     six bits for each register, from the lowest bit of each byte up
//! sparse    runs of equal registers, whose lengths and values are stored less one:
//!             00llllll             up to 64 zeros
//!             01llllll llllllll    up to 16,384 zeros
//!             1vvvvvll             up to 4 of a value up to 32
//! ```

use super::registers::{COUNT, Registers};
use crate::error::{Error, Result};

const MAGIC: &[u8] = b"HYLL";
pub(super) const CACHE_START: usize = 8;
const HEADER_BYTES: usize = 16;
const STALE: u64 = 1 << 63;
const DENSE_BYTES: usize = HEADER_BYTES + COUNT * 6 / 8;
/// The longest that is well formed: a sparse one with two bytes for each register.
pub(super) const MAX_BYTES: usize = HEADER_BYTES + 2 * COUNT;
/// A sparse one that would be longer becomes dense. This is Redis's default.
const MAX_SPARSE_BYTES: usize = 3000;
const MAX_SPARSE_VALUE: u8 = 32;

#[derive(Default)]
pub(super) struct Sketch {
    pub registers: Registers,
    /// It never becomes sparse again.
    pub is_dense: bool,
    pub cache: u64,
}

impl Sketch {
    pub fn decode(bytes: &[u8]) -> Result<Self> {
        let invalid = || Error::new("WRONGTYPE Key is not a valid HyperLogLog string value.");
        let (header, body) = bytes.split_first_chunk::<HEADER_BYTES>().ok_or_else(invalid)?;
        let (registers, is_dense) = match header.strip_prefix(MAGIC) {
            Some([0, ..]) if bytes.len() == DENSE_BYTES => (Some(decode_dense(body)), true),
            Some([1, ..]) => (decode_sparse(body), false),
            _ => return Err(invalid()),
        };
        let registers =
            registers.ok_or_else(|| Error::new("INVALIDOBJ Corrupted HLL object detected"))?;
        let cache = u64::from_le_bytes(std::array::from_fn(|at| header[CACHE_START + at]));
        Ok(Self { registers: Registers(registers), is_dense, cache })
    }

    pub fn encode(&self) -> Vec<u8> {
        let registers = &self.registers.0;
        let sparse = if self.is_dense { None } else { encode_sparse(registers) };
        let kind = [u8::from(sparse.is_some()), 0, 0, 0];
        let body = sparse.unwrap_or_else(|| encode_dense(registers));
        [MAGIC, &kind, &self.cache.to_le_bytes(), &body].concat()
    }

    pub fn cached_count(&self) -> Option<u64> {
        (self.cache & STALE == 0).then_some(self.cache)
    }

    pub fn forget_count(&mut self) {
        self.cache |= STALE;
    }
}

/// Three bytes hold four registers.
fn decode_dense(body: &[u8]) -> Vec<u8> {
    let unpack =
        |&[a, b, c]: &[u8; 3]| [a & 63, a >> 6 | (b & 15) << 2, b >> 4 | (c & 3) << 4, c >> 2];
    Vec::from_iter(body.as_chunks().0.iter().map(unpack)).into_flattened()
}

fn encode_dense(registers: &[u8]) -> Vec<u8> {
    let pack = |&[a, b, c, d]: &[u8; 4]| [a | b << 6, b >> 2 | c << 4, c >> 4 | d << 2];
    Vec::from_iter(registers.as_chunks().0.iter().map(pack)).into_flattened()
}

fn decode_sparse(mut body: &[u8]) -> Option<Vec<u8>> {
    let mut registers = Vec::with_capacity(COUNT);
    while let Some(&code) = body.split_off_first().filter(|_| registers.len() <= COUNT) {
        let (value, more) = match code {
            0x00..0x40 => (0, code.into()),
            0x40..0x80 => (0, u16::from_be_bytes([code & 0x3f, *body.split_off_first()?])),
            0x80.. => ((code >> 2 & 0x1f) + 1, (code & 3).into()),
        };
        registers.resize(registers.len() + usize::from(more) + 1, value);
    }
    (registers.len() == COUNT).then_some(registers)
}

/// `None` if the registers need the dense form.
fn encode_sparse(registers: &[u8]) -> Option<Vec<u8>> {
    let mut body = Vec::new();
    for run in registers.chunk_by(u8::eq) {
        match (run[0], run.len() as u16 - 1) {
            (0, more @ ..0x40) => body.push(more as u8),
            (0, more) => body.extend((0x4000 | more).to_be_bytes()),
            (value @ ..=MAX_SPARSE_VALUE, _) => {
                body.extend(run.chunks(4).map(|it| 0x80 | (value - 1) << 2 | (it.len() as u8 - 1)));
            }
            _ => return None,
        }
    }
    (HEADER_BYTES + body.len() <= MAX_SPARSE_BYTES).then_some(body)
}
