//! Strings. [`text`] stores one, and [`handlers`] has the commands.

mod condition;
mod handlers;
mod subsequence;
mod text;

use bytes::Bytes;

use self::text::Text;
use crate::command::Context;
use crate::error::Result;
use crate::keyspace;
pub(crate) use handlers::COMMANDS;

/// The string called `key`. A key of another type counts as missing.
pub(crate) fn value_of(ctx: &mut Context, key: &[u8]) -> Result<Option<Bytes>> {
    let text = keyspace::open_if_of_kind(ctx, key)?.map(Text::from);
    text.map(|text| text.value(ctx)).transpose()
}
