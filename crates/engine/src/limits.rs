//! The sizes of batches.

/// A batch, or the reply to a run, ends between commands once it has grown to this size.
pub(crate) const FULL_BYTES: usize = 2 << 20;

/// No entry is larger. A command or a step of the sweep begins only while the batch is not full,
/// and is refused if it adds more than its limit. The rest is ample for the batch's own fields and
/// the receipt slots that it clears.
pub const MAX_ENTRY_BYTES: usize = FULL_BYTES + commands::limits::MAX_LOGGED_BYTES + (4 << 20);
