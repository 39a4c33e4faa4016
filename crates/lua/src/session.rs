//! The state of the script that is running.

use std::cell::{Cell, RefCell};
use std::sync::Arc;

use resp::Protocol;

use crate::error::Error;
use crate::host::{Host, PermissionCheck};
use crate::json_settings::JsonSettings;
use crate::script::Origin;
use crate::watchdog::ScriptGuard;

/// How many small steps a library takes between checks of the timeout.
const STEPS_BETWEEN_CHECKS: usize = 4096;

/// The libraries share this, and it is reset for each script.
#[derive(Default)]
pub(crate) struct Session {
    /// The form in which the script gets replies.
    pub protocol: Cell<Protocol>,
    pub json: Cell<JsonSettings>,
    pub random: RefCell<Option<fastrand::Rng>>,
    permission_check: RefCell<Option<PermissionCheck>>,
    pub(crate) origin: Cell<Origin>,
    /// While a library loads, how many more times the hook may be called.
    pub(crate) hooks_left: Cell<Option<u32>>,
    /// Where the script was at its last error.
    pub(crate) error_line: Cell<Option<usize>>,
    guard: RefCell<Option<Arc<ScriptGuard>>>,
    /// Why the script must stop. Once this is set, nothing that it does counts.
    stop: RefCell<Option<Error>>,
    steps: Cell<usize>,
    pub(crate) memory_limit: Cell<usize>,
}

impl Session {
    pub(crate) fn begin(&self, host: &mut impl Host, origin: Origin) {
        self.protocol.take();
        self.json.take();
        self.error_line.take();
        self.random.replace(Some(host.random()));
        self.permission_check.replace(Some(host.permission_check()));
        self.origin.set(origin);
        self.hooks_left.take();
        self.memory_limit.set(host.memory_limit());
        self.guard.replace(host.guard());
    }

    /// Returns why the script was stopped, if it was.
    pub(crate) fn end(&self) -> Option<Error> {
        self.guard.take();
        self.stop.take()
    }

    /// Stops the script. Raise the error that this returns: no `pcall` will catch it.
    pub(crate) fn stop(&self, cause: Error) -> mlua::Error {
        self.stop.borrow_mut().get_or_insert(cause);
        stopped()
    }

    pub(crate) fn is_stopped(&self) -> bool {
        self.stop.borrow().is_some()
    }

    /// Whether the script's user may run a command.
    pub fn may_run(&self, words: &[&[u8]]) -> Result<bool, &'static str> {
        self.permission_check.borrow().as_ref().map_or(Ok(false), |check| check(words))
    }

    /// Whether the script may write a line of this size to the node's log.
    pub fn may_log(&self, bytes: usize) -> bool {
        self.guard.borrow().as_ref().is_none_or(|guard| guard.may_log(bytes))
    }

    /// Fails if the script must stop.
    pub fn check(&self) -> mlua::Result<()> {
        if self.is_stopped() {
            return Err(stopped());
        }
        self.guard
            .borrow()
            .as_deref()
            .map_or(Ok(()), ScriptGuard::check)
            .map_err(|cause| self.stop(cause))
    }

    /// Lua calls this every few instructions.
    pub(crate) fn hook(&self) -> mlua::Result<()> {
        match self.hooks_left.get() {
            Some(0) => return Err(self.stop(Error::not_registered(b"ERR FUNCTION LOAD timeout"))),
            left => self.hooks_left.set(left.map(|left| left - 1)),
        }
        self.check()
    }

    /// Lua checks the timeout only between its own instructions, so every loop in a library calls
    /// this.
    pub fn spend(&self, steps: usize) -> mlua::Result<()> {
        self.steps.set(self.steps.get() + steps);
        if self.steps.get() < STEPS_BETWEEN_CHECKS {
            return Ok(());
        }
        self.steps.set(0);
        self.check()
    }

    /// Lua counts only its own memory, so a library calls this before it lets a buffer grow.
    pub fn check_size(&self, bytes: usize) -> mlua::Result<()> {
        if bytes > self.memory_limit.get() {
            Err(self.stop(Error::out_of_memory()))
        } else {
            Ok(())
        }
    }

    /// Appends to a library's buffer, within the limits on time and memory.
    pub fn append(&self, buffer: &mut Vec<u8>, more: &[u8]) -> mlua::Result<()> {
        self.check_size(buffer.len() + more.len())?;
        buffer.extend_from_slice(more);
        self.spend(1 + more.len() / 16)
    }
}

fn stopped() -> mlua::Error {
    mlua::Error::runtime("the script has been stopped")
}
