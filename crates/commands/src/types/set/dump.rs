//! A set in the form of `DUMP`.

use rdb::{Kind, Part, Version};

use super::members::Set;
use crate::command::Context;
use crate::error::{Error, Result};
use crate::types::payload::{Dump, Parts, require_distinct};

pub(crate) fn dump(ctx: &mut Context, key: &[u8]) -> Result<Dump> {
    let set = Set::open(ctx, key)?.ok_or_else(Error::no_such_key)?;
    let mut dump = Dump::new(Kind::Set, Version::OLDEST)?;
    for member in set.members(&ctx.txn) {
        dump.add(&ctx.txn, Part::Element(member?.into()))?;
    }
    Ok(dump)
}

pub(crate) fn restore(ctx: &mut Context, key: &[u8], mut parts: Parts) -> Result<()> {
    let members = parts.elements(&ctx.txn)?;
    require_distinct(members.iter().map(AsRef::as_ref))?;
    Set::store(ctx, key, members, "restore")
}
