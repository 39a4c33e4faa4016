//! What a connection keeps between `WATCH` or `MULTI` and `EXEC`.

use std::collections::BTreeMap;

use bytes::{Bytes, BytesMut};
use cluster::Watch;
use commands::Error;
use commands::table::{Command, Flags};
use resp::{MAX_ARGUMENT_BYTES, MAX_REQUEST_BYTES, Request};

use super::{Connection, Failure};

/// The commands since `MULTI`.
#[derive(Default)]
pub(crate) struct QueuedCommands {
    pub frames: BytesMut,
    pub len: usize,
    /// A command was refused, so `EXEC` will be.
    pub failed: bool,
}

#[derive(Default)]
pub(crate) struct Watches {
    pub by_key: BTreeMap<(u8, Bytes), Watch>,
    pub bytes: usize,
    /// A `WATCH` failed. Its client may have sent the transaction already, which must not run.
    pub broken: bool,
}

impl Connection {
    /// Whether `command` is to wait for `EXEC`.
    pub(super) fn queues(&self, command: &Command) -> bool {
        self.queue.is_some() && !command.flags.contains(Flags::NOT_QUEUED)
    }

    pub(super) fn enqueue(&mut self, request: &Request) -> Result<(), Failure> {
        let queue = self.queue.get_or_insert_default();
        if queue.frames.len() + request.frame().len() > MAX_REQUEST_BYTES {
            *queue = QueuedCommands { failed: true, ..QueuedCommands::default() };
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
        let command = words.first().and_then(|name| self.shared.table.find(name));
        if !command.is_some_and(|it| it.flags.contains(Flags::ENDS_TRANSACTION)) {
            return error;
        }
        (self.queue, self.watches) = Default::default();
        let message = error.message();
        let cause = message.strip_prefix(b"ERR ").unwrap_or(&message);
        Error::quoting("EXECABORT Transaction discarded because of: {}", &[cause])
    }
}
