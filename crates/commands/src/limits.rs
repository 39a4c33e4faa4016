//! The sizes past which a command is refused.

use store::Txn;

use crate::{Error, Result};

/// The most that one command may produce, effects and reply together. It leaves room to store
/// and return the largest argument in one step.
pub const MAX_OUTPUT_BYTES: usize = 144 << 20;

/// `XREAD`, `XREADGROUP` and `XAUTOCLAIM` stop adding entries to a reply at this size, so that any
/// backlog can be drained.
pub const READ_BUDGET_BYTES: usize = 32 << 20;

/// The most entries in a reply to `XREAD` or `XREADGROUP`. Tiny entries would keep other clients
/// waiting long before they used up the bytes.
pub const MAX_READ_ENTRIES: usize = 100_000;

/// The most pending entries that one `XREADGROUP` or `XAUTOCLAIM` takes. It is lower because each
/// may have a record of its own to replace, in three trees, while new entries share records.
pub const MAX_REDELIVERED_ENTRIES: usize = 10_000;

/// Stops a data type's loop whose writes have no bound, before they fill the memory.
pub(crate) fn check_effects(txn: &Txn) -> Result<()> {
    if txn.command_bytes() > MAX_OUTPUT_BYTES { Err(Error::output_too_large()) } else { Ok(()) }
}
