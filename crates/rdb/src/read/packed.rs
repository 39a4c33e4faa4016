//! The compact encodings, which hold many elements in one string: listpacks, ziplists and intsets.

use std::ops::Range;
use std::str::FromStr;

use crate::error::{Error, Result, ensure};

const END: u8 = 0xff;
/// The count in the header of a listpack or a ziplist that has this many elements, or more.
const UNKNOWN_COUNT: u64 = 0xffff;

#[derive(Clone, Copy, PartialEq)]
pub enum Packing {
    Listpack,
    Ziplist,
    Intset,
}

enum Element {
    Integer(i64),
    Text(Range<usize>),
}

/// A cursor over the elements.
pub struct Packed {
    packing: Packing,
    bytes: Vec<u8>,
    position: usize,
    /// Where the elements end.
    end: usize,
    /// How many elements have yet to come, if the header says.
    left: Option<u64>,
    /// The size of each of an intset's elements.
    width: usize,
}

impl Packed {
    pub fn open(packing: Packing, bytes: Vec<u8>) -> Result<Self> {
        let size = bytes.len();
        let mut packed = Self { packing, bytes, position: 0, end: size, left: None, width: 0 };
        if packing == Packing::Intset {
            packed.width = packed.unsigned(4)? as usize;
            packed.left = Some(packed.unsigned(4)?);
            ensure([2, 4, 8].contains(&packed.width), "an intset has an unknown width")?;
            return Ok(packed);
        }
        ensure(packed.unsigned(4)? == size as u64, "a packed value has the wrong size")?;
        if packing == Packing::Ziplist {
            // Where the last element is.
            packed.take(4)?;
        }
        packed.left = Some(packed.unsigned(2)?).filter(|count| *count != UNKNOWN_COUNT);
        ensure(
            packed.position < size && packed.bytes[size - 1] == END,
            "a packed value has no end",
        )?;
        packed.end -= 1;
        Ok(packed)
    }

    pub fn has_more(&self) -> Result<bool> {
        let has_more = self.position < self.end;
        let agrees = self.left.is_none_or(|left| has_more == (left > 0));
        ensure(agrees, "a packed value has the wrong count").map(|()| has_more)
    }

    pub fn string(&mut self) -> Result<Vec<u8>> {
        Ok(match self.element()? {
            Element::Integer(integer) => integer.to_string().into_bytes(),
            Element::Text(range) => self.bytes[range].to_vec(),
        })
    }

    pub fn integer(&mut self) -> Result<i64> {
        match self.element()? {
            Element::Integer(integer) => Ok(integer),
            Element::Text(range) => parse(&self.bytes[range]),
        }
    }

    pub fn count(&mut self) -> Result<u64> {
        self.integer()?.try_into().map_err(|_| Error::Damaged("a count is negative"))
    }

    pub fn score(&mut self) -> Result<f64> {
        match self.element()? {
            Element::Integer(integer) => Ok(integer as f64),
            Element::Text(range) => parse(&self.bytes[range]),
        }
    }

    fn element(&mut self) -> Result<Element> {
        ensure(self.has_more()?, "a packed value lacks an element")?;
        self.left = self.left.map(|left| left - 1);
        match self.packing {
            Packing::Listpack => self.listpack_element(),
            Packing::Ziplist => self.ziplist_element(),
            Packing::Intset => self.signed(self.width),
        }
    }

    fn listpack_element(&mut self) -> Result<Element> {
        let start = self.position;
        let first = self.unsigned(1)?;
        let element = match first {
            0x00..=0x7f => Element::Integer(first as i64),
            0x80..=0xbf => self.text(first & 0x3f)?,
            0xc0..=0xdf => Element::Integer(extend_sign(first << 8 | self.unsigned(1)?, 13)),
            0xe0..=0xef => self.unsigned(1).and_then(|low| self.text((first & 0xf) << 8 | low))?,
            0xf0 => self.unsigned(4).and_then(|length| self.text(length))?,
            0xf1..=0xf3 => self.signed(first as usize - 0xef)?,
            0xf4 => self.signed(8)?,
            _ => return Err(Error::Damaged("a listpack has an unknown encoding")),
        };
        // The element's size follows, in groups of seven bits. Older servers put a zero group in
        // front of some sizes.
        let (size, mut stated) = (self.position - start, 0);
        while stated < size {
            stated = stated << 7 | self.unsigned(1)? as usize & 0x7f;
        }
        ensure(stated == size, "a listpack's element has the wrong size").map(|()| element)
    }

    fn ziplist_element(&mut self) -> Result<Element> {
        // The size of the previous element takes one byte or five.
        if self.unsigned(1)? == 0xfe {
            self.take(4)?;
        }
        let first = self.unsigned(1)?;
        match first {
            0x00..=0x3f => self.text(first),
            0x40..=0x7f => self.unsigned(1).and_then(|low| self.text((first & 0x3f) << 8 | low)),
            0x80 => self.unsigned(4).and_then(|length| self.text(length.swap_bytes() >> 32)),
            0xc0 => self.signed(2),
            0xd0 => self.signed(4),
            0xe0 => self.signed(8),
            0xf0 => self.signed(3),
            0xf1..=0xfd => Ok(Element::Integer(first as i64 - 0xf1)),
            0xfe => self.signed(1),
            _ => Err(Error::Damaged("a ziplist has an unknown encoding")),
        }
    }

    fn take(&mut self, count: usize) -> Result<Range<usize>> {
        ensure(count <= self.end - self.position, "a packed value ends within an element")?;
        self.position += count;
        Ok(self.position - count..self.position)
    }

    fn text(&mut self, length: u64) -> Result<Element> {
        self.take(length as usize).map(Element::Text)
    }

    /// A little-endian number of up to eight bytes.
    fn unsigned(&mut self, width: usize) -> Result<u64> {
        let range = self.take(width)?;
        Ok(self.bytes[range].iter().rfold(0, |number, byte| number << 8 | u64::from(*byte)))
    }

    fn signed(&mut self, width: usize) -> Result<Element> {
        Ok(Element::Integer(extend_sign(self.unsigned(width)?, 8 * width)))
    }
}

/// The value of the lowest `bits` bits, in two's complement.
fn extend_sign(number: u64, bits: usize) -> i64 {
    (number << (64 - bits)) as i64 >> (64 - bits)
}

pub fn parse<T: FromStr>(text: &[u8]) -> Result<T> {
    let number = str::from_utf8(text).ok().and_then(|text| text.parse().ok());
    number.ok_or(Error::Damaged("a number is malformed"))
}
