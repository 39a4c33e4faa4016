//! Serves `redis.call`: which commands a script may use, and what they do there.

use resp::Reply;

use super::watchdog::Leash;
use crate::acl::Rights;
use crate::connection::ConnectionCommand;
use crate::group::Group;
use crate::table::{self, Command, Flags, Handler};
use crate::{Args, Error, Result, parse_database, parse_timeout_ms};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Access {
    Read,
    Write,
}

/// One script's way to the data.
pub(super) struct Host<'g, 'c> {
    group: Group<'g, 'c>,
    access: Access,
}

impl<'g, 'c> Host<'g, 'c> {
    pub(super) fn new(group: Group<'g, 'c>, access: Access) -> Self {
        Self { group, access }
    }

    pub(super) fn leash(&self) -> Option<Leash> {
        self.group.ctx.watchdog.map(super::Watchdog::leash)
    }

    pub(super) fn rights(&self) -> &Rights {
        &self.group.ctx.guard.rights
    }

    pub(super) fn random(&mut self) -> fastrand::Rng {
        self.group.ctx.random.fork()
    }

    /// Writes the command's reply, which may be an error. An `Err` must stop the script.
    pub(super) fn call(&mut self, words: &[&[u8]], reply: &mut Reply) -> Result<()> {
        let answered = match self.admit(words) {
            Ok((Command { handler: Handler::Connection(command), .. }, args)) => {
                self.answer(*command, args, reply)
            }
            Ok((command, _)) => return self.execute(command, words, reply),
            Err(error) => Err(error),
        };
        answered.unwrap_or_else(|error| reply.error(error.message()));
        Ok(())
    }

    /// Fails if the effects so far, with the script's own `reply`, are too large.
    pub(super) fn check_output(&self, reply: &Reply) -> Result<()> {
        self.group.check_output(reply.len())
    }

    /// Notes that the script was stopped, so that a transaction around it stops too.
    pub(super) fn stop(mut self) {
        self.group.stop();
    }

    fn admit<'a>(&self, words: &'a [&'a [u8]]) -> Result<(&'static Command, Args<'a>)> {
        table::resolve(words)
            .map_err(|_| Error::new("ERR Unknown Redis command called from script"))?;
        let (command, args) = table::lookup(words).map_err(|_| {
            Error::new("ERR Wrong number of args calling Redis command from script")
        })?;
        let runs_scripts = command.name.starts_with("eval") || command.name.starts_with("script|");
        if runs_scripts || command.flags.contains(Flags::ADMIN) {
            return Err(not_allowed());
        }
        self.rights().check(command, words).map_err(|denial| denial.error_in_script())?;
        let writes = command.flags.contains(Flags::WRITE) || command.name.ends_with("publish");
        if writes && self.access == Access::Read {
            return Err(Error::new("ERR Write commands are not allowed from read-only scripts."));
        }
        Ok((command, args))
    }

    fn execute(&mut self, command: &Command, words: &[&[u8]], reply: &mut Reply) -> Result<()> {
        // Failing this call alone could leave a job taken from one key and put in no other.
        let is_refused = self.group.ctx.disk_full && command.flags.contains(Flags::ADDS_DATA);
        if is_refused && (self.group.has_changed_anything() || self.group.is_nested()) {
            return Err(Error::disk_full());
        }
        // A read that asks for a batch is sent to the leader, which alone has an audience.
        if self.access == Access::Read
            && command.runs_on_leader()
            && self.group.ctx.audience.is_none()
        {
            self.group.ctx.overlay().require_batch();
        }
        self.group.execute(words, reply)?;
        self.group.check_output(0)
    }

    /// Stands in for the server, for those of its commands that make sense without a connection.
    fn answer(&mut self, command: ConnectionCommand, args: Args, reply: &mut Reply) -> Result<()> {
        let ctx = &mut *self.group.ctx;
        match (command, args.rest()) {
            (ConnectionCommand::Ping, []) => reply.simple("PONG"),
            (ConnectionCommand::Ping, [message]) => reply.bulk(message),
            (ConnectionCommand::Ping, _) => return Err(Error::arity("ping")),
            (ConnectionCommand::Select, [index]) => {
                ctx.select(parse_database(index)?);
                reply.ok();
            }
            (ConnectionCommand::Time, _) => {
                reply.array(2);
                reply.bulk((ctx.now.0 / 1000).to_string());
                reply.bulk((ctx.now.0 % 1000 * 1000).to_string());
            }
            // No other node has the script's writes before it ends.
            (ConnectionCommand::Wait, [replicas, timeout]) => {
                crate::args::integer(replicas)?;
                parse_timeout_ms(timeout, ctx.now)?;
                reply.integer(0);
            }
            _ => return Err(not_allowed()),
        }
        Ok(())
    }
}

fn not_allowed() -> Error {
    Error::new("ERR This Redis command is not allowed from script")
}
