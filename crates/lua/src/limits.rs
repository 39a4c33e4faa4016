//! What one script may use.

use std::time::Duration;

/// A script holds up every other write, so this is well under the default request timeout.
pub const MAX_SCRIPT_TIME: Duration = Duration::from_secs(2);

/// What a script may allocate beyond its arguments, garbage included.
pub const MAX_SCRIPT_MEMORY_BYTES: usize = 256 << 20;

/// The longest source of a script. Nothing can interrupt the compiler.
pub const MAX_SCRIPT_BYTES: usize = 1 << 20;

/// How deeply tables may nest in a reply, in JSON or in MessagePack.
pub(crate) const MAX_DEPTH: usize = 1000;

/// The most Lua values that Rust holds at once: a few for each level of nesting. mlua keeps them
/// on a Lua stack, which has room for 8000.
pub(crate) const MAX_HELD_VALUES: usize = 6000;
