//! The set commands. Each checks its arguments and its keys in the order in which Redis does.

mod change;
mod combine;
mod read;
mod rows;

use bytes::Bytes;
use resp::Reply;
pub(crate) use rows::COMMANDS;

use crate::{Context, Result};

/// Writes the items of an array or a set whose length has been written.
fn write_each(
    ctx: &Context,
    members: impl IntoIterator<Item = Result<Bytes>>,
    reply: &mut Reply,
) -> Result<()> {
    members.into_iter().try_for_each(|member| {
        reply.bulk(member?);
        ctx.check_output(reply)
    })
}
