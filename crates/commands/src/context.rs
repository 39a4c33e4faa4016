//! Runs one command: all of it, or none of it.

use std::panic::{AssertUnwindSafe, catch_unwind};

use bytes::Bytes;
use resp::Reply;
use store::{Overlay, Txn};

use crate::keyspace::Database;
use crate::limits::MAX_OUTPUT_BYTES;
use crate::table::{self, Flags, Handler};
use crate::{Error, Flow, Millis, Result};

/// Something that a command changed, which wakes whoever waits on it.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Touched {
    pub db: u8,
    /// `None` stands for every key in the database.
    pub key: Option<Bytes>,
}

/// Everything that a command may read or change.
pub struct Context<'a> {
    pub(crate) txn: Txn<'a>,
    pub(crate) now: Millis,
    pub(crate) random: fastrand::Rng,
    /// The selected database, and its record once that has been read.
    pub(crate) db: u8,
    pub(crate) database: Option<Database>,
    pub(crate) touched: Vec<Touched>,
    disk_full: bool,
    retrying: bool,
    /// The sizes of the open layer and of the reply before the current command.
    output_before: usize,
}

impl<'a> Context<'a> {
    pub fn new(txn: Txn<'a>, now: Millis, random_seed: u64) -> Self {
        Self {
            txn,
            now,
            random: fastrand::Rng::with_seed(random_seed),
            db: 0,
            database: None,
            touched: Vec::new(),
            disk_full: false,
            retrying: false,
            output_before: 0,
        }
    }

    pub fn select(&mut self, db: u8) {
        if db != self.db {
            (self.db, self.database) = (db, None);
        }
    }

    /// While this is set, commands that add data are refused.
    pub fn set_disk_full(&mut self, disk_full: bool) {
        self.disk_full = disk_full;
    }

    pub fn overlay(&mut self) -> &mut Overlay {
        self.txn.overlay()
    }

    /// What the last command changed.
    pub fn touched(&self) -> &[Touched] {
        &self.touched
    }

    /// Runs a command. A command that fails leaves an error reply and nothing else.
    pub fn execute(&mut self, arguments: &[&[u8]], reply: &mut Reply) -> store::Result<Flow> {
        let reply_start = reply.len();
        self.overlay().savepoint();
        self.touched.clear();
        self.output_before = self.overlay().open_bytes() + reply_start;

        // A bug in one handler must not take the node down, and then the next leader too.
        let result = catch_unwind(AssertUnwindSafe(|| self.dispatch(arguments, reply)))
            .unwrap_or_else(|_| Err(Error::new("ERR internal error; see the server's log")));
        match result {
            Ok(flow) => Ok(flow),
            Err(Error::Store(error)) => Err(error),
            Err(Error::Reply(message)) => {
                self.undo();
                reply.truncate(reply_start);
                reply.error(message);
                Ok(Flow::Done)
            }
        }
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
        self.touched.clear();
        self.database = None;
    }

    /// How many bytes of effects and reply the current command has produced.
    pub(crate) fn output_bytes(&self, reply: &Reply) -> usize {
        (self.txn.open_bytes() + reply.len()).saturating_sub(self.output_before)
    }

    /// A handler whose output has no bound calls this as it goes, to stop in good time.
    pub(crate) fn check_output(&self, reply: &Reply) -> Result<()> {
        if self.output_bytes(reply) > MAX_OUTPUT_BYTES {
            return Err(Error::output_too_large());
        }
        Ok(())
    }

    fn dispatch(&mut self, arguments: &[&[u8]], reply: &mut Reply) -> Result<Flow> {
        let (command, args) = table::lookup(arguments)?;
        if self.disk_full && command.flags.contains(Flags::ADDS_DATA) {
            return Err(Error::new(
                "OOM command not allowed when the disk is nearly full; trim or delete data",
            ));
        }
        let flow = match command.handler {
            Handler::Data(handler) => handler(self, args, reply).map(|()| Flow::Done),
            Handler::Blocking(handler) => handler(self, args, reply),
            Handler::Pure(handler) => handler(args, reply).map(|()| Flow::Done),
            Handler::Connection(_) | Handler::Subcommands(_) => {
                Err(Error::new(format!("ERR '{}' is not allowed here", command.name)))
            }
        }?;
        self.check_output(reply)?;
        Ok(flow)
    }
}
