//! A list's header and pages, as Protocol Buffers. Changing this changes the data format.
//!
//! Every push and pop decodes and encodes the whole spine. Derived code made that a seventh of their
//! cost, so this is written by hand.
//!
//! ```text
//! Header    1: repeated Part    2: the last numbers, packed
//! Page      1: repeated Part
//! Part      1: height    2: number    3: len    4: skipped    5: size    6: arrived
//! ```

use bytes::Bytes;
use store::{Error, Result, varint};

use super::layout::{Header, Part, total_len};
use crate::keyspace::{Encoding, Kind, Meta};

/// A field's tag is its number times eight, plus two if it has a length.
const PART_TAG: u8 = 1 << 3 | 2;
const LAST_NUMBERS_TAG: u8 = 2 << 3 | 2;
const USUAL_PART_BYTES: usize = 22;

impl Meta for Header {
    const KIND: Kind = Kind::List;

    fn queue_length(&self) -> u64 {
        total_len(&self.spine)
    }
}

impl Encoding for Header {
    fn from_stored(bytes: Bytes) -> Result<Self> {
        let mut rest = &*bytes;
        let (spine, mut last_numbers) = (take_parts(&mut rest)?, Vec::new());
        if let [LAST_NUMBERS_TAG, field @ ..] = rest {
            rest = field;
            let mut numbers = varint::take_bytes(&mut rest)?;
            while !numbers.is_empty() {
                last_numbers.push(varint::take(&mut numbers)?);
            }
        }
        if rest.is_empty() { Ok(Self { spine, last_numbers }) } else { Err(malformed()) }
    }

    fn store(&self, output: &mut Vec<u8>) {
        put_parts(output, &self.spine);
        if !self.last_numbers.is_empty() {
            output.push(LAST_NUMBERS_TAG);
            let lens = self.last_numbers.iter().map(|it| prost::encoding::encoded_len_varint(*it));
            varint::put(output, lens.sum::<usize>() as u64);
            self.last_numbers.iter().for_each(|number| varint::put(output, *number));
        }
    }

    fn size_hint(&self) -> usize {
        (self.spine.len() + 1) * USUAL_PART_BYTES
    }
}

pub(super) fn decode_page(mut page: &[u8]) -> Result<Vec<Part>> {
    let parts = take_parts(&mut page)?;
    if page.is_empty() { Ok(parts) } else { Err(malformed()) }
}

pub(super) fn encode_page(parts: &[Part]) -> Vec<u8> {
    let mut page = Vec::with_capacity(parts.len() * USUAL_PART_BYTES);
    put_parts(&mut page, parts);
    page
}

fn take_parts(input: &mut &[u8]) -> Result<Vec<Part>> {
    let mut parts = Vec::with_capacity(input.len() / USUAL_PART_BYTES * 2 + 1);
    while let [PART_TAG, field @ ..] = *input {
        *input = field;
        let (mut encoded, mut fields) = (varint::take_bytes(input)?, [0; 6]);
        for (field, number) in fields.iter_mut().zip(1..) {
            if let Some(rest) = encoded.strip_prefix(&[number << 3]) {
                encoded = rest;
                *field = varint::take(&mut encoded)?;
            }
        }
        let [height, number, len, skipped, size, arrived] = fields;
        let height = u32::try_from(height).ok().filter(|_| encoded.is_empty());
        let height = height.ok_or_else(malformed)?;
        parts.push(Part { height, number, len, skipped, size, arrived });
    }
    Ok(parts)
}

fn put_parts(output: &mut Vec<u8>, parts: &[Part]) {
    for &Part { height, number, len, skipped, size, arrived } in parts {
        output.extend([PART_TAG, 0]);
        let start = output.len();
        for (field, number) in
            [height.into(), number, len, skipped, size, arrived].into_iter().zip(1..)
        {
            if field != 0 {
                output.push(number << 3);
                varint::put(output, field);
            }
        }
        // A part takes at most 61 bytes, so its length takes one.
        output[start - 1] = (output.len() - start) as u8;
    }
}

#[cold]
fn malformed() -> Error {
    Error::inconsistent("a list's header or page is malformed")
}

#[cfg(test)]
mod tests {
    use prost::Message;

    use super::*;

    #[derive(Message)]
    struct DerivedHeader {
        #[prost(message, repeated, tag = "1")]
        spine: Vec<DerivedPart>,
        #[prost(uint64, repeated, tag = "2")]
        last_numbers: Vec<u64>,
    }

    #[derive(Message)]
    struct DerivedPart {
        #[prost(uint32, tag = "1")]
        height: u32,
        #[prost(uint64, tag = "2")]
        number: u64,
        #[prost(uint64, tag = "3")]
        len: u64,
        #[prost(uint64, tag = "4")]
        skipped: u64,
        #[prost(uint64, tag = "5")]
        size: u64,
        #[prost(uint64, tag = "6")]
        arrived: u64,
    }

    #[test]
    fn the_bytes_are_those_of_derived_code_and_a_cut_never_panics() {
        let mut random = fastrand::Rng::with_seed(1);
        let mut any = || random.u64(..).checked_shr(random.u32(..80)).unwrap_or(0);
        for count in 0..200 {
            let mut part = || Part {
                height: any() as u32,
                number: any(),
                len: any(),
                skipped: any(),
                size: any(),
                arrived: any(),
            };
            let spine = Vec::from_iter((0..count % 9).map(|_| part()));
            let header = Header { spine, last_numbers: (0..count % 40).map(|_| any()).collect() };
            let derive = |&Part { height, number, len, skipped, size, arrived }| DerivedPart {
                arrived,
                height,
                number,
                len,
                skipped,
                size,
            };
            let spine = header.spine.iter().map(derive).collect();
            let derived = DerivedHeader { spine, last_numbers: header.last_numbers.clone() };

            let mut stored = Vec::new();
            header.store(&mut stored);
            assert_eq!(stored, derived.encode_to_vec());
            assert_eq!(decode_page(&encode_page(&header.spine)).unwrap(), header.spine);
            let stored = Bytes::from(stored);
            assert_eq!(Header::from_stored(stored.clone()).unwrap(), header);
            for end in 0..stored.len() {
                assert!(Header::from_stored(stored.slice(..end)).ok().as_ref() != Some(&header));
            }
        }
    }
}
