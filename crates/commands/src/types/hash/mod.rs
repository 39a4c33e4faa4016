//! Hashes. [`layout`] says what is stored, [`fields`] is the data type, and [`handlers`] has the
//! commands.

mod dump;
mod fields;
mod handlers;
mod layout;
mod records;

use bytes::Bytes;

use self::fields::Hash;
use crate::command::Context;
use crate::error::Result;
use crate::types::footprint::{Footprint, RECORD_BYTES};
pub(crate) use dump::{dump, restore};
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

pub(crate) fn footprint(ctx: &mut Context, key: &[u8]) -> Result<Option<Footprint>> {
    let Some(hash) = Hash::open(ctx, key)? else { return Ok(None) };
    let Some(records) = hash.record_count() else {
        return Ok(Some(Footprint::in_header("listpack")));
    };
    let sizes = hash.scan(ctx, 0).map(|found| found.map(|(_, it)| it.size() as u64 + RECORD_BYTES));
    Footprint::sampled("hashtable", records, sizes).map(Some)
}
