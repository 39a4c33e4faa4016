//! Serves `redis.call`: which commands a script may use, and what they do there.

use std::sync::Arc;

use lua::limits::MAX_SCRIPT_MEMORY_BYTES;
use lua::{PermissionCheck, ScriptFlags, ScriptGuard};
use resp::Reply;
use store::Purpose;

use crate::command::args::is_keyword;
use crate::command::{
    Access, Args, Command, Compound, Context, Flags, Handler, Row, missing_commands,
};
use crate::error::{Error, Result};

/// A read-only script that needs more runs on the leader's executor, which has room for one such
/// script at a time. On a reader it would overdraw the pool.
const MAX_READER_MEMORY_BYTES: usize = 128 << 20;

/// Whether a script may write.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Mode {
    Read,
    Write,
}

impl Mode {
    /// What remains of it for a script with these flags. One that has flags counts as writing,
    /// unless `no-writes` is among them.
    pub(super) fn with_flags(self, ctx: &Context, flags: Option<ScriptFlags>) -> Result<Self> {
        match flags {
            Some(flags) if flags.no_writes() => Ok(Self::Read),
            Some(_) if self == Self::Read => {
                Err(Error::new("ERR Can not execute a script with write flag using *_ro command."))
            }
            Some(flags) if ctx.disk_full && !flags.allow_oom() => Err(Error::disk_full()),
            _ => Ok(self),
        }
    }
}

/// One script's access to the data.
pub(super) struct ScriptHost<'g, 'c> {
    compound: Compound<'g, 'c>,
    mode: Mode,
    memory_limit: usize,
}

impl<'g, 'c> ScriptHost<'g, 'c> {
    pub(super) fn new(compound: Compound<'g, 'c>, mode: Mode) -> Self {
        // Lua cannot ask for more memory as it goes. A script that has an allowance gets all that
        // has been granted, and runs again with more if that is too little.
        let least = Purpose::Script.free_bytes() - 1;
        let memory_limit = match compound.ctx.txn.granted_memory() {
            Some(granted) => granted.clamp(least, MAX_READER_MEMORY_BYTES),
            None => MAX_SCRIPT_MEMORY_BYTES,
        };
        Self { compound, mode, memory_limit }
    }

    /// Does `work` with the interpreter. If that has to be stopped, a transaction around it stops too.
    pub(super) fn run(mut self, work: impl FnOnce(&mut Self) -> Result<()>) -> Result<()> {
        self.compound.ctx.txn.reserve(Purpose::Script, self.memory_limit)?;
        let Context { watchdog, script_guard, attempt, .. } = &mut *self.compound.ctx;
        let guard =
            watchdog.map(|it| script_guard.get_or_insert_with(|| Arc::new(it.watch(*attempt))));
        // A short script may end before Lua checks the guard, and a transaction may hold many.
        let checked = guard.map_or(Ok(()), |guard| guard.check()).map_err(Error::from);
        let outcome = checked.and_then(|()| work(&mut self));
        let outcome = outcome.and_then(|()| self.compound.check_quotas());
        let ctx = &mut *self.compound.ctx;
        ctx.interrupted |=
            outcome.is_err() && ctx.script_guard.as_ref().is_some_and(|it| it.was_interrupted());
        match outcome.inspect_err(|_| self.compound.stop()) {
            Err(Error::Reply(cause))
                if self.memory_limit < MAX_SCRIPT_MEMORY_BYTES
                    && cause == lua::Error::out_of_memory().0 =>
            {
                if self.memory_limit < MAX_READER_MEMORY_BYTES {
                    let wanted = (4 * self.memory_limit).min(MAX_READER_MEMORY_BYTES);
                    return Err(store::Error::NoMemory { wanted }.into());
                }
                // Asking for a batch makes this node send the run to the leader.
                self.compound.ctx.overlay().require_batch();
                Ok(())
            }
            outcome => outcome,
        }
    }

    /// The command's row, if this script may call it.
    fn look_up<'a>(&self, words: &'a [&'a [u8]]) -> Result<(&'static Row, Args<'a>)> {
        let Context { table, rights, .. } = &*self.compound.ctx;
        let is_named = |name| words.first().is_some_and(|word| is_keyword(word, name));
        let (command, args) = table.lookup(words).map_err(|_| match table.resolve(words) {
            Ok(_) => Error::new("ERR Wrong number of args calling Redis command from script"),
            Err(_) if missing_commands().any(is_named) => Error::new(
                "ERR This Redis command is not allowed from script, since raftmq does not have it",
            ),
            Err(_) => Error::new("ERR Unknown Redis command called from script"),
        })?;
        if command.flags.intersects(Flags::NO_SCRIPT | Flags::ADMIN) {
            return Err(not_allowed());
        }
        rights.check(command, words).map_err(|denial| denial.error_in_script())?;
        let writes = command.flags.contains(Flags::WRITE) || command.access == Access::Publish;
        if writes && self.mode == Mode::Read {
            return Err(Error::new("ERR Write commands are not allowed from read-only scripts."));
        }
        Ok((command, args))
    }

    fn execute(&mut self, command: &Command, words: &[&[u8]], reply: &mut Reply) -> Result<()> {
        // The whole script is refused. Failing only this call could leave a job removed from one
        // key and added to no other.
        let is_refused = self.compound.ctx.disk_full && command.flags.contains(Flags::ADDS_DATA);
        if is_refused && (self.compound.has_changed_anything() || self.compound.is_nested()) {
            return Err(Error::disk_full());
        }
        // Only the leader has an audience, so this is another node. Asking for a batch makes that
        // node send the run to the leader.
        if self.mode == Mode::Read
            && command.runs_on_leader()
            && self.compound.ctx.audience.is_none()
        {
            self.compound.ctx.overlay().require_batch();
        }
        self.compound.ctx.is_in_script = true;
        let outcome = self.compound.execute(words, reply);
        self.compound.ctx.is_in_script = false;
        outcome?;
        self.compound.check_output(0)
    }
}

impl lua::Host for ScriptHost<'_, '_> {
    type Error = Error;

    fn call(&mut self, words: &[&[u8]], reply: &mut Reply) -> Result<()> {
        let answered = match self.look_up(words) {
            Ok((command, args)) => match command.handler {
                Handler::Local { executor: Some(handler), .. } => {
                    handler(self.compound.ctx, args, reply)
                }
                Handler::Local { executor: None, .. } => Err(not_allowed()),
                _ => return self.execute(command, words, reply),
            },
            Err(error) => Err(error),
        };
        answered.unwrap_or_else(|error| reply.error(error.message()));
        Ok(())
    }

    fn check_output(&self, reply: &Reply) -> Result<()> {
        self.compound.check_output(reply.len())
    }

    fn memory_limit(&self) -> usize {
        self.memory_limit
    }

    fn permission_check(&self) -> PermissionCheck {
        let (table, rights) = (self.compound.ctx.table, self.compound.ctx.rights.clone());
        Box::new(move |words| {
            table
                .resolve(words)
                .map_err(|_| "ERR Invalid command passed to redis.acl_check_cmd()")?;
            let (command, _) = table
                .lookup(words)
                .map_err(|_| "ERR Wrong number of args for redis.acl_check_cmd()")?;
            Ok(rights.check(command, words).is_ok())
        })
    }

    fn random(&mut self) -> fastrand::Rng {
        self.compound.ctx.random.fork()
    }

    fn guard(&self) -> Option<Arc<ScriptGuard>> {
        self.compound.ctx.script_guard.clone()
    }
}

fn not_allowed() -> Error {
    Error::new("ERR This Redis command is not allowed from script")
}
