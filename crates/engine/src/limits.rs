//! The sizes of batches, and the lengths of turns.

use std::time::Duration;

/// A run ends between commands once it has executed for this long. Its node sends the rest as a new
/// run, which waits for its next turn.
pub(crate) const TURN: Duration = Duration::from_millis(5);

/// The turn of a run that no other is known to wait for. Each cut costs its client a commit.
pub(crate) const UNCONTENDED_TURN: Duration = Duration::from_millis(20);

/// How long a script may delay the replies to earlier commands. It is then undone, and runs again
/// once those replies are out. Otherwise their clients would time out, and send them a second time.
pub(crate) const MAX_REPLY_DELAY: Duration = Duration::from_millis(250);

/// A command or a transaction that executes for this long is reported.
pub(crate) const LONG_COMMAND: Duration = Duration::from_secs(1);

/// A batch, or the reply to a run, ends between commands once it has grown to this size.
pub(crate) const FULL_BYTES: usize = 2 << 20;

/// Larger replies get a receipt even if their run wrote nothing. They can then wait on disk until
/// their node has memory for them.
pub(crate) const MAX_HELD_REPLY_BYTES: usize = 512 << 10;

/// An upper bound on the size of an entry. A command or a step of the sweep begins only while the
/// batch is not full, and fails if it adds more than `MAX_LOGGED_BYTES`. The last 4 MiB are ample
/// for the batch's own fields and for the effects that clear receipt slots.
pub const MAX_ENTRY_BYTES: usize = FULL_BYTES + commands::limits::MAX_LOGGED_BYTES + (4 << 20);
