//! `MULTI` to `EXEC`. The server queues the commands, and the executor runs them as one.

use resp::{Arguments, Reply, Requests};

use crate::command::{Compound, Context, Flags};
use crate::error::{Error, Result};

/// A transaction's receipt says where each reply ends, in at most this many bytes.
const REPLY_END_BYTES: usize = 4;

/// A command, and the database that it is for.
type Queued<'a> = (u8, Arguments<'a>);

/// Runs several commands as if they were one, and returns where each one's reply ends.
/// `databases` has one number for each of the `frames`. After an `Err`, none of them has any effect.
pub fn execute_transaction<'f>(
    ctx: &mut Context,
    frames: &'f [u8],
    databases: &[u8],
    reply: &mut Reply,
) -> Result<Vec<u32>> {
    let commands = || databases.iter().copied().zip(Requests::new(frames));
    let table = ctx.table;
    let row = |words: &[&[u8]]| table.lookup(words).ok().map(|(command, _)| command);
    let adds_data =
        |(_, words): Queued| row(&words).is_some_and(|it| it.flags.contains(Flags::ADDS_DATA));
    ctx.begin_command(reply.len());
    let keys_of =
        |(_, words): Queued<'f>| row(&words).map(|it| it.keys.among(&words)).unwrap_or_default();
    ctx.check_slot("exec", || commands().flat_map(keys_of).collect())?;
    if ctx.disk_full && commands().any(adds_data) {
        return Err(Error::disk_full());
    }

    let mut compound = Compound::begin(ctx, reply);
    compound.reserve(databases.len() * REPLY_END_BYTES);
    let mut execute = |(db, words): &Queued| {
        compound.ctx.select(*db);
        let (command, start, rights) = (row(words), reply.len(), &compound.ctx.rights);
        let must_succeed = compound.ctx.is_strict
            || command.is_some_and(|it| it.flags.contains(Flags::GUARDS_TRANSACTION));
        match command.and_then(|command| rights.check(command, words).err()) {
            Some(denial) => reply.error(denial.error_in_transaction().message()),
            None => compound.execute(words, reply)?,
        }
        if must_succeed && let [b'-', message @ ..] = &reply.as_bytes()[start..] {
            return Err(Error::new(message.trim_ascii_end()));
        }
        compound.check_output(reply.len()).map(|()| reply.len() as u32)
    };
    let ends: Result<_> = commands().map(|queued| execute(&queued)).collect();
    let ends = ends.and_then(|ends| compound.check_quotas().map(|()| ends));
    drop(compound);
    (ctx.is_importing, ctx.is_strict) = (false, false);
    ends.inspect_err(|_| ctx.undo())
}
