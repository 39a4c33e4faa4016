use std::time::{Duration, Instant};
use std::{fs, thread};

/// How long a test waits for anything. Only a failing test waits this long, so it can be generous
/// enough for an overloaded machine.
pub const PATIENCE: Duration = Duration::from_secs(60);

const POLL_INTERVAL: Duration = Duration::from_millis(10);

/// Polls until `attempt` gives a value. `what` completes "timed out waiting until …".
#[track_caller]
pub fn wait_for<T>(what: &str, mut attempt: impl FnMut() -> Option<T>) -> T {
    let deadline = Instant::now() + PATIENCE;
    loop {
        if let Some(value) = attempt() {
            return value;
        }
        assert!(Instant::now() < deadline, "timed out waiting until {what}");
        thread::sleep(POLL_INTERVAL);
    }
}

/// Polls until `condition` holds.
#[track_caller]
pub fn wait_until(what: &str, mut condition: impl FnMut() -> bool) {
    wait_for(what, || condition().then_some(()));
}

/// Call this at the end of a test that has run an engine in its own process, and has dropped it. The
/// engine's thread closes RocksDB, which aborts the process if that has begun to exit.
#[track_caller]
pub fn wait_until_engines_end() {
    let is_engine = |thread: fs::DirEntry| {
        fs::read_to_string(thread.path().join("comm")).is_ok_and(|name| name == "engine\n")
    };
    let threads = || fs::read_dir("/proc/self/task").into_iter().flatten().flatten();
    wait_until("the engines' threads have ended", || !threads().any(is_engine));
}
