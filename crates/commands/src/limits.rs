//! The sizes past which a command is refused.

pub use lua::limits::MAX_SCRIPT_BYTES;

/// The most that one command may produce, effects and reply together. It leaves room to store
/// and return the largest argument in one step.
pub const MAX_OUTPUT_BYTES: usize = 144 << 20;

/// The most that one command, or one step of the sweep, may add to a log entry: its output, the
/// names of the keys that it touched, and the messages and notifications that it published. A
/// larger entry could not be sent to the other nodes.
pub const MAX_LOGGED_BYTES: usize = 240 << 20;

/// The most that a touched name or a message takes in a log entry, beside its own bytes.
pub const NOTICE_OVERHEAD_BYTES: usize = 20;

/// `XREAD`, `XREADGROUP` and `XAUTOCLAIM` stop adding entries to a reply at this size, so that any
/// backlog can be drained.
pub const READ_BUDGET_BYTES: usize = 32 << 20;

/// The most entries in a reply to `XREAD` or `XREADGROUP`. Tiny entries would keep other clients
/// waiting long before they used up the bytes.
pub const MAX_READ_ENTRIES: usize = 100_000;

/// The most pending entries that one `XREADGROUP` or `XAUTOCLAIM` takes. It is lower than the limit
/// above because each such entry may have its own record to replace, in three trees, while new
/// entries share records.
pub const MAX_REDELIVERED_ENTRIES: usize = 10_000;

/// The most keys that one command may combine or wait on, and about the memory that each takes.
pub const MAX_OPEN_KEYS: usize = 100_000;
pub const OPEN_KEY_BYTES: usize = 1 << 10;

/// How many of the scripts sent with `EVAL` are kept for `EVALSHA`, and their total size.
pub const MAX_CACHED_SCRIPTS: u64 = 500;
pub const MAX_CACHED_SCRIPT_BYTES: u64 = 16 << 20;

/// Every node keeps a copy of all users in memory, and reads it anew at each change.
pub const MAX_USERS: usize = 1000;
pub const MAX_USER_BYTES: usize = 64 << 10;

/// The most keys that a node tracks for its clients' caches.
pub const MAX_TRACKED_KEYS: usize = 1_000_000;

/// Every write to a list or a stream is matched against all rules.
pub const MAX_RULES: usize = 1000;
pub const MAX_RULE_BYTES: usize = 2048;

/// A dead letter keeps this much of its worker's text.
pub const MAX_REASON_BYTES: usize = 16 << 10;

/// An import's record is written anew with each of its batches.
pub const MAX_IMPORT_TEXT_BYTES: usize = 4 << 10;
/// An importer that dies keeps expired keys on the disk for at most this long.
pub const MAX_IMPORT_HOLD_MS: u64 = 60 * 60 * 1000;
