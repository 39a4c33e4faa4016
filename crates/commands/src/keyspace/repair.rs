//! Deletes a key whatever is wrong with it, which is how an operator gets rid of an
//! [inconsistent](crate::inconsistency) one.

use super::deadlines::{if_live, unschedule};
use super::queues::{listed_kind, unregister_key};
use super::{Kind, delete_elements, stored_header};
use crate::command::{Context, Events};
use crate::error::Result;

/// As [`delete`], for a command that does not go on to use the name.
pub(crate) fn delete_in_any_state(ctx: &mut Context, name: &[u8]) -> Result<bool> {
    let header_key = ctx.database()?.header_key(name);
    let stored = stored_header(ctx, &header_key);
    match ctx.tolerate("del", &[name], stored)?.map(|stored| if_live(ctx, stored)) {
        Some(None) => return Ok(false),
        Some(Some(header)) => {
            // The sweep drops a deadline that outlasts its key.
            let unscheduled = unschedule(ctx, &header);
            ctx.tolerate("del", &[name], unscheduled)?;
            let database = unregister_key(ctx, name, header.kind)?;
            delete_elements(ctx, &database, &header)?;
        }
        // The header is malformed, so its object id could be another key's. The elements therefore
        // stay until the database is flushed.
        None => {
            let kind = listed_kind(ctx, name)?.unwrap_or(Kind::String);
            unregister_key(ctx, name, kind)?;
        }
    }
    ctx.txn.delete(&header_key);
    ctx.touch(name);
    ctx.notify(Events::GENERIC, "del", name)?;
    Ok(true)
}
