//! `struct`: packs values as C would lay them out, on a 64-bit little-endian machine.

use mlua::{MultiValue, Value};
use resp::until_nul;

use super::{MAX_RESULTS, fail};
use crate::native::{Call, Library, Returned};

const MAX_INTEGER_BYTES: usize = 32;
const NATIVE_ALIGNMENT: usize = 8;

pub(super) const LIBRARY: Library = &[("pack", pack), ("size", size), ("unpack", unpack)];

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Signed,
    Unsigned,
    Float,
    Padding,
    /// Of a fixed size. With a size of zero, the data decides.
    Chars,
    /// Ended by a NUL.
    Terminated,
}

/// Reads a format string, field by field.
struct Format<'a> {
    call: &'a Call<'a>,
    rest: &'a [u8],
    big_endian: bool,
    alignment: usize,
}

impl<'a> Format<'a> {
    fn new(call: &'a Call<'a>, text: &'a [u8]) -> Self {
        Self { call, rest: until_nul(text), big_endian: false, alignment: 1 }
    }

    /// The next field's kind and size.
    fn next(&mut self) -> mlua::Result<Option<(Kind, usize)>> {
        while let Some(&option) = self.rest.split_off_first() {
            self.call.session.spend(16)?;
            let integer = if option.is_ascii_lowercase() { Kind::Signed } else { Kind::Unsigned };
            return Ok(Some(match option {
                b'b' | b'B' => (integer, 1),
                b'h' | b'H' => (integer, 2),
                b'l' | b'L' | b'T' => (integer, 8),
                b'i' | b'I' => match self.count_or(4)? {
                    size @ ..=MAX_INTEGER_BYTES => (integer, size),
                    size => fail(format_args!(
                        "integral size {size} is larger than limit of {MAX_INTEGER_BYTES}"
                    ))?,
                },
                b'f' => (Kind::Float, 4),
                b'd' => (Kind::Float, 8),
                b'x' => (Kind::Padding, 1),
                b'c' => (Kind::Chars, self.count_or(1)?),
                b's' => (Kind::Terminated, 0),
                setting => {
                    self.set(setting)?;
                    continue;
                }
            }));
        }
        Ok(None)
    }

    fn set(&mut self, option: u8) -> mlua::Result<()> {
        match option {
            b' ' => {}
            b'<' | b'>' => self.big_endian = option == b'>',
            b'!' => match self.count_or(NATIVE_ALIGNMENT)? {
                alignment if alignment.is_power_of_two() => self.alignment = alignment,
                other => return fail(format_args!("alignment {other} is not a power of 2")),
            },
            _ => {
                let why = format!("invalid format option '{}'", char::from(option));
                return Err(self.call.bad_argument(1, why));
            }
        }
        Ok(())
    }

    fn count_or(&mut self, default: usize) -> mlua::Result<usize> {
        let digits = self.rest.iter().take_while(|byte| byte.is_ascii_digit()).count();
        match self.rest.split_off(..digits).unwrap_or_default() {
            [] => Ok(default),
            digits => String::from_utf8_lossy(digits)
                .parse::<i32>()
                .map_or_else(|_| fail("integral size overflow"), |count| Ok(count as usize)),
        }
    }

    /// Where a field begins, if the last one ended at `offset`.
    fn align(&self, offset: usize, kind: Kind, size: usize) -> usize {
        if kind == Kind::Chars || size == 0 {
            return offset;
        }
        offset.next_multiple_of(size.min(self.alignment))
    }

    /// Turns little-endian bytes into the format's order, or back.
    fn ordered(&self, mut bytes: Vec<u8>) -> Vec<u8> {
        if self.big_endian {
            bytes.reverse();
        }
        bytes
    }
}

