//! What one script may use.

/// What all of a node's scripts together may write to its log.
pub(crate) const MAX_LOG_BYTES_PER_SECOND: usize = 64 << 10;

/// What a script may allocate beyond its arguments, garbage included.
pub const MAX_SCRIPT_MEMORY_BYTES: usize = 256 << 20;

/// The longest source of a script. Nothing can interrupt the compiler.
pub const MAX_SCRIPT_BYTES: usize = 1 << 20;

/// How deeply tables may nest in a reply, in JSON or in MessagePack.
pub(crate) const MAX_DEPTH: usize = 1000;

/// The most Lua values that Rust holds at once: a few for each level of nesting. mlua keeps them
/// on a Lua stack, which has room for 8000.
pub(crate) const MAX_HELD_VALUES: usize = 6000;
