//! `cjson`. No JSON crate would do: strings here need not be UTF-8, and scripts depend on how
//! cjson prints numbers and words its errors.

mod decode;
mod encode;

use std::ops::RangeInclusive;

use mlua::Value;

use crate::json_settings::JsonSettings;
use crate::native::{Call, Library, Returned};

/// The field of a metatable which says that even an empty table is an array.
const ARRAY_MARK: &str = "__is_cjson_array";
const ANY_COUNT: RangeInclusive<usize> = 0..=i32::MAX as usize;
const ANY_DEPTH: RangeInclusive<usize> = 1..=i32::MAX as usize;

pub(super) const LIBRARY: Library = &[
    ("decode", |call| decode::decode(with_one_argument(call)?)),
    ("encode", |call| encode::encode(with_one_argument(call)?)),
    ("decode_array_with_array_mt", |call| switch(call, |it| &mut it.mark_arrays)),
    ("decode_invalid_numbers", |call| switch(call, |it| &mut it.decode_invalid_numbers)),
    ("decode_max_depth", |call| count(call, ANY_DEPTH, |it| &mut it.decode_depth)),
    ("encode_invalid_numbers", encode_invalid_numbers),
    ("encode_keep_buffer", |call| switch(call, |it| &mut it.keep_buffer)),
    ("encode_max_depth", |call| count(call, ANY_DEPTH, |it| &mut it.encode_depth)),
    ("encode_number_precision", |call| count(call, 1..=14, |it| &mut it.precision)),
    ("encode_sparse_array", encode_sparse_array),
];

fn with_one_argument<'a>(call: &'a Call<'a>) -> mlua::Result<&'a Call<'a>> {
    if call.count == 1 { Ok(call) } else { Err(call.bad_argument(1, "expected 1 argument")) }
}

type Field<T> = fn(&mut JsonSettings) -> &mut T;

/// Changes a setting if there is a `new` value, and returns what it now is.
fn update<T: Copy>(call: &Call, field: Field<T>, new: Option<T>) -> T {
    let mut settings = call.session.json.get();
    let value = new.unwrap_or(*field(&mut settings));
    *field(&mut settings) = value;
    call.session.json.set(settings);
    value
}

fn switch(call: &Call, field: Field<bool>) -> Returned {
    call.returns(update(call, field, switch_argument(call)?))
}

fn count(call: &Call, range: RangeInclusive<usize>, field: Field<usize>) -> Returned {
    call.returns(update(call, field, count_argument(call, 1, range)?))
}

fn encode_invalid_numbers(call: &Call) -> Returned {
    let as_null = call.value(1)?.as_string().is_some_and(|word| word == "null");
    let new = if as_null { Some(true) } else { switch_argument(call)? };
    let allowed = update(call, |it| &mut it.encode_invalid_numbers, new);
    let as_null = update(call, |it| &mut it.invalid_numbers_as_null, new.and(Some(as_null)));
    if as_null { call.returns("null") } else { call.returns(allowed) }
}

fn encode_sparse_array(call: &Call) -> Returned {
    call.returns((
        update(call, |it| &mut it.sparse_as_object, switch_argument(call)?),
        update(call, |it| &mut it.sparse_ratio, count_argument(call, 2, ANY_COUNT)?),
        update(call, |it| &mut it.sparse_safe, count_argument(call, 3, ANY_COUNT)?),
    ))
}

fn switch_argument(call: &Call) -> mlua::Result<Option<bool>> {
    match call.value(1)? {
        Value::Nil => Ok(None),
        Value::Boolean(on) => Ok(Some(on)),
        _ => match call.string(1)?.to_string_lossy().as_str() {
            word @ ("on" | "off") => Ok(Some(word == "on")),
            word => Err(call.bad_argument(1, format_args!("invalid option '{word}'"))),
        },
    }
}

fn count_argument(
    call: &Call,
    position: usize,
    range: RangeInclusive<usize>,
) -> mlua::Result<Option<usize>> {
    if call.value(position)?.is_nil() {
        return Ok(None);
    }
    let count = usize::try_from(call.integer(position)?).ok().filter(|it| range.contains(it));
    count.map(Some).ok_or_else(|| {
        let (low, high) = range.into_inner();
        call.bad_argument(position, format_args!("expected integer between {low} and {high}"))
    })
}
