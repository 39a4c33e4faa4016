//! What a connection keeps between `WATCH` or `MULTI` and `EXEC`.

use std::collections::BTreeMap;

use bytes::{Bytes, BytesMut};
use cluster::{Account, Share, Watch};
use commands::Error;
use commands::table::{Command, Flags};
use resp::{MAX_ARGUMENT_BYTES, MAX_REQUEST_BYTES, Request};

use super::{Connection, Failure};
use crate::socket::LARGE_INPUT_BYTES;

/// The commands since `MULTI`.
#[derive(Default)]
pub(crate) struct QueuedCommands {
    pub frames: BytesMut,
    pub len: usize,
    pub memory: Held,
    /// A command was refused, so `EXEC` will be.
    pub failed: bool,
    /// It has a command that may turn tracking on. Such commands run after the reads.
    pub changes_tracking: bool,
}

#[derive(Default)]
pub(crate) struct Watches {
    pub by_key: BTreeMap<(u8, Bytes), Watch>,
    pub bytes: usize,
    pub memory: Held,
    /// A `WATCH` failed. Its client may have sent the transaction already, which must not run.
    pub broken: bool,
}

/// The share of the pool that a growing buffer has, once it is large.
#[derive(Default)]
pub(crate) struct Held(Option<Share>);

impl Held {
    pub async fn grow_to(&mut self, account: &Account, bytes: usize) {
        if bytes > LARGE_INPUT_BYTES {
            let share = self.0.get_or_insert_with(|| account.for_queue());
            Box::pin(share.grow_to(bytes.next_multiple_of(LARGE_INPUT_BYTES))).await;
        }
    }
}

impl Connection {
    /// Whether `command` is to wait for `EXEC`.
    pub(super) fn queues(&self, command: &Command) -> bool {
        self.queue.is_some() && !command.flags.contains(Flags::NOT_QUEUED)
    }

    pub(super) async fn enqueue(&mut self, name: &str, request: &Request) -> Result<(), Failure> {
        let queue = self.queue.get_or_insert_default();
        let bytes = queue.frames.len() + request.frame().len();
        if bytes > MAX_REQUEST_BYTES {
            *queue = QueuedCommands { failed: true, ..QueuedCommands::default() };
            let limit = MAX_ARGUMENT_BYTES >> 20;
            return Err(Error::new(format!("ERR a transaction may be at most {limit} MiB")).into());
        }
        if !queue.failed {
            queue.memory.grow_to(&self.socket.account, bytes).await;
            // With room for the short commands that usually follow a long one.
            if queue.frames.capacity() < bytes && request.frame().len() > LARGE_INPUT_BYTES {
                queue.frames.reserve(request.frame().len() + LARGE_INPUT_BYTES);
            }
            queue.frames.extend_from_slice(request.frame());
            queue.len += 1;
            queue.changes_tracking |= matches!(name, "client|tracking" | "client|caching");
        }
        self.reply.simple("QUEUED");
        Ok(())
    }

    /// Notes that a command was refused before it could be queued. Returns the error to give.
    pub(super) fn fail_transaction(&mut self, words: &[&[u8]], error: Error) -> Error {
        self.queue.iter_mut().for_each(|queue| queue.failed = true);
        let command = words.first().and_then(|name| self.table.find(name));
        if !command.is_some_and(|it| it.flags.contains(Flags::ENDS_TRANSACTION)) {
            return error;
        }
        (self.queue, self.watches) = Default::default();
        let message = error.message();
        let cause = message.strip_prefix(b"ERR ").unwrap_or(&message);
        Error::quoting("EXECABORT Transaction discarded because of: {}", &[cause])
    }
}
