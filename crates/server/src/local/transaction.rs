//! `MULTI`, `EXEC` and `WATCH`.
//!
//! The queued data commands go to the leader as one run. Those about the connection, such as
//! `SELECT`, are answered here afterwards, each in its place among the replies.

use std::collections::BTreeMap;
use std::time::Instant;

use bytes::{Bytes, BytesMut};
use cluster::{Transacted, Transaction, Watch};
use commands::connection::ConnectionCommand;
use commands::limits::MAX_OUTPUT_BYTES;
use commands::table::{self, Command, Handler};
use commands::{Args, Error};
use resp::{MAX_ARGUMENT_BYTES, MAX_REQUEST_BYTES, Request, Requests};

use super::local::Refusal;
use super::{Connection, data_command};
use crate::slow_log::SlowLog;

/// What a watch takes beside its key.
const WATCH_BYTES: usize = 64;
const MAX_WATCHED_BYTES: usize = 16 << 20;

#[derive(Default)]
pub(super) struct Queue {
    frames: BytesMut,
    len: usize,
    /// A command was refused, so `EXEC` will be.
    failed: bool,
}

#[derive(Default)]
pub(super) struct Watches {
    by_key: BTreeMap<(u8, Bytes), Watch>,
    bytes: usize,
    /// A `WATCH` failed. Its client may have sent the transaction already, which must not run.
    broken: bool,
}

impl Queue {
    pub(super) fn len(&self) -> usize {
        self.len
    }
}

impl Watches {
    pub(super) fn len(&self) -> usize {
        self.by_key.len()
    }
}

impl Connection {
    pub(super) fn multi(&mut self) -> commands::Result<()> {
        if self.queue.is_some() {
            return Err(Error::new("ERR MULTI calls can not be nested"));
        }
        self.queue = Some(Queue::default());
        self.reply.ok();
        Ok(())
    }

    pub(super) fn discard(&mut self) -> commands::Result<()> {
        self.queue.take().ok_or_else(|| Error::new("ERR DISCARD without MULTI"))?;
        self.watches = Watches::default();
        self.reply.ok();
        Ok(())
    }

    /// Whether `command` is to wait for `EXEC`.
    pub(super) fn queues(&self, command: &Command) -> bool {
        use ConnectionCommand::{Discard, Exec, Multi, Quit, Reset, Watch};
        self.queue.is_some()
            && !matches!(
                command.handler,
                Handler::Connection(Discard | Exec | Multi | Quit | Reset | Watch)
            )
    }

    pub(super) fn enqueue(&mut self, request: &Request) -> Result<(), Refusal> {
        let queue = self.queue.get_or_insert_default();
        if queue.frames.len() + request.frame().len() > MAX_REQUEST_BYTES {
            *queue = Queue { failed: true, ..Queue::default() };
            let limit = MAX_ARGUMENT_BYTES >> 20;
            return Err(Error::new(format!("ERR a transaction may be at most {limit} MiB")).into());
        }
        if !queue.failed {
            queue.frames.extend_from_slice(request.frame());
            queue.len += 1;
        }
        self.reply.simple("QUEUED");
        Ok(())
    }

    /// Notes that a command was refused before it could be queued. Returns the error to give.
    pub(super) fn fail_transaction(&mut self, words: &[&[u8]], error: Error) -> Error {
        self.queue.iter_mut().for_each(|queue| queue.failed = true);
        if !words.first().is_some_and(|name| name.eq_ignore_ascii_case(b"EXEC")) {
            return error;
        }
        (self.queue, self.watches) = Default::default();
        let message = error.message();
        let cause = message.strip_prefix(b"ERR ").unwrap_or(&message);
        Error::quoting("EXECABORT Transaction discarded because of: {}", &[cause])
    }

