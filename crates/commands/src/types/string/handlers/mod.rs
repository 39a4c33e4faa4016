//! The string commands, and the steps that they share.

mod count;
mod get;
mod increx;
mod lcs;
mod options;
mod range;
mod rows;
mod set;

use resp::Reply;

use super::text::Text;
use crate::command::Context;
use crate::error::Result;
use crate::time::Millis;
use crate::types::lifetime::Lifetime;
pub(crate) use rows::COMMANDS;

fn write_value(ctx: &Context, text: Option<&Text>, reply: &mut Reply) -> Result<()> {
    match text {
        Some(text) => text.write(ctx, reply)?,
        None => reply.null(),
    }
    Ok(())
}

/// How `lifetime` is announced for a key whose deadline was `old`, if it is a change.
fn lifetime_event(lifetime: Lifetime, old: Option<Millis>) -> Option<&'static str> {
    match lifetime {
        Lifetime::Until(_) => Some("expire"),
        Lifetime::Forever if old.is_some() => Some("persist"),
        Lifetime::Forever | Lifetime::Keep => None,
    }
}
