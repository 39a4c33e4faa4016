//! The parts of a script's libraries that are written in Rust. `sandbox.lua` puts them in place.

mod base;
mod bit;
mod json;
mod message_pack;
mod patterns;
mod redis;
mod register;
mod structs;

use crate::limits::MAX_HELD_VALUES;
use crate::native::Library;

pub(crate) const ALL: &[(&str, Library)] = &[
    ("base", base::BASE),
    ("bit", bit::LIBRARY),
    ("cjson", json::LIBRARY),
    ("cmsgpack", message_pack::LIBRARY),
    ("math", base::MATH),
    ("patterns", patterns::LIBRARY),
    ("redis", redis::LIBRARY),
    ("struct", structs::LIBRARY),
];

/// The most values that one call may decode and return. Each is held until the call ends.
const MAX_RESULTS: usize = MAX_HELD_VALUES / 2;

fn fail<T>(message: impl std::fmt::Display) -> mlua::Result<T> {
    Err(mlua::Error::runtime(message))
}
