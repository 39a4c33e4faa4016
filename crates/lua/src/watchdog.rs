//! Tells running scripts when to stop, and limits what they log. Nothing else can reach a script
//! from outside, since the thread that runs it handles no messages meanwhile.

use std::collections::BTreeSet;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use crate::error::{Error, Result};
use crate::limits::MAX_LOG_BYTES_PER_SECOND;

/// Watches the scripts of one node. Clones share it.
#[derive(Clone)]
pub struct Watchdog {
    node: Arc<Shared>,
    suspensions: Arc<AtomicUsize>,
}

struct Shared {
    clock: Box<dyn Fn() -> Duration + Send + Sync>,
    timeout: Duration,
    running: AtomicUsize,
    kills: AtomicU64,
    /// How many bytes scripts have asked to log in the second of the clock that is `log_second`.
    log_bytes: AtomicUsize,
    log_second: AtomicU64,
    abandoned: Mutex<BTreeSet<RequestId>>,
}

/// Names the request that a script belongs to, in whatever way the caller likes.
pub type RequestId = (u64, u64);

/// One try at a script. An *interrupted* try is stopped without being the script's fault, and the
/// caller may try again.
#[derive(Clone, Copy, Debug, Default)]
pub struct Attempt {
    /// The try is interrupted if this request is [abandoned](Watchdog::abandon).
    pub request: Option<RequestId>,
    pub interrupt_after: Option<Duration>,
}

/// Counts a script, or a transaction's scripts, as running for as long as it lives, and says when
/// they must stop.
pub struct ScriptGuard {
    watchdog: Watchdog,
    deadline: Duration,
    kills_before: u64,
    request: Option<RequestId>,
    interrupt_at: Option<Duration>,
    was_interrupted: AtomicBool,
}

/// While this lives, the scripts of some requests are interrupted.
pub struct Abandonment(Arc<Shared>, Vec<RequestId>);

/// While this lives, every script of its watchdog is stopped.
pub struct Suspension(Arc<AtomicUsize>);

impl Watchdog {
    /// `clock` is monotonic, and counts from any moment.
    pub fn new(clock: impl Fn() -> Duration + Send + Sync + 'static, timeout: Duration) -> Self {
        let node = Shared {
            clock: Box::new(clock),
            timeout,
            running: 0.into(),
            kills: 0.into(),
            log_bytes: 0.into(),
            log_second: 0.into(),
            abandoned: Mutex::default(),
        };
        Self { node: Arc::new(node), suspensions: Arc::default() }
    }

    /// A clone that is not suspended when this watchdog is.
    pub fn without_suspensions(&self) -> Self {
        Self { node: self.node.clone(), suspensions: Arc::default() }
    }

    pub fn now(&self) -> Duration {
        (self.node.clock)()
    }

    /// Stops the scripts that are running now. Returns whether there are any.
    pub fn kill(&self) -> bool {
        let any = self.node.running.load(SeqCst) > 0;
        self.node.kills.fetch_add(u64::from(any), SeqCst);
        any
    }

    /// Stops scripts whose outcome will be discarded, including any that start later.
    pub fn suspend(&self) -> Suspension {
        self.suspensions.fetch_add(1, SeqCst);
        Suspension(self.suspensions.clone())
    }

    /// Interrupts the scripts of requests that no one waits for any more.
    pub fn abandon(&self, requests: Vec<RequestId>) -> Abandonment {
        self.node.abandoned().extend(&requests);
        Abandonment(self.node.clone(), requests)
    }

    pub fn is_suspended(&self) -> bool {
        self.suspensions.load(SeqCst) > 0
    }

    /// Starts a timeout.
    pub fn watch(&self, Attempt { request, interrupt_after }: Attempt) -> ScriptGuard {
        // Read first, so that a kill which sees this script also reaches it.
        let kills_before = self.node.kills.load(SeqCst);
        self.node.running.fetch_add(1, SeqCst);
        let now = self.now();
        ScriptGuard {
            watchdog: self.clone(),
            deadline: now + self.node.timeout,
            kills_before,
            request,
            interrupt_at: interrupt_after.map(|limit| now + limit),
            was_interrupted: false.into(),
        }
    }
}

impl Shared {
    fn abandoned(&self) -> MutexGuard<'_, BTreeSet<RequestId>> {
        self.abandoned.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl ScriptGuard {
    /// Fails if the script must stop.
    pub fn check(&self) -> Result<()> {
        let Shared { kills, timeout, .. } = &*self.watchdog.node;
        if kills.load(SeqCst) != self.kills_before || self.watchdog.is_suspended() {
            return Err(Error::new(
                "ERR Script killed by user with SCRIPT KILL; it changed nothing",
            ));
        }
        let now = self.watchdog.now();
        if now > self.deadline {
            return Err(Error::new(format!(
                "ERR the script ran for more than {timeout:?}; it changed nothing"
            )));
        }
        let is_abandoned = |request| self.watchdog.node.abandoned().contains(&request);
        if self.interrupt_at.is_some_and(|at| now > at) || self.request.is_some_and(is_abandoned) {
            self.was_interrupted.store(true, SeqCst);
            return Err(Error::new("ERR the script was interrupted; it changed nothing"));
        }
        Ok(())
    }

    pub fn was_interrupted(&self) -> bool {
        self.was_interrupted.load(SeqCst)
    }

    /// Whether a line of this size is within what the node's scripts may log in this second.
    pub(crate) fn may_log(&self, bytes: usize) -> bool {
        let (node, second) = (&self.watchdog.node, self.watchdog.now().as_secs());
        if node.log_second.fetch_max(second, SeqCst) < second {
            node.log_bytes.store(0, SeqCst);
        }
        let before = node.log_bytes.fetch_add(bytes, SeqCst);
        let fits = before + bytes <= MAX_LOG_BYTES_PER_SECOND;
        if !fits && before <= MAX_LOG_BYTES_PER_SECOND {
            tracing::warn!(
                "scripts log too much; dropping their lines for the rest of this second"
            );
        }
        fits
    }
}

impl Drop for ScriptGuard {
    fn drop(&mut self) {
        self.watchdog.node.running.fetch_sub(1, SeqCst);
    }
}

impl Drop for Abandonment {
    fn drop(&mut self) {
        let mut abandoned = self.0.abandoned();
        self.1.iter().for_each(|request| _ = abandoned.remove(request));
    }
}

impl Drop for Suspension {
    fn drop(&mut self) {
        self.0.fetch_sub(1, SeqCst);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_suspension_stops_its_watchdogs_scripts_for_as_long_as_it_lives() {
        let writes = Watchdog::new(Duration::default, Duration::from_secs(1));
        let (reads, running) = (writes.without_suspensions(), writes.watch(Attempt::default()));
        let suspension = writes.suspend();
        assert!(running.check().is_err() && writes.watch(Attempt::default()).check().is_err());
        assert!(reads.watch(Attempt::default()).check().is_ok());
        drop(suspension);
        assert!(writes.watch(Attempt::default()).check().is_ok());
    }

    #[test]
    fn all_scripts_share_each_seconds_allowance_for_logging() {
        static SECONDS: AtomicU64 = AtomicU64::new(0);
        let clock = || Duration::from_secs(SECONDS.load(SeqCst));
        let watchdog = Watchdog::new(clock, Duration::from_secs(1));
        let may_log_half =
            || watchdog.watch(Attempt::default()).may_log(MAX_LOG_BYTES_PER_SECOND / 2);
        assert_eq!([(); 3].map(|()| may_log_half()), [true, true, false]);
        SECONDS.store(1, SeqCst);
        assert!(may_log_half());
    }
}
