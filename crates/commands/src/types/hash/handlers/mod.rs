//! The hash commands, and the steps that they share.

mod expire;
mod options;
mod read;
mod rows;
mod sample;
mod write;

use resp::Reply;

use super::fields::Hash;
use super::layout::Field;
use crate::command::Context;
use crate::error::Result;
pub(crate) use rows::COMMANDS;

/// A hash that does not exist has no fields.
fn get(ctx: &Context, hash: Option<&Hash>, name: &[u8]) -> Result<Option<Field>> {
    hash.map_or(Ok(None), |hash| hash.get(ctx, name))
}

fn write_value(ctx: &Context, field: Option<&Field>, reply: &mut Reply) -> Result<()> {
    match field {
        Some(field) => reply.bulk(&field.value),
        None => reply.null(),
    }
    ctx.check_output(reply)
}
