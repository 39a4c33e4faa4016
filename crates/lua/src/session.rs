//! What lasts for one run of one script.

use std::cell::{Cell, RefCell};

use resp::Protocol;

use super::out_of_memory;
use crate::Error;
use crate::acl::Rights;
use crate::limits::MAX_SCRIPT_MEMORY_BYTES;
use crate::scripting::libraries::JsonSettings;
use crate::scripting::watchdog::Leash;

/// How many small steps a library takes between looks at the clock.
const STEPS_BETWEEN_CHECKS: usize = 4096;

/// The libraries share this, and it is reset for each script.
#[derive(Default)]
pub(in crate::scripting) struct Session {
    /// The form in which the script gets replies.
    pub protocol: Cell<Protocol>,
    pub json: Cell<JsonSettings>,
    pub random: RefCell<Option<fastrand::Rng>>,
    pub rights: RefCell<Rights>,
    pub(super) only_return_line: Cell<Option<usize>>,
    /// Where the script was at its last error.
    pub(super) error_line: Cell<Option<usize>>,
    leash: RefCell<Option<Leash>>,
    /// Why the script must stop. Once this is set, nothing that it does counts.
    stop: RefCell<Option<Error>>,
    steps: Cell<usize>,
}

impl Session {
    pub(super) fn begin(
        &self,
        leash: Option<Leash>,
        random: fastrand::Rng,
        rights: Rights,
        only_return_line: Option<usize>,
    ) {
        self.protocol.take();
        self.json.take();
        self.error_line.take();
        self.random.replace(Some(random));
        self.rights.replace(rights);
        self.only_return_line.set(only_return_line);
        self.leash.replace(leash);
    }

    /// Returns why the script was stopped, if it was.
    pub(super) fn end(&self) -> Option<Error> {
        self.leash.take();
        self.stop.take()
    }

    /// Stops the script. Raise the error that this returns: no `pcall` will catch it.
    pub(super) fn stop(&self, cause: Error) -> mlua::Error {
        self.stop.borrow_mut().get_or_insert(cause);
        stopped()
    }

    pub(super) fn is_stopped(&self) -> bool {
        self.stop.borrow().is_some()
    }

    /// Fails if the script must stop.
    pub fn check(&self) -> mlua::Result<()> {
        if self.is_stopped() {
            return Err(stopped());
        }
        self.leash.borrow().as_ref().map_or(Ok(()), Leash::check).map_err(|cause| self.stop(cause))
    }

    /// Lua checks only between its own instructions, so every loop in a library calls this.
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
        if bytes > MAX_SCRIPT_MEMORY_BYTES { Err(self.stop(out_of_memory())) } else { Ok(()) }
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
