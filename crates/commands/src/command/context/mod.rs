//! Runs one command: all of it, or none of it.

use std::cell::Cell;

use bytes::Bytes;
use resp::Reply;
use store::{Format, Overlay, Txn};

use crate::acl::{self, Acl, Guard};
use crate::connection::ConnectionCommand;
use crate::inconsistency::catch_panic;
use crate::keyspace::Database;
use crate::limits::check_sizes;
use crate::notify::Events;
use crate::pop::Popped;
use crate::pubsub::{Audience, Message};
use crate::table::{self, Flags, Handler};
use crate::{Error, Flow, Millis, Result, Watchdog};

/// Something that a command changed, which wakes whoever waits on it.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Touched {
    pub db: u8,
    /// `None` stands for every key in the database.
    pub key: Option<Bytes>,
    /// The key was deleted after its deadline, so to commands nothing has changed.
    pub expired: bool,
}

/// Everything that a command may read or change.
pub struct Context<'a> {
    pub(crate) txn: Txn<'a>,
    pub(crate) now: Millis,
    pub(crate) random: fastrand::Rng,
    /// The selected database, and its record once that has been read.
    pub(crate) db: u8,
    pub(crate) database: Option<Database>,
    /// Which notifications are on, once that has been read.
    pub(crate) notifications: Option<Events>,
    pub(crate) audience: Option<&'a Audience>,
    pub(crate) watchdog: Option<&'a Watchdog>,
    pub(crate) guard: Guard,
    pub(crate) disk_full: bool,
    pub(crate) format: Format,
    /// The time of the last batch.
    pub(crate) logged_time: Millis,
    pub(crate) earliest_new_deadline: Option<Millis>,

    // The rest is about the current command.
    pub(crate) touched: Vec<Touched>,
    pub(crate) published: Vec<Message>,
    pub(crate) popped: Option<Popped>,
    /// What those two take in a log entry. Add to them only through [`crate::notices`].
    pub(crate) notice_bytes: usize,
    /// Whether it has seen an expiry that `logged_time` has not reached.
    pub(crate) ahead_of_log: Cell<bool>,
    /// Whether it is a script that had to be stopped, or has met an inconsistent record.
    pub(crate) stopped: bool,
    retrying: bool,
    /// The sizes of the open layer and of the reply before it.
    pub(crate) output_before: usize,
}

impl<'a> Context<'a> {
    pub fn new(txn: Txn<'a>, now: Millis, random_seed: u64) -> Self {
        Self {
            txn,
            now,
            random: fastrand::Rng::with_seed(random_seed),
            db: 0,
            database: None,
            notifications: None,
            audience: None,
            watchdog: None,
            guard: Guard::default(),
            logged_time: now,
            earliest_new_deadline: None,
            touched: Vec::new(),
            published: Vec::new(),
            popped: None,
            notice_bytes: 0,
            ahead_of_log: Cell::new(false),
            disk_full: false,
            format: Format::NEWEST,
            stopped: false,
            retrying: false,
            output_before: 0,
        }
    }

    /// While this is set, commands that add data are refused.
    pub fn set_disk_full(&mut self, disk_full: bool) {
        self.disk_full = disk_full;
    }

    /// The cluster's active format version. Commands write nothing that it does not allow.
    pub fn set_format(&mut self, format: Format) {
        self.format = format;
    }

    /// The time of the last batch, if that is earlier than now.
    pub fn set_logged_time(&mut self, time: Millis) {
        self.logged_time = time;
    }

    /// The cluster's subscriptions, which only the leader knows.
    pub fn set_audience(&mut self, audience: &'a Audience) {
        self.audience = Some(audience);
    }

    /// Without one, scripts have no time limit and cannot be killed.
    pub fn set_watchdog(&mut self, watchdog: &'a Watchdog) {
        self.watchdog = Some(watchdog);
    }

    /// Whether the last command was a script that had to be stopped. It may have taken seconds,
    /// so whatever else is due should come before the next command.
    pub fn was_stopped(&self) -> bool {
        self.stopped
    }

    pub fn overlay(&mut self) -> &mut Overlay {
        self.txn.overlay()
    }

    /// What the last command changed.
    pub fn touched(&self) -> &[Touched] {
        &self.touched
    }

    /// Takes what the last command published.
    pub fn take_published(&mut self) -> impl Iterator<Item = Message> {
        self.published.drain(..)
    }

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

    /// Makes an inconsistency the command's own error. It stops a transaction or a script as a
    /// limit does, since half a transfer would lose a message.
    fn contain(&mut self, error: Error, arguments: &[&[u8]]) -> Error {
        let Error::Store(store::Error::Inconsistent(cause)) = &error else { return error };
        if let Ok((command, _)) = table::lookup(arguments) {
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
        (self.database, self.notifications) = (None, None);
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
        check_sizes(self.output_bytes(reply), self.notice_bytes)
    }

    fn dispatch(&mut self, arguments: &[&[u8]], reply: &mut Reply) -> Result<Flow> {
        let (command, args) = table::lookup(arguments)?;
        self.guard.rights.check(command, arguments).map_err(|denial| denial.error())?;
        if self.disk_full && command.flags.contains(Flags::ADDS_DATA) {
            return Err(Error::disk_full());
        }
        let flow = match command.handler {
            Handler::Data(handler) => handler(self, args, reply).map(|()| Flow::Done),
            Handler::Blocking(handler) => handler(self, args, reply),
            Handler::Pure(handler) => handler(args, reply).map(|()| Flow::Done),
            Handler::Connection(ConnectionCommand::Acl(Acl::SetUser)) => {
                acl::set_user(self, args, reply).map(|()| Flow::Done)
            }
            Handler::Connection(ConnectionCommand::Acl(Acl::DelUser)) => {
                acl::delete_users(self, args, reply).map(|()| Flow::Done)
            }
            Handler::Connection(_) | Handler::Subcommands(_) => {
                Err(Error::new(format!("ERR '{}' is not allowed here", command.name)))
            }
        }?;
        self.check_output(reply)?;
        Ok(flow)
    }
}