    pub(super) async fn watch(&mut self, args: Args<'_>) -> Result<(), Refusal> {
        if self.queue.is_some() {
            return Err(Error::new("ERR WATCH inside MULTI is not allowed").into());
        }
        let (db, watches) = (self.session.db, &mut self.watches);
        let mut keys: Vec<Bytes> =
            args.rest().iter().map(|key| Bytes::copy_from_slice(key)).collect();
        keys.retain(|key| !watches.by_key.contains_key(&(db, key.clone())));
        let was_broken = std::mem::replace(&mut watches.broken, true);
        watches.bytes += keys.iter().map(|key| key.len() + WATCH_BYTES).sum::<usize>();
        if watches.bytes > MAX_WATCHED_BYTES {
            let limit = MAX_WATCHED_BYTES >> 20;
            return Err(
                Error::new(format!("ERR the watched keys may be at most {limit} MiB")).into()
            );
        }
        let started = self.shared.node.watch(db, keys.clone()).await?;
        watches.by_key.extend(keys.into_iter().map(|key| (db, key)).zip(started));
        watches.broken = was_broken;
        self.reply.ok();
        Ok(())
    }

    pub(super) async fn exec(&mut self) -> Result<(), Refusal> {
        let queue = self.queue.take().ok_or_else(|| Error::new("ERR EXEC without MULTI"))?;
        let watches = std::mem::take(&mut self.watches);
        if queue.failed {
            return Err(
                Error::new("EXECABORT Transaction discarded because of previous errors.").into()
            );
        }
        if watches.broken {
            self.reply.null_array();
            return Ok(());
        }

        let transaction = self.transaction(&queue.frames, watches);
        let mut replies = Vec::new().into_iter();
        if !transaction.commands.is_empty() || !transaction.watches.is_empty() {
            let started = Instant::now();
            let transacted = self.shared.node.transact(transaction).await;
            let transacted = transacted.inspect_err(|it| self.shared.meters.failed(*it))?;
            self.shared.meters.answered(true, started.elapsed());
            SlowLog::record(
                &self.shared,
                &self.session.card,
                Requests::new(&queue.frames),
                started.elapsed(),
            );
            match transacted {
                Transacted::Executed(executed) => replies = executed.into_iter(),
                Transacted::Aborted(reply) => {
                    self.reply.raw(&reply);
                    return Ok(());
                }
            }
        }

        self.reply.array(queue.len);
        let mut ending = Ok(());
        for words in Requests::new(&queue.frames) {
            let (command, args) = table::lookup(&words)?;
            if matches!(command.handler, Handler::Data(_) | Handler::Blocking(_)) {
                self.reply.raw(&replies.next().unwrap_or_default());
                continue;
            }
            if self.reply.len() > MAX_OUTPUT_BYTES {
                self.reply.error(Error::output_too_large().message());
                continue;
            }
            let denial = self.rights().and_then(|rights| {
                rights.check(command, &words).map_err(|denial| denial.error_in_transaction())
            });
            if let Err(error) = denial {
                self.reply.error(error.message());
                continue;
            }
            match Box::pin(self.dispatch(command, args, false)).await {
                Ok(()) => {}
                Err(Refusal::Error(error)) => self.reply.error(error.message()),
                Err(Refusal::Unavailable(cause)) => {
                    let message = self.refuse(cause)?;
                    self.reply.error(message);
                }
                end @ Err(Refusal::End(_)) => ending = end,
            }
        }
        ending
    }

    /// The queued data commands, each with the database that the `SELECT`s before it leave.
    fn transaction(&self, frames: &[u8], watches: Watches) -> Transaction {
        let (mut commands, mut databases, mut db) = (BytesMut::new(), Vec::new(), self.session.db);
        let mut requests = Requests::new(frames);
        while let (before, Some(words)) = (requests.rest(), requests.next()) {
            if data_command(&words).is_some() {
                commands.extend_from_slice(&before[..before.len() - requests.rest().len()]);
                databases.push(db);
            } else if let [name, index] = words[..]
                && name.eq_ignore_ascii_case(b"SELECT")
            {
                db = commands::parse_database(index).unwrap_or(db);
            }
        }
        let (protocol, watches) = (self.reply.protocol(), watches.by_key.into_values().collect());
        Transaction {
            caller: self.session.caller(),
            protocol,
            commands: commands.freeze(),
            databases,
            watches,
        }
    }
}
