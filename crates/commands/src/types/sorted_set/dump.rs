//! A sorted set in the form of `DUMP`.

use rdb::{Kind, Part, Version};
use store::Direction;

use super::score::Score;
use super::selection::Scored;
use super::set::SortedSet;
use crate::command::Context;
use crate::error::{Error, Result};
use crate::types::payload::{Dump, Parts, require_distinct};

pub(crate) fn dump(ctx: &mut Context, key: &[u8]) -> Result<Dump> {
    let set = SortedSet::open(ctx, key)?.ok_or_else(Error::no_such_key)?;
    let mut dump = Dump::new(Kind::SortedSet, Version::OLDEST)?;
    for scored in set.range(&ctx.txn, 0..set.len(), Direction::Forward) {
        let Scored { score, member } = scored?;
        dump.add(&ctx.txn, Part::Scored { member: member.into(), score: score.value() })?;
    }
    Ok(dump)
}

pub(crate) fn restore(ctx: &mut Context, key: &[u8], mut parts: Parts) -> Result<()> {
    let mut members = parts.collect(&ctx.txn, |part| {
        let Part::Scored { member, score } = part else { return None };
        Some(Scored { score: Score::new(score)?, member: member.into() })
    })?;
    require_distinct(members.iter().map(|it| &*it.member))?;
    members.sort_unstable();
    SortedSet::store(ctx, key, members, "restore")
}
