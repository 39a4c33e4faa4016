//! Strings. [`text`] stores one, and [`handlers`] has the commands. A [`bitmap`] or a
//! [`hyperloglog`] is a string too, with commands of its own.

pub(crate) mod bitmap;
mod condition;
mod dump;
mod handlers;
pub(crate) mod hyperloglog;
mod subsequence;
mod text;

use bytes::Bytes;

use self::text::Text;
use crate::command::Context;
use crate::error::Result;
use crate::keyspace;
use crate::types::footprint::Footprint;
pub(crate) use dump::{dump, restore};
pub(crate) use handlers::COMMANDS;

/// The string called `key`. A key of another type counts as missing.
pub(crate) fn value_of(ctx: &mut Context, key: &[u8]) -> Result<Option<Bytes>> {
    let text = keyspace::open_if_of_kind(ctx, key)?.map(Text::from);
    text.map(|text| text.value(ctx)).transpose()
}

pub(crate) fn footprint(ctx: &mut Context, key: &[u8]) -> Result<Option<Footprint>> {
    /// Redis keeps a string up to this long together with its header.
    const EMBEDDED_BYTES: usize = 44;
    let Some(text) = Text::open(ctx, key)? else { return Ok(None) };
    let encoding = match text.len() {
        ..=EMBEDDED_BYTES if text.number(ctx, resp::parse_integer)?.is_some() => "int",
        ..=EMBEDDED_BYTES => "embstr",
        _ => "raw",
    };
    Ok(Some(Footprint { encoding, element_bytes: text.chunked_len() }))
}