fn pack(call: &Call) -> Returned {
    let text = call.string(1)?.as_bytes().to_vec();
    let (mut format, mut output, mut position) = (Format::new(call, &text), Vec::new(), 1);
    while let Some((kind, size)) = format.next()? {
        output.resize(format.align(output.len(), kind, size), 0);
        position += usize::from(kind != Kind::Padding);
        let bytes = match kind {
            Kind::Padding => vec![0],
            Kind::Signed | Kind::Unsigned => {
                let mut bytes = (call.number(position)? as i128 as u64).to_le_bytes().to_vec();
                bytes.resize(size, 0);
                format.ordered(bytes)
            }
            Kind::Float if size == 4 => {
                format.ordered((call.number(position)? as f32).to_le_bytes().into())
            }
            Kind::Float => format.ordered(call.number(position)?.to_le_bytes().into()),
            Kind::Terminated => call.string(position)?.as_bytes_with_nul().to_vec(),
            Kind::Chars if size == 0 => call.string(position)?.as_bytes().to_vec(),
            Kind::Chars => (call.string(position)?.as_bytes().get(..size).map(<[u8]>::to_vec))
                .ok_or_else(|| call.bad_argument(position, "string too short"))?,
        };
        call.session.append(&mut output, &bytes)?;
    }
    call.returns_bytes(output)
}

/// Returns the values, and then the position after them.
fn unpack(call: &Call) -> Returned {
    let (text, data) = (call.string(1)?, call.string(2)?);
    let (text, data) = (text.as_bytes(), data.as_bytes());
    let mut offset = usize::try_from(call.integer_or(3, 1)?.saturating_sub(1))
        .map_err(|_| call.bad_argument(3, "offset must be 1 or greater"))?;
    let too_short = || call.bad_argument(2, "data string too short");
    let (mut format, mut values) = (Format::new(call, &text), MultiValue::new());
    while let Some((kind, mut size)) = format.next()? {
        if values.len() == MAX_RESULTS {
            return fail("too many results");
        }
        offset = format.align(offset, kind, size);
        let rest = data.get(offset..).ok_or_else(too_short)?;
        if kind == Kind::Terminated {
            size = memchr::memchr(0, rest).map_or_else(|| fail("unfinished string in data"), Ok)?;
        } else if kind == Kind::Chars && size == 0 {
            let previous = call.lua.coerce_number(values.pop_back().unwrap_or(Value::Nil))?;
            let previous =
                previous.map_or_else(|| fail("format 'c0' needs a previous size"), Ok)?;
            size = usize::try_from(previous as i64).map_err(|_| too_short())?;
        }
        let bytes = rest.get(..size).ok_or_else(too_short)?;
        offset += size + usize::from(kind == Kind::Terminated);
        values.push_back(match kind {
            Kind::Padding => continue,
            Kind::Chars | Kind::Terminated => Value::String(call.lua.create_string(bytes)?),
            _ => Value::Number(read_number(kind, &format.ordered(bytes.to_vec()))),
        });
    }
    values.push_back(Value::Number(offset as f64 + 1.0));
    Ok(values)
}

fn read_number(kind: Kind, little_endian: &[u8]) -> f64 {
    let bits = little_endian.iter().rfold(0, |bits, byte| bits << 8 | u64::from(*byte));
    match (kind, little_endian.len()) {
        (Kind::Float, 4) => f32::from_bits(bits as u32).into(),
        (Kind::Float, _) => f64::from_bits(bits),
        (Kind::Signed, size @ 1..) => {
            let spare = 64 - 8 * size.min(8);
            ((bits << spare).cast_signed() >> spare) as f64
        }
        _ => bits as f64,
    }
}

fn size(call: &Call) -> Returned {
    let text = call.string(1)?.as_bytes().to_vec();
    let (mut format, mut total) = (Format::new(call, &text), 0);
    while let Some((kind, size)) = format.next()? {
        total = match (kind, size) {
            (Kind::Terminated, _) => Err(call.bad_argument(1, "option 's' has no fixed size"))?,
            (Kind::Chars, 0) => Err(call.bad_argument(1, "option 'c0' has no fixed size"))?,
            _ => format.align(total, kind, size) + size,
        };
    }
    call.returns(total)
}
