//! Replacements for standard functions that would load bytecode, or share state between scripts.

use mlua::Value;

use crate::limits::MAX_SCRIPT_BYTES;
use crate::native::{Call, Library, Returned, load};

pub(super) const BASE: Library =
    &[("check_time", check_time), ("compile", compile), ("register", super::register::register)];
pub(super) const MATH: Library = &[("random", random), ("randomseed", randomseed)];

fn check_time(call: &Call) -> Returned {
    call.session.check()?;
    call.returns(())
}

/// A function from source text and its globals, or nil and the reason.
fn compile(call: &Call) -> Returned {
    call.session.check()?;
    let (code, globals) = (call.string(1)?.as_bytes().to_vec(), call.lua.unpack(call.value(2)?)?);
    if code.len() > MAX_SCRIPT_BYTES {
        return call.returns((Value::Nil, "the chunk is too long"));
    }
    match load(call.lua, &code, "=(load)", globals) {
        Err(mlua::Error::SyntaxError { message, .. }) => call.returns((Value::Nil, message)),
        compiled => call.returns(compiled?),
    }
}

fn random(call: &Call) -> Returned {
    let range = match call.count {
        0 => None,
        1 => Some(1..=call.integer(1)?),
        2 => Some(call.integer(1)?..=call.integer(2)?),
        _ => return super::fail("wrong number of arguments"),
    };
    let mut random = call.session.random.borrow_mut();
    let random = random.get_or_insert_with(|| fastrand::Rng::with_seed(0));
    match range {
        None => call.returns(random.f64()),
        Some(range) if range.is_empty() => Err(call.bad_argument(call.count, "interval is empty")),
        Some(range) => call.returns(random.i64(range)),
    }
}

fn randomseed(call: &Call) -> Returned {
    call.session.random.replace(Some(fastrand::Rng::with_seed(call.integer(1)?.cast_unsigned())));
    call.returns(())
}
