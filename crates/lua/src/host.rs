//! What a script needs from the code that runs it.

use std::sync::Arc;

use resp::Reply;

use crate::error::Error;
use crate::watchdog::ScriptGuard;

/// Serves `redis.acl_check_cmd`: says whether the script's user may run a command. An `Err` is the
/// message that the script is to raise.
pub type PermissionCheck = Box<dyn Fn(&[&[u8]]) -> Result<bool, &'static str>>;

/// One script's access to the data.
pub trait Host {
    /// When a method returns this, the script stops, and no `pcall` can catch it.
    type Error: From<Error>;

    /// Serves `redis.call`: runs a command and writes its reply, which may be an error reply.
    fn call(&mut self, words: &[&[u8]], reply: &mut Reply) -> Result<(), Self::Error>;

    /// Fails if the script's effects so far, together with its own `reply`, are too large.
    fn check_output(&self, reply: &Reply) -> Result<(), Self::Error>;

    /// What the script may allocate beyond its arguments.
    fn memory_limit(&self) -> usize;

    fn permission_check(&self) -> PermissionCheck;

    /// The generator behind `math.random`.
    fn random(&mut self) -> fastrand::Rng;

    /// Without a guard, the script has no timeout and cannot be killed.
    fn guard(&self) -> Option<Arc<ScriptGuard>>;
}
