//! Deleting and replacing keys, with the notifications that are the same for every type.

use super::deadlines::set_deadlines;
use super::{Kind, Meta, Object, create, header_of, overwrite, remove};
use crate::command::{Context, Events};
use crate::error::Result;

/// As [`remove`], and announces `del` if the key existed.
pub(crate) fn delete(ctx: &mut Context, name: &[u8]) -> Result<bool> {
    let existed = remove(ctx, name)?;
    if existed {
        ctx.notify(Events::GENERIC, "del", name)?;
    }
    Ok(existed)
}

/// Makes a key in place of any that has its name, and with no deadline. The caller must save it.
pub(crate) fn replace<'k, M: Meta>(ctx: &mut Context, name: &'k [u8]) -> Result<Object<'k, M>> {
    let Some(old) = header_of(ctx, name)? else { return create(ctx, name) };
    let mut object = overwrite(ctx, name, &old)?;
    set_deadlines(ctx, &mut object, None, None)?;
    Ok(object)
}

pub(crate) fn notify_overwritten(
    ctx: &mut Context,
    name: &[u8],
    old: Kind,
    new: Kind,
) -> Result<()> {
    ctx.notify(Events::OVERWRITTEN, "overwritten", name)?;
    if old != new {
        ctx.notify(Events::TYPE_CHANGED, "type_changed", name)?;
    }
    Ok(())
}
