//! The set commands. Each checks its arguments and its keys in the order in which Redis does.

mod change;
mod combine;
mod read;
mod rows;

use bytes::Bytes;
use resp::Reply;

use crate::command::Context;
use crate::error::Result;
use crate::inconsistency::check_count;
pub(crate) use rows::COMMANDS;

/// Writes the `count` members of an array or a set whose length has been written already.
fn write_each(
    ctx: &Context,
    count: u64,
    members: impl IntoIterator<Item = Result<Bytes>>,
    reply: &mut Reply,
) -> Result<()> {
    let mut found = 0;
    for member in members {
        reply.bulk(member?);
        ctx.check_output(reply)?;
        found += 1;
    }
    check_count(count, found)
}
