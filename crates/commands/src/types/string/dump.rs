//! A string in the form of `DUMP`.

use rdb::{Kind, Part, Version};
use resp::MAX_ARGUMENT_BYTES;

use super::text::{self, Text};
use crate::command::Context;
use crate::error::{Error, Result};
use crate::types::lifetime::Lifetime;
use crate::types::payload::{Dump, Parts};

pub(crate) fn dump(ctx: &mut Context, key: &[u8]) -> Result<Dump> {
    let text = Text::open(ctx, key)?.ok_or_else(Error::no_such_key)?;
    let mut dump = Dump::new(Kind::String, Version::OLDEST)?;
    for piece in text::pieces(0..text.len()) {
        dump.add(&ctx.txn, Part::Bytes(text.read(ctx, piece)?.into()))?;
    }
    Ok(dump)
}

pub(crate) fn restore(ctx: &mut Context, key: &[u8], mut parts: Parts) -> Result<()> {
    let mut value = Vec::new();
    // One that is too long is refused when it is stored.
    while value.len() <= MAX_ARGUMENT_BYTES
        && let Some(Part::Bytes(piece)) = parts.next(&ctx.txn)?
    {
        value.extend_from_slice(&piece);
    }
    Text::store(ctx, key, None, &value, Lifetime::Forever)
}
