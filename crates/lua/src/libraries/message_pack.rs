//! `cmsgpack`. As in Redis, it knows neither the binary nor the extension types.

use mlua::{MultiValue, Table, Value};
use rmp::{Marker, encode};

use super::{MAX_RESULTS, fail};
use crate::limits::MAX_DEPTH;
use crate::native::{Call, Library, Returned, descend, number};
use crate::session::Session;

/// A table nested deeper than this is packed as nil, which ends any cycle.
const MAX_PACKED_DEPTH: usize = 16;

pub(super) const LIBRARY: Library = &[
    ("pack", pack),
    ("unpack", |call| unpack(call, 0, 0)),
    ("unpack_one", |call| unpack(call, 1, call.integer_or(2, 0)?)),
    ("unpack_limit", |call| unpack(call, call.integer(2)?, call.integer_or(3, 0)?)),
];

fn pack(call: &Call) -> Returned {
    if call.count == 0 {
        return Err(call.bad_argument(0, "MessagePack pack needs input."));
    }
    let mut packer = Packer { session: call.session, output: Vec::new() };
    for position in 1..=call.count {
        packer.value(&call.value(position)?, 0)?;
    }
    call.returns_bytes(packer.output)
}

struct Packer<'a> {
    session: &'a Session,
    output: Vec<u8>,
}

impl Packer<'_> {
    fn value(&mut self, value: &Value, depth: usize) -> mlua::Result<()> {
        self.session.spend(16)?;
        self.session.check_size(self.output.len())?;
        let output = &mut self.output;
        match (value, number(value)) {
            (_, Some(number)) if number < i64::MAX as f64 && number as i64 as f64 == number => {
                written(encode::write_sint(output, number as i64))
            }
            (_, Some(number)) if f64::from(number as f32) == number => {
                written(encode::write_f32(output, number as f32))
            }
            (_, Some(number)) => written(encode::write_f64(output, number)),
            (Value::Boolean(boolean), _) => written(encode::write_bool(output, *boolean)),
            (Value::String(string), _) => {
                written(encode::write_str_len(output, string.as_bytes().len() as u32))?;
                self.session.append(output, &string.as_bytes())
            }
            (Value::Table(table), _) if depth < MAX_PACKED_DEPTH => self.table(table, depth + 1),
            _ => written(encode::write_nil(output)),
        }
    }

    /// It is an array if its keys are exactly 1 to n.
    fn table(&mut self, table: &Table, depth: usize) -> mlua::Result<()> {
        let pairs = table.pairs::<Value, Value>().count();
        if table.sequence_values::<Value>().count() == pairs {
            written(encode::write_array_len(&mut self.output, pairs as u32))?;
            return table.sequence_values().try_for_each(|item| self.value(&item?, depth));
        }
        written(encode::write_map_len(&mut self.output, pairs as u32))?;
        table
            .for_each(|key, value| self.value(&key, depth).and_then(|()| self.value(&value, depth)))
    }
}

fn written<T>(outcome: Result<T, impl std::fmt::Display>) -> mlua::Result<()> {
    outcome.map(drop).map_err(mlua::Error::runtime)
}

/// With neither a limit nor an offset, returns all the values. Otherwise the offset of the next
/// comes first, which is -1 at the end.
fn unpack(call: &Call, limit: i64, offset: i64) -> Returned {
    let input = call.string(1)?;
    let input = input.as_bytes();
    let (Ok(count), Ok(start)) = (usize::try_from(limit), usize::try_from(offset)) else {
        return fail(format_args!(
            "Invalid request to unpack with offset of {offset} and limit of {limit}."
        ));
    };
    let Some(rest) = input.get(start..) else {
        let length = input.len();
        return fail(format_args!("Start offset {offset} greater than input length {length}."));
    };
    let everything = count == 0 && start == 0;
    let (mut unpacker, mut values) = (Unpacker { call, rest }, MultiValue::new());
    while !unpacker.rest.is_empty() && (everything || values.len() < count) {
        if values.len() == MAX_RESULTS {
            return fail("too many values at once; use unpack_one or unpack_limit");
        }
        values.push_back(unpacker.value(0)?);
    }
    if !everything {
        let left = unpacker.rest.len();
        values.push_front(Value::Number(if left == 0 {
            -1.0
        } else {
            (input.len() - left) as f64
        }));
    }
    Ok(values)
}

struct Unpacker<'a> {
    call: &'a Call<'a>,
    rest: &'a [u8],
}

impl<'a> Unpacker<'a> {
    fn value(&mut self, depth: usize) -> mlua::Result<Value> {
        self.call.session.spend(16)?;
        if depth > MAX_DEPTH {
            return fail("Too many nested data structures in input.");
        }
        let marker = Marker::from_u8(self.unsigned(1)? as u8);
        let width = width(marker);
        let size = match marker {
            Marker::FixStr(size) | Marker::FixArray(size) | Marker::FixMap(size) => size.into(),
            _ => self.unsigned(width)?,
        };
        use Marker::*;
        Ok(match marker {
            Null => Value::Nil,
            True | False => Value::Boolean(marker == True),
            FixPos(number) => Value::Number(number.into()),
            FixNeg(number) => Value::Number(number.into()),
            U8 | U16 | U32 | U64 => Value::Number(size as f64),
            I8 | I16 | I32 | I64 => {
                let spare = 64 - 8 * width;
                Value::Number(((size << spare).cast_signed() >> spare) as f64)
            }
            F32 => Value::Number(f32::from_bits(size as u32).into()),
            F64 => Value::Number(f64::from_bits(size)),
            FixStr(_) | Str8 | Str16 | Str32 => {
                Value::String(self.call.lua.create_string(self.take(size as usize)?)?)
            }
            FixArray(_) | Array16 | Array32 => descend(|| self.table(size, false, depth + 1))?,
            FixMap(_) | Map16 | Map32 => descend(|| self.table(size, true, depth + 1))?,
            _ => return fail("Bad data format in input."),
        })
    }

    fn table(&mut self, size: u64, has_keys: bool, depth: usize) -> mlua::Result<Value> {
        let table = self.call.lua.create_table()?;
        for index in 1..=size {
            let key = if has_keys { self.value(depth)? } else { Value::Number(index as f64) };
            if key.is_nil() || number(&key).is_some_and(f64::is_nan) {
                return fail("table index is nil or NaN");
            }
            table.raw_set(key, self.value(depth)?)?;
        }
        Ok(Value::Table(table))
    }

    fn unsigned(&mut self, width: usize) -> mlua::Result<u64> {
        Ok(self.take(width)?.iter().fold(0, |number, byte| number << 8 | u64::from(*byte)))
    }

    fn take(&mut self, length: usize) -> mlua::Result<&'a [u8]> {
        self.rest.split_off(..length).map_or_else(|| fail("Missing bytes in input."), Ok)
    }
}

/// How many bytes after `marker` hold its number or its size.
fn width(marker: Marker) -> usize {
    use Marker::*;
    match marker {
        U8 | I8 | Str8 => 1,
        U16 | I16 | Str16 | Array16 | Map16 => 2,
        U32 | I32 | F32 | Str32 | Array32 | Map32 => 4,
        U64 | I64 | F64 => 8,
        _ => 0,
    }
}
