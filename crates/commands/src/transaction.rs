//! `MULTI` to `EXEC`. The server queues the commands, and the executor runs them as one.

use resp::{Arguments, Reply};

use crate::command::{Compound, Context, Flags};
use crate::error::{Error, Result};

/// A transaction's receipt says where each reply ends, in at most this many bytes.
const REPLY_END_BYTES: usize = 4;

/// A command, and the database that it is for.
pub type Queued<'a> = (u8, Arguments<'a>);

/// Runs several commands as if they were one, and returns where each one's reply ends.
/// After an `Err`, none of them has any effect.
pub fn execute_transaction(
    ctx: &mut Context,
    commands: &[Queued],
    reply: &mut Reply,
) -> Result<Vec<usize>> {
    let table = ctx.table;
    let row = |words: &[&[u8]]| table.lookup(words).ok().map(|(command, _)| command);
    let adds_data =
        |(_, words): &Queued| row(words).is_some_and(|it| it.flags.contains(Flags::ADDS_DATA));
    ctx.begin_command(reply.len());
    if ctx.disk_full && commands.iter().any(adds_data) {
        return Err(Error::disk_full());
    }

    let mut compound = Compound::begin(ctx, reply);
    compound.reserve(commands.len() * REPLY_END_BYTES);
    let execute = |(db, words): &Queued| {
        compound.ctx.select(*db);
        let rights = &compound.ctx.rights;
        match row(words).and_then(|command| rights.check(command, words).err()) {
            Some(denial) => reply.error(denial.error_in_transaction().message()),
            None => compound.execute(words, reply)?,
        }
        compound.check_output(reply.len()).map(|()| reply.len())
    };
    let ends: Result<_> = commands.iter().map(execute).collect();
    drop(compound);
    ends.inspect_err(|_| ctx.undo())
}
