//! `MULTI` to `EXEC`. The server queues the commands, and the executor runs them as one.

use resp::{Arguments, Reply};

use crate::connection::ConnectionCommand;
use crate::limits::MAX_OUTPUT_BYTES;
use crate::table::{self, Command, Flags, Handler, Keys};
use crate::{Context, Error, Flow, Result};

pub(crate) const COMMANDS: &[Command] = &[
    Command {
        name: "multi",
        arity: 1,
        flags: Flags::FAST,
        keys: Keys::None,
        syntax: "",
        summary: "Queues the commands that follow.",
        handler: Handler::Connection(ConnectionCommand::Multi),
    },
    Command {
        name: "exec",
        arity: 1,
        flags: Flags::empty(),
        keys: Keys::None,
        syntax: "",
        summary: "Runs the queued commands as one, unless a watched key has changed.",
        handler: Handler::Connection(ConnectionCommand::Exec),
    },
    Command {
        name: "discard",
        arity: 1,
        flags: Flags::FAST,
        keys: Keys::None,
        syntax: "",
        summary: "Drops the queued commands, and the watches.",
        handler: Handler::Connection(ConnectionCommand::Discard),
    },
    Command {
        name: "watch",
        arity: -2,
        flags: Flags::FAST,
        keys: Keys::From(1),
        syntax: "key [key ...]",
        summary: "Makes the next EXEC fail if any of these keys changes.",
        handler: Handler::Connection(ConnectionCommand::Watch),
    },
    Command {
        name: "unwatch",
        arity: 1,
        flags: Flags::FAST,
        keys: Keys::None,
        syntax: "",
        summary: "Drops the watches.",
        handler: Handler::Connection(ConnectionCommand::Unwatch),
    },
];

/// A command, and the database that it is for.
pub type Queued<'a> = (u8, Arguments<'a>);

impl Context<'_> {
    /// Runs several commands as if they were one, and returns where each one's reply ends.
    ///
    /// As in Redis, a command that fails leaves the others standing, and none blocks. But if a
    /// limit stops one, it stops them all: half a transfer would lose a message.
    pub fn execute_together(
        &mut self,
        commands: &[Queued],
        reply: &mut Reply,
    ) -> Result<Vec<usize>> {
        let row = |words: &[&[u8]]| table::lookup(words).ok().map(|(command, _)| command);
        let adds_data =
            |(_, words): &Queued| row(words).is_some_and(|it| it.flags.contains(Flags::ADDS_DATA));
        self.begin_command(reply.len());
        if self.disk_full && commands.iter().any(adds_data) {
            return Err(Error::disk_full());
        }

        let limit = self.txn.open_bytes() + reply.len() + MAX_OUTPUT_BYTES;
        let (mut touched, mut published, mut ends) = (Vec::new(), Vec::new(), Vec::new());
        let mut too_large = false;
        self.overlay().begin_group();
        for (db, words) in commands {
            let start = reply.len();
            self.select(*db);
            match self.execute(words, reply)? {
                Flow::Done => {}
                // Those that move one element answer as their plain forms do.
                Flow::Wait(_) if row(words).is_some_and(|it| it.keys == Keys::Pair) => reply.null(),
                Flow::Wait(_) => reply.null_array(),
            }
            touched.append(&mut self.touched);
            published.append(&mut self.published);
            ends.push(reply.len());
            too_large = Error::is_output_too_large(&reply.as_bytes()[start..])
                || self.txn.open_bytes() + reply.len() > limit;
            if too_large {
                break;
            }
        }
        self.overlay().end_group();
        if too_large {
            self.undo();
            return Err(Error::output_too_large());
        }
        (self.touched, self.published) = (touched, published);
        Ok(ends)
    }
}
