//! Runs one command: all of it, or none of it.

use resp::Reply;
use store::{Purpose, Txn};

use super::Context;
use crate::command::{Flags, Flow, Handler, Import};
use crate::error::{Error, Result};
use crate::inconsistency::catch_panic;
use crate::limits::{MAX_LOGGED_BYTES, MAX_OPEN_KEYS, MAX_OUTPUT_BYTES, OPEN_KEY_BYTES};

impl Context<'_> {
    /// Runs a command. A command that fails leaves an error reply and nothing else.
    pub fn execute(&mut self, arguments: &[&[u8]], reply: &mut Reply) -> store::Result<Flow> {
        let reply_start = reply.len();
        self.begin_command(reply_start);
        let result = catch_panic(|| self.dispatch(arguments, reply));
        let flow = match result.map_err(|error| self.contain(error, arguments)) {
            Ok(flow) => flow,
            Err(Error::Store(error)) => return Err(error),
            Err(Error::Reply(message)) => {
                self.undo();
                reply.truncate(reply_start);
                reply.error(message);
                Flow::Done
            }
        };
        if self.ahead_of_log.take() {
            self.overlay().require_batch();
        }
        Ok(flow)
    }

    /// Turns an inconsistency into the command's error reply. As with a limit, a transaction or a
    /// script around the command is rolled back whole.
    fn contain(&mut self, error: Error, arguments: &[&[u8]]) -> Error {
        let Error::Store(store::Error::Inconsistent(cause)) = &error else { return error };
        if let Ok((command, _)) = self.table.lookup(arguments) {
            self.report(command.name, &command.keys.among(arguments), cause);
        }
        self.stopped = true;
        Error::new(error.message())
    }

    /// Runs a blocked command again.
    pub fn retry(&mut self, arguments: &[&[u8]], reply: &mut Reply) -> store::Result<Flow> {
        self.retrying = true;
        let flow = self.execute(arguments, reply);
        self.retrying = false;
        flow
    }

    /// Whether the current command has blocked before.
    pub(crate) fn is_retry(&self) -> bool {
        self.retrying
    }

    /// Takes back the effects of the last command.
    pub fn undo(&mut self) {
        self.overlay().rollback();
        self.clear_notices();
        (self.database, self.notifications, self.queue_rules) = (None, None, None);
        (self.shard.own_slots, self.has_noted_write) = (None, false);
    }

    pub(crate) fn begin_command(&mut self, reply_start: usize) {
        self.overlay().savepoint();
        self.clear_notices();
        self.stopped = false;
        self.output_before = self.txn.open_bytes() + reply_start;
    }

    /// How many bytes of effects and reply the current command has produced.
    pub(crate) fn output_bytes(&self, reply: &Reply) -> usize {
        (self.txn.open_bytes() + reply.len()).saturating_sub(self.output_before)
    }

    /// A handler whose output has no bound calls this as it goes, to stop in good time.
    pub(crate) fn check_output(&self, reply: &Reply) -> Result<()> {
        check_sizes(self.output_bytes(reply), self.notice_bytes)?;
        Ok(self.txn.reserve(Purpose::Reply, reply.len())?)
    }

    /// A handler calls this before it opens many keys at once.
    pub(crate) fn reserve_keys(&self, count: usize) -> Result<()> {
        check_open_keys(count)?;
        Ok(self.txn.reserve(Purpose::Gathered, count * OPEN_KEY_BYTES)?)
    }

    fn dispatch(&mut self, arguments: &[&[u8]], reply: &mut Reply) -> Result<Flow> {
        let (command, args) = self.table.lookup(arguments)?;
        self.rights.check(command, arguments).map_err(|denial| denial.error())?;
        self.check_slot(command.name, || command.keys.among(arguments))?;
        if command.flags.contains(Flags::EVERY_SHARD) {
            self.check_may_change_settings()?;
        }
        if self.disk_full && command.flags.contains(Flags::ADDS_DATA) {
            return Err(Error::disk_full());
        }
        // A script's own commands say what it reads.
        if self.tracks_reads && command.flags.contains(Flags::READ) && !command.runs_script() {
            self.note_reads(command.keys.among(arguments));
        }
        let writes_before = self.overlay().urgent_writes();
        let flow = match command.handler {
            Handler::Data(handler) | Handler::Local { executor: Some(handler), .. } => {
                handler(self, args, reply).map(|()| Flow::Done)
            }
            Handler::Blocking(handler) => {
                if arguments.len() > MAX_OPEN_KEYS {
                    check_open_keys(command.keys.among(arguments).len())?;
                }
                handler(self, args, reply)
            }
            Handler::Pure(handler) => handler(self.table, args, reply).map(|()| Flow::Done),
            Handler::Local { executor: None, .. } | Handler::Subcommands(_) => {
                Err(Error::new(format!("ERR '{}' is not allowed here", command.name)))
            }
        }?;
        if self.overlay().urgent_writes() > writes_before {
            if command.flags.contains(Flags::EVERY_SHARD) {
                self.send_to_every_shard(command, arguments)?;
            } else if command.flags.contains(Flags::WRITE)
                && !self.is_importing
                && !self.has_noted_write
            {
                Import::note_write(self)?;
            }
        }
        self.check_output(reply)?;
        Ok(flow)
    }
}

fn check_open_keys(count: usize) -> Result<()> {
    if count > MAX_OPEN_KEYS {
        let message = format!("ERR a command may combine or wait on at most {MAX_OPEN_KEYS} keys");
        return Err(Error::new(message));
    }
    Ok(())
}

/// Stops a data type's loop whose writes have no bound, before they fill the memory.
pub(crate) fn check_effects(txn: &Txn) -> Result<()> {
    if txn.command_bytes() > MAX_OUTPUT_BYTES { Err(Error::output_too_large()) } else { Ok(()) }
}

/// Checks a command's `output`, which is its effects and its reply, and its `notices`.
pub(crate) fn check_sizes(output: usize, notices: usize) -> Result<()> {
    if output > MAX_OUTPUT_BYTES {
        Err(Error::output_too_large())
    } else if output + notices > MAX_LOGGED_BYTES {
        Err(Error::entry_too_large())
    } else {
        Ok(())
    }
}
