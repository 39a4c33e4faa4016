//! Builds a listpack, which is how a dump holds a stream's entries.

use crate::error::{Error, Result};

/// Its size and its count.
const HEADER: usize = 6;

#[derive(Default)]
pub struct Listpack {
    elements: Vec<u8>,
    count: usize,
    /// Redis 7.0 and 8.8 encode a few sizes of element differently. This has the newer form, which
    /// an older server would misread.
    pub has_disputed_size: bool,
}

impl Listpack {
    pub fn size(&self) -> usize {
        self.elements.len()
    }

    pub fn integer(&mut self, integer: i64) {
        let bytes = integer.to_le_bytes();
        match integer {
            0..0x80 => self.element(&bytes[..1], &[]),
            -0x1000..0x1000 => self.element(&[0xc0 | bytes[1] & 0x1f, bytes[0]], &[]),
            -0x8000..0x8000 => self.element(&[0xf1], &bytes[..2]),
            -0x80_0000..0x80_0000 => self.element(&[0xf2], &bytes[..3]),
            -0x8000_0000..0x8000_0000 => self.element(&[0xf3], &bytes[..4]),
            _ => self.element(&[0xf4], &bytes),
        }
    }

    pub fn string(&mut self, string: &[u8]) {
        let [a, b, c, d] = (string.len() as u32).to_le_bytes();
        match string.len() {
            0..0x40 => self.element(&[0x80 | a], string),
            0x40..0x1000 => self.element(&[0xe0 | b, a], string),
            _ => self.element(&[0xf0, a, b, c, d], string),
        }
    }

    fn element(&mut self, encoding: &[u8], data: &[u8]) {
        self.elements.extend_from_slice(encoding);
        self.elements.extend_from_slice(data);
        // The size follows in groups of seven bits. All but the first have the top bit set.
        let size = encoding.len() + data.len();
        let groups = size.ilog2() / 7 + 1;
        for group in (0..groups).rev() {
            let mark = if group + 1 == groups { 0 } else { 0x80 };
            self.elements.push(mark | (size >> (7 * group)) as u8 & 0x7f);
        }
        self.has_disputed_size |= groups > 1 && size + 1 == 1 << (7 * groups);
        self.count += 1;
    }

    /// The encoding of this listpack's elements followed by those of another.
    pub fn joined_with(&self, rest: &Self) -> Result<Vec<u8>> {
        let size = u32::try_from(HEADER + self.size() + rest.size() + 1);
        let size = size.map_err(|_| Error::Unwritable("an entry is too long"))?.to_le_bytes();
        let count = u16::try_from(self.count + rest.count).unwrap_or(u16::MAX).to_le_bytes();
        Ok([&size[..], &count, &self.elements, &rest.elements, &[0xff]].concat())
    }
}
