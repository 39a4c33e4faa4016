//! Strings. [`text`] stores one, and [`handlers`] has the commands.

mod condition;
mod handlers;
mod subsequence;
mod text;

use bytes::Bytes;
pub(crate) use handlers::COMMANDS;

use self::text::Text;
use crate::{Context, Result};

/// The string called `key`. A key of another type counts as missing.
pub(crate) fn value_of(ctx: &mut Context, key: &[u8]) -> Result<Option<Bytes>> {
    let text = ctx.open_if_of_kind(key)?.map(Text::from);
    text.map(|text| text.value(ctx)).transpose()
}
