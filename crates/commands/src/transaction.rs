//! `MULTI` to `EXEC`. The server queues the commands, and the executor runs them as one.

use resp::{Arguments, Reply};

use crate::connection::ConnectionCommand;
use crate::group::Group;
use crate::table::{self, Command, Flags, Handler, Keys};
use crate::{Context, Error, Result};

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

/// A transaction's receipt says where each reply ends, in at most this many bytes.
const REPLY_END_BYTES: usize = 4;

/// A command, and the database that it is for.
pub type Queued<'a> = (u8, Arguments<'a>);

impl Context<'_> {
    /// Runs several commands as if they were one, and returns where each one's reply ends.
    /// After an `Err`, none of them has any effect.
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

        let mut group = Group::begin(self, reply);
        group.reserve(commands.len() * REPLY_END_BYTES);
        let execute = |(db, words): &Queued| {
            group.ctx.select(*db);
            let rights = &group.ctx.guard.rights;
            match row(words).and_then(|command| rights.check(command, words).err()) {
                Some(denial) => reply.error(denial.error_in_transaction().message()),
                None => group.execute(words, reply)?,
            }
            group.check_output(reply.len()).map(|()| reply.len())
        };
        let ends: Result<_> = commands.iter().map(execute).collect();
        drop(group);
        ends.inspect_err(|_| self.undo())
    }
}
