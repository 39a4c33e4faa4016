//! The sizes of batches.

/// A batch, or the reply to a run, ends between commands once it has grown to this size.
pub(crate) const FULL_BYTES: usize = 2 << 20;

/// An upper bound on the size of an entry. A command or a step of the sweep begins only while the
/// batch is not full, and fails if it adds more than `MAX_LOGGED_BYTES`. The last 4 MiB are ample
/// for the batch's own fields and for the effects that clear receipt slots.
pub const MAX_ENTRY_BYTES: usize = FULL_BYTES + commands::limits::MAX_LOGGED_BYTES + (4 << 20);
