//! A hash in the form of `DUMP`.

use rdb::{Kind, Part, Version};

use super::fields::{Hash, MAX_DEADLINE};
use super::layout::Field;
use crate::command::Context;
use crate::error::{Error, Result};
use crate::time::Millis;
use crate::types::payload::{Dump, Parts, require_distinct};

pub(crate) fn dump(ctx: &mut Context, key: &[u8]) -> Result<Dump> {
    let hash = Hash::open(ctx, key)?.ok_or_else(Error::no_such_key)?;
    let version = if hash.has_deadlines() { Version::Redis7_4 } else { Version::OLDEST };
    let mut dump = Dump::new(Kind::Hash, version)?;
    for found in hash.scan(ctx, 0) {
        let (_, Field { name, value, deadline }) = found?;
        let (name, value, expires_at) = (name.into(), value.into(), deadline.map(|at| at.0));
        dump.add(&ctx.txn, Part::Field(rdb::Field { name, value, expires_at }))?;
    }
    Ok(dump)
}

/// As in Redis, fields that have expired are stored too, and are left to the sweep.
pub(crate) fn restore(ctx: &mut Context, key: &[u8], mut parts: Parts) -> Result<()> {
    let fields = parts.collect(&ctx.txn, |part| {
        let Part::Field(rdb::Field { name, value, expires_at }) = part else { return None };
        let deadline = expires_at.map(|at| Millis(at).clamp(Millis(1), MAX_DEADLINE));
        Some(Field { name: name.into(), value: value.into(), deadline })
    })?;
    require_distinct(fields.iter().map(|field| &*field.name))?;
    let mut hash = Hash::or_create(None, ctx, key)?;
    for field in fields {
        hash.put(ctx, field)?;
    }
    hash.save_as(ctx, &[])
}
