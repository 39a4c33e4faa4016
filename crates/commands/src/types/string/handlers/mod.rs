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
pub(crate) use rows::COMMANDS;

use super::text::Text;
use crate::lifetime::Lifetime;
use crate::notify::Events;
use crate::{Context, Millis, Result};

fn write_value(ctx: &Context, text: Option<&Text>, reply: &mut Reply) -> Result<()> {
    match text {
        Some(text) => reply.bulk(text.value(ctx)?),
        None => reply.null(),
    }
    Ok(())
}

/// Deletes a key of any type, and returns whether it existed.
fn delete(ctx: &mut Context, key: &[u8]) -> Result<bool> {
    let existed = ctx.remove(key)?;
    if existed {
        ctx.notify(Events::GENERIC, "del", key)?;
    }
    Ok(existed)
}

/// How `lifetime` is announced for a key whose deadline was `old`, if it is a change.
fn lifetime_event(lifetime: Lifetime, old: Option<Millis>) -> Option<&'static str> {
    match lifetime {
        Lifetime::Until(_) => Some("expire"),
        Lifetime::Forever if old.is_some() => Some("persist"),
        Lifetime::Forever | Lifetime::Keep => None,
    }
}
