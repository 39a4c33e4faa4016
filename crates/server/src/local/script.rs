//! `SCRIPT KILL` and `FUNCTION KILL`. The other subcommands of both are data commands.

use commands::table::{Command, Flags};
use commands::{Args, Error};

use crate::connection::{Answered, Connection};
use crate::relay;

pub(super) const COMMANDS: &[Command] = &[
    Command {
        name: "script|kill",
        arity: 2,
        flags: Flags::NO_SCRIPT,
        summary: "Stops the scripts that are running on any node, and drops their effects.",
        handler: local!(async kill),
        ..Command::DEFAULT
    },
    Command {
        name: "function|kill",
        arity: 2,
        flags: Flags::NO_SCRIPT,
        summary: "The same as SCRIPT KILL.",
        handler: local!(async kill),
        ..Command::DEFAULT
    },
];

/// It cannot be a run, since the executor is busy with the script.
async fn kill(conn: &mut Connection, _: Args<'_>) -> Answered {
    if !relay::kill_scripts(&conn.shared).await {
        return Err(Error::new("NOTBUSY No scripts in execution right now.").into());
    }
    conn.reply.ok();
    Ok(())
}
