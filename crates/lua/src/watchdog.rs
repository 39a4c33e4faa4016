//! Tells running scripts when to stop. Nothing else can reach a script from outside, since the
//! thread that runs it handles no messages meanwhile.

use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicU64, AtomicUsize};
use std::time::Duration;

use crate::error::{Error, Result};
use crate::limits::MAX_SCRIPT_TIME;

/// Watches all the scripts of one node. Clones share it.
#[derive(Clone)]
pub struct Watchdog(Arc<Shared>);

struct Shared {
    clock: Box<dyn Fn() -> Duration + Send + Sync>,
    running: AtomicUsize,
    kills: AtomicU64,
}

/// Counts a script as running for as long as it lives, and says when the script must stop.
pub(crate) struct ScriptGuard {
    shared: Arc<Shared>,
    deadline: Duration,
    kills_before: u64,
}

impl Watchdog {
    /// `clock` is monotonic, and counts from any moment.
    pub fn new(clock: impl Fn() -> Duration + Send + Sync + 'static) -> Self {
        Self(Arc::new(Shared { clock: Box::new(clock), running: 0.into(), kills: 0.into() }))
    }

    /// Stops the scripts that are running now. Returns whether there are any.
    pub fn kill(&self) -> bool {
        let any = self.0.running.load(SeqCst) > 0;
        self.0.kills.fetch_add(u64::from(any), SeqCst);
        any
    }

    /// Starts the timeout of a script.
    pub(crate) fn watch(&self) -> ScriptGuard {
        // Read first, so that a kill which sees this script also reaches it.
        let kills_before = self.0.kills.load(SeqCst);
        self.0.running.fetch_add(1, SeqCst);
        ScriptGuard {
            shared: self.0.clone(),
            deadline: (self.0.clock)() + MAX_SCRIPT_TIME,
            kills_before,
        }
    }
}

impl ScriptGuard {
    pub(crate) fn check(&self) -> Result<()> {
        if self.shared.kills.load(SeqCst) != self.kills_before {
            return Err(Error::new(
                "ERR Script killed by user with SCRIPT KILL; it changed nothing",
            ));
        }
        if (self.shared.clock)() > self.deadline {
            return Err(Error::new(format!(
                "ERR the script ran for more than {MAX_SCRIPT_TIME:?}; it changed nothing"
            )));
        }
        Ok(())
    }
}

impl Drop for ScriptGuard {
    fn drop(&mut self) {
        self.shared.running.fetch_sub(1, SeqCst);
    }
}
