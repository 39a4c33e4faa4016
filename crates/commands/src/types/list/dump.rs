//! A list in the form of `DUMP`.

use rdb::{Kind, Part, Version};

use super::elements::List;
use super::end::End;
use super::whole::store;
use crate::command::Context;
use crate::error::{Error, Result};
use crate::types::payload::{Dump, Parts};

pub(crate) fn dump(ctx: &mut Context, key: &[u8]) -> Result<Dump> {
    let list = List::open(ctx, key)?.ok_or_else(Error::no_such_key)?;
    let (mut dump, txn) = (Dump::new(Kind::List, Version::OLDEST)?, &ctx.txn);
    list.read(txn, End::Left, 0..list.len(), |it| dump.add(txn, Part::Element(it.to_vec())))?;
    Ok(dump)
}

/// Returns its length.
pub(crate) fn restore(ctx: &mut Context, key: &[u8], mut parts: Parts) -> Result<u64> {
    let elements = parts.elements(&ctx.txn)?;
    store(ctx, key, &elements, "restore").map(|()| elements.len() as u64)
}
