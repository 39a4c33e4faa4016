//! Hashes. [`layout`] says what is stored, [`fields`] is the data type, and [`handlers`] has the
//! commands.

mod fields;
mod handlers;
mod layout;
mod records;

use bytes::Bytes;

use self::fields::Hash;
use crate::command::Context;
use crate::error::Result;
pub(crate) use handlers::COMMANDS;

/// A field of the hash called `key`. A key of another type counts as missing.
pub(crate) fn field_of(ctx: &mut Context, key: &[u8], field: &[u8]) -> Result<Option<Bytes>> {
    let Some(hash) = Hash::open_if_hash(ctx, key)? else { return Ok(None) };
    Ok(hash.get(ctx, field)?.map(|field| field.value))
}

/// Deletes about `limit` expired fields of a hash that has others left. Returns how many.
pub(crate) fn delete_expired_fields(
    ctx: &mut Context,
    key: &[u8],
    limit: usize,
) -> store::Result<usize> {
    let not_a_hash = || store::Error::inconsistent("a key that is no hash has fields that expire");
    Hash::open_if_hash(ctx, key)?.ok_or_else(not_a_hash)?.delete_expired(ctx, limit)
}
