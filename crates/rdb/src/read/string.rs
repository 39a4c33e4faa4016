//! Strings, which are stored as they are, as integers, or compressed with LZF.

use std::io::BufRead;

use super::input::{Input, Prefix};
use crate::error::{Error, Result, ensure};

/// How much of a long string is read at a time.
const PIECE: usize = 1 << 20;
/// How far back LZF can refer.
const WINDOW: usize = 8 << 10;

/// The rest of a string that is being read.
pub struct Pieces {
    left: u64,
    encoding: Encoding,
}

enum Encoding {
    Plain,
    Integer(i32),
    Lzf { compressed_left: u64, window: Vec<u8> },
}

impl Pieces {
    pub fn open(input: &mut Input<impl BufRead>) -> Result<Self> {
        let pieces = Self::read_prefix(input)?;
        if input.is_limit_shared {
            input.check_length(pieces.left)?;
            input.limit -= pieces.left as usize;
        }
        Ok(pieces)
    }

    fn read_prefix(input: &mut Input<impl BufRead>) -> Result<Self> {
        let integer = match input.prefix()? {
            Prefix::Length(left) => return Ok(Self { left, encoding: Encoding::Plain }),
            Prefix::Special(0) => i8::from_le_bytes(input.array()?).into(),
            Prefix::Special(1) => i16::from_le_bytes(input.array()?).into(),
            Prefix::Special(2) => i32::from_le_bytes(input.array()?),
            Prefix::Special(3) => {
                let encoding = Encoding::Lzf { compressed_left: input.number()?, window: vec![] };
                return Ok(Self { left: input.number()?, encoding });
            }
            Prefix::Special(_) => return Err(Error::Damaged("a string has an unknown encoding")),
        };
        Ok(Self { left: 0, encoding: Encoding::Integer(integer) })
    }

    pub fn is_finished(&self) -> bool {
        self.left == 0
    }

    /// There is always a first piece. Ask for another only if the string is not finished.
    pub fn next(&mut self, input: &mut Input<impl BufRead>) -> Result<Vec<u8>> {
        self.read(input, PIECE)
    }

    /// Reads about as many bytes as are wanted, or all that are left.
    fn read(&mut self, input: &mut Input<impl BufRead>, wanted: usize) -> Result<Vec<u8>> {
        let wanted = self.left.min(wanted as u64) as usize;
        let mut bytes = Vec::new();
        match &mut self.encoding {
            Encoding::Integer(integer) => return Ok(integer.to_string().into_bytes()),
            Encoding::Plain => {
                input.append(&mut bytes, wanted)?;
                self.left -= wanted as u64;
            }
            Encoding::Lzf { compressed_left, window } => {
                let wrong_length = || Error::Damaged("a compressed string has the wrong length");
                bytes.extend_from_slice(window);
                while bytes.len() - window.len() < wanted {
                    let used = decompress_step(input, &mut bytes)?;
                    *compressed_left =
                        compressed_left.checked_sub(used).ok_or_else(wrong_length)?;
                }
                let (earlier, made) = (window.len(), (bytes.len() - window.len()) as u64);
                self.left = self.left.checked_sub(made).ok_or_else(wrong_length)?;
                if self.left > 0 {
                    *window = bytes[bytes.len().saturating_sub(WINDOW)..].to_vec();
                } else if *compressed_left > 0 {
                    return Err(wrong_length());
                }
                bytes.drain(..earlier);
            }
        }
        Ok(bytes)
    }
}

/// Appends one run of literal bytes, or one copy of earlier bytes. Returns how many bytes it read.
fn decompress_step(input: &mut Input<impl BufRead>, bytes: &mut Vec<u8>) -> Result<u64> {
    let control = input.byte()?;
    let (short_length, low_bits) = (usize::from(control >> 5), usize::from(control & 0x1f));
    if short_length == 0 {
        input.append(bytes, low_bits + 1)?;
        return Ok(low_bits as u64 + 2);
    }
    let is_long = short_length == 7;
    let length = 2 + short_length + if is_long { input.byte()?.into() } else { 0 };
    let distance = (low_bits << 8 | usize::from(input.byte()?)) + 1;
    ensure(distance <= bytes.len(), "a compressed string refers to bytes before its start")?;
    // A copy may overlap itself, and then repeats.
    let (start, end) = (bytes.len() - distance, bytes.len() + length);
    while bytes.len() < end {
        bytes.extend_from_within(start..bytes.len().min(start + end - bytes.len()));
    }
    Ok(2 + u64::from(is_long))
}

impl<R: BufRead> Input<R> {
    pub fn string(&mut self) -> Result<Vec<u8>> {
        let mut pieces = Pieces::open(self)?;
        if !self.is_limit_shared {
            self.check_length(pieces.left)?;
        }
        pieces.read(self, usize::MAX)
    }

    pub fn skip_string(&mut self) -> Result<()> {
        let mut pieces = Pieces::open(self)?;
        pieces.next(self)?;
        while !pieces.is_finished() {
            pieces.next(self)?;
        }
        Ok(())
    }
}
